// Flash attention for sm_80: all warps load the next tile of keys, and then compute on this one.
#include "kernels/cuda/online_softmax.cuh"

namespace kernfuzz::cuda {

template <DType kType, int kDim>
__global__ __launch_bounds__(kMostWarps* kWarp) void attend(const Attention a) {
  const Work work = find_work(a, query_side(a));
  const Sequence& s = work.sequence;
  if (work.tokens.first >= s.queries) return;
  const int kv_head = work.head / (a.heads / a.kv_heads);
  const Range own = work.of_warp().below(s.queries);
  const Range keys = keys_seen_by(a, s, work.tokens);

  OnlineSoftmax<kDim> softmax;
  if (!keys.empty()) {
    load_tile(Shared<kDim>::own(0), queries_of(a.q, s, work.head), work.tokens.below(s.queries));
    const auto step = [&](int key, const Row<kDim>* k, const Row<kDim>* v) {
      const Square products = dot_rows<kType>(Shared<kDim>::of_warp(0), k);
      const Square scores = scores_of<Rows::queries>(products, a, s, work.head, own.first, key);
      add_weighted<kType>(softmax.out, softmax.weigh(scores), v);
    };
    for_each_step<kDim>(keys_of(a.k, s, kv_head), keys_of(a.v, s, kv_head), keys,
                        keys_seen_by(a, s, own), step);
  }
  if (own.empty()) return;

  softmax.normalise();
  store_strip<kType>(queries_of(a.out, s, work.head), own, softmax.out);
  softmax.store_lse(a.lse + first_statistic(a, s, work.head), own);
}

void attention_forward(const Attention& a, cudaStream_t stream) {
  dispatch(a, [&](auto variant) {
    using V = decltype(variant);
    launch_tiles<V::kDim>(attend<V::kType, V::kDim>, grid_for(a, query_side(a)), 1, stream, a);
  });
}

}  // namespace kernfuzz::cuda
