// Attention with an online softmax: each query keeps a running maximum, a sum of weights and a
// weighted sum of V, and rescales both sums when a key tile raises the maximum.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/attention_checks.hpp"
#include "kernels/cpu/attention_tiles.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd.hpp"

namespace kernfuzz::cpu {
namespace {

class Forward {
 public:
  Forward(const Attention& a, Scratch scratch)
      : a_(a),
        layout_(a),
        tiles_(layout_, false, scratch),
        out_(tiles_.rows, layout_.value_dim, scratch),
        stats_{scratch.floats(layout_.query_rows()), scratch.floats(layout_.query_rows())} {}

  SoftmaxStats run() const {
    for (int64_t i = 0; i < layout_.sequences; ++i) {
      const Sequence s = layout_.sequence(i);
      for (int64_t kv_head = 0; kv_head < layout_.kv_heads; ++kv_head) {
        tiles_.load_keys(s, kv_head);
        layout_.for_each_tile(s, kv_head, [&](const QueryTile& tile) { attend(tile); });
      }
    }
    if (layout_.packed) clear(layout_.spare_tokens());
    return stats_;
  }

 private:
  void attend(const QueryTile& tile) const {
    const SoftmaxStats stats = layout_.stats_of(stats_, tile);
    // A sink is a first key whose value is zero.
    const float sink = tiles_.sinks[tile.head];
    std::fill_n(stats.max, tile.rows, sink);
    std::fill_n(stats.sum, tile.rows, sink == kMasked ? 0.0F : 1.0F);
    out_.clear(tile.rows);
    tiles_.load_rows(a_.q, tile, tiles_.q);
    tiles_.mask.for_each_key_tile(tile, [&](KeyRange keys) {
      tiles_.score(tile, keys);
      for (int64_t r = 0; r < tile.rows; ++r) weigh(r, keys.size(), stats.max[r], stats.sum[r]);
      tiles_.v.add_weighted(tiles_.scores, tile.rows, keys, out_);
    });
    finish(tile, stats);
  }

  /// Turns one row of scores into weights, relative to the new maximum.
  void weigh(int64_t r, int64_t n, float& max, float& sum) const {
    float* scores = tiles_.scores.row(r);
    const float top = std::max(max, simd.max(scores, n));
    if (top > max) {
      const float rescale = std::exp(max - top);
      sum *= rescale;
      simd.scale(out_.row(r), rescale, out_.stride, out_.row(r));
      max = top;
    }
    sum += simd.exp_sum(scores, shift_for(max), n, scores);
  }

  void finish(const QueryTile& tile, SoftmaxStats stats) const {
    for (int64_t r = 0; r < tile.rows; ++r) {
      // Only an empty row sums to 0; a NaN query sums to NaN.
      if (stats.sum[r] == 0) {
        std::fill_n(out_.row(r), out_.stride, 0.0F);
      } else {
        simd.scale(out_.row(r), 1 / stats.sum[r], out_.stride, out_.row(r));
      }
      if (!a_.lse) continue;
      const float lse = stats.max[r] + std::log(stats.sum[r]);
      store(&lse, 1, layout_.lse_of(tile).from(r));
    }
    tiles_.store_rows(out_, tile, a_.out);
  }

  void clear(const Sequence& spare) const {
    out_.clear(tiles_.rows);
    for (int64_t kv_head = 0; kv_head < layout_.kv_heads; ++kv_head) {
      layout_.for_each_tile(spare, kv_head, [&](const QueryTile& tile) {
        tiles_.store_rows(out_, tile, a_.out);
        if (a_.lse) fill(kMasked, tile.rows, layout_.lse_of(tile));
      });
    }
  }

  const Attention& a_;
  Layout layout_;
  Tiles tiles_;
  Panel out_;
  SoftmaxStats stats_;
};

}  // namespace

SoftmaxStats attention_forward(const Attention& a, Scratch scratch) {
  check_attention(a);
  return Forward(a, scratch).run();
}

}  // namespace kernfuzz::cpu
