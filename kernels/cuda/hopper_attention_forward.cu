// Flash attention for sm_90, with specialised warps. One thread copies K and V through a ring of
// stages, and a warpgroup computes on 64 queries. Barriers hand each stage from one to the other.
#include "kernels/cuda/hopper_primitives.cuh"
#include "kernels/cuda/online_softmax.cuh"
#include "kernels/cuda/tensor_map.hpp"

namespace kernfuzz::cuda {

inline constexpr int kBlockQueries = kWarpgroup / kWarp * kStep;
inline constexpr int kStages = 2;

struct TensorMaps {
  CUtensorMap q, k, v, out;
};

template <int kDim>
struct Pipeline {
  static constexpr int kPanels = kDim / kPanelColumns;

  struct Stage {
    Panel<kStep> k[kPanels], v[kPanels];
  };

  Panel<kBlockQueries> own[kPanels];  ///< The queries, and at the end their results.
  Stage stages[kStages];
  Barrier has_queries, full[kStages], empty[kStages];

  __device__ void init() {
    has_queries.init(1);
    for (Barrier& barrier : full) barrier.init(1);
    for (Barrier& barrier : empty) barrier.init(kWarpgroup);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
};

/// A block's queries, and the steps of keys that any of them sees.
struct Job {
  Sequence sequence;
  int head, first_query, first_key, steps;

  __device__ Corner corner(int panel, int token, int of_head) const {
    return {panel * kPanelColumns, token, of_head, sequence.batch};
  }
};

__device__ inline Job find_job(const Attention& a) {
  const int tiles = ceil_div(a.queries, kBlockQueries);
  const int slot = blockIdx.x / a.heads;
  const Sequence s = sequence_of(a, slot / tiles);
  const int first_query = slot % tiles * kBlockQueries;
  const Range keys = keys_seen_by(a, s, {first_query, first_query + kBlockQueries});
  return {s, static_cast<int>(blockIdx.x % a.heads), first_query, keys.first,
          keys.empty() ? 0 : ceil_div(keys.last - keys.first, kStep)};
}

template <int kDim>
__device__ void produce(Pipeline<kDim>& p, const TensorMaps& maps, const Job& job, int kv_head) {
  p.has_queries.arrive_expecting(sizeof p.own);
  for (int i = 0; i < p.kPanels; ++i) {
    load_panel(&p.own[i], maps.q, job.corner(i, job.first_query, job.head), p.has_queries);
  }
#pragma unroll 1
  for (int step = 0; step < job.steps; ++step) {
    const int stage = step % kStages;
    if (step >= kStages) p.empty[stage].wait(step / kStages - 1);
    p.full[stage].arrive_expecting(sizeof p.stages[stage]);
    for (int i = 0; i < p.kPanels; ++i) {
      const Corner corner = job.corner(i, job.first_key + step * kStep, kv_head);
      load_panel(&p.stages[stage].k[i], maps.k, corner, p.full[stage]);
      load_panel(&p.stages[stage].v[i], maps.v, corner, p.full[stage]);
    }
  }
}

template <DType kType, int kDim>
__device__ Square dot_keys(const Panel<kBlockQueries>* q, const Panel<kStep>* k) {
  Square products[1];
  begin_products(products);
#pragma unroll
  for (int d = 0; d < kDim; d += kStep) {
    const int panel = d / kPanelColumns;
    const int column = d % kPanelColumns;
    start_dot_rows<kType>(products[0], q[panel].descriptor(column), k[panel].descriptor(column));
  }
  await_products(products);
  return products[0];
}

template <DType kType, int kDim>
__device__ void start_add_values(Strip<kDim>& sums, Square w, const Panel<kStep>* v) {
  uint4 weights = narrow_square<kType>(w);
  asm volatile("" : "+r"(weights.x), "+r"(weights.y), "+r"(weights.z), "+r"(weights.w));
  begin_products(sums.squares);
#pragma unroll
  for (int d = 0; d < kDim; d += kPanelColumns) {
    start_add_weighted<kType>(sums.squares + d / kStep, weights,
                              v[d / kPanelColumns].descriptor(0));
  }
}

template <DType kType, int kDim>
__device__ void store_results(Pipeline<kDim>& p, const TensorMaps& maps, const Job& job,
                              Strip<kDim>& results) {
  sync_warpgroup();  // Every warp has done with the queries.
#pragma unroll
  for (int d = 0; d < kDim; d += kStep) {
    Square& square = results.squares[d / kStep];
#pragma unroll
    for (int i = 0; i < Square::kSize; i += 2) {
      uint16_t* pair = p.own[d / kPanelColumns].at(threadIdx.x / kWarp * kStep + Square::row(i),
                                                   d % kPanelColumns + Square::column(i));
      *reinterpret_cast<uint32_t*>(pair) = narrow(kType, square[i], square[i + 1]);
    }
  }
  fence_async_proxy();
  sync_warpgroup();
  if (threadIdx.x != 0) return;
  for (int i = 0; i < p.kPanels; ++i) {
    store_panel(maps.out, job.corner(i, job.first_query, job.head), &p.own[i]);
  }
}

template <DType kType, int kDim>
__device__ void consume(Pipeline<kDim>& p, const TensorMaps& maps, const Job& job,
                        const Attention& a) {
  const Sequence& s = job.sequence;
  const int query = job.first_query + threadIdx.x / kWarp * kStep;
  OnlineSoftmax<kDim> softmax;
  p.has_queries.wait(0);
#pragma unroll 1
  for (int step = 0; step < job.steps; ++step) {
    const int stage = step % kStages;
    const int key = job.first_key + step * kStep;
    p.full[stage].wait(step / kStages);
    const Square products = dot_keys<kType, kDim>(p.own, p.stages[stage].k);
    const Square scores = scores_of<Rows::queries>(products, a, s, job.head, query, key);
    start_add_values<kType>(softmax.out, softmax.weigh(scores), p.stages[stage].v);
    await_products(softmax.out.squares);
    p.empty[stage].arrive();
  }
  softmax.normalise();
  softmax.store_lse(a.lse + first_statistic(a, s, job.head),
                    Range{query, query + kStep}.below(s.queries));
  store_results<kType>(p, maps, job, softmax.out);
}

template <DType kType, int kDim>
__global__ __launch_bounds__(kWarpgroup +
                             kWarp) void attend_on_hopper(const Attention a,
                                                          const __grid_constant__ TensorMaps maps) {
  __shared__ Pipeline<kDim> pipeline;
  const Job job = find_job(a);
  if (threadIdx.x == 0) pipeline.init();
  __syncthreads();
  if (threadIdx.x < kWarpgroup) {
    consume<kType>(pipeline, maps, job, a);
  } else if (threadIdx.x == kWarpgroup) {
    produce(pipeline, maps, job, job.head / (a.heads / a.kv_heads));
  }
}

void hopper_attention_forward(const Attention& a, cudaStream_t stream) {
  const auto of_queries = [&](const Heads& t) {
    return tensor_map(t, {a.head_dim, a.queries, a.heads, a.sequences}, kBlockQueries);
  };
  const auto of_keys = [&](const Heads& t) {
    return tensor_map(t, {a.head_dim, a.keys, a.kv_heads, a.sequences}, kStep);
  };
  const TensorMaps maps{of_queries(a.q), of_keys(a.k), of_keys(a.v), of_queries(a.out)};
  const int blocks = a.sequences * a.heads * ceil_div(a.queries, kBlockQueries);
  dispatch(a, [&](auto variant) {
    using V = decltype(variant);
    attend_on_hopper<V::kType, V::kDim><<<blocks, kWarpgroup + kWarp, 0, stream>>>(a, maps);
  });
}

}  // namespace kernfuzz::cuda
