// One query at a time, with m = 0 or 1 / (1 - p):
//   w = softmax(scores),  out = sum(m w v),  dS = w (m grad_out . v - delta)
#include "kernels/cpu/dropout_attention.hpp"

#include <cmath>

#include "kernels/cpu/attention_checks.hpp"
#include "kernels/cpu/attention_mask.hpp"
#include "kernels/cpu/dropout.hpp"

namespace kernfuzz::cpu {
namespace {

/// A contiguous FP32 copy of `values`, or zeros if that is absent.
Tensor widened(const Tensor& values, const Tensor& like, Scratch scratch) {
  return contiguous_like(scratch.copy_or(values, like.count(), 0), like);
}

float* numbers_of(Line line) { return reinterpret_cast<float*>(line.data); }

void add_multiple(float factor, const float* x, int64_t n, float* sums) {
  for (int64_t i = 0; i < n; ++i) sums[i] += factor * x[i];
}

class DroppedRows {
 public:
  DroppedRows(const DropoutAttention& p, uint64_t seed, Scratch scratch)
      : p_(p), seed_(seed), scratch_(scratch) {}

  void forward() {
    const Tensor out = widened({}, a_.out, scratch_);
    for_each_query([&] {
      for (int64_t i = 0; i < allowed_; ++i) {
        const int64_t key = keys_[i];
        const float factor = factor_of(key);
        if (p_.dropout_mask) *mask_row().from(key).data = factor != 0 ? std::byte{1} : std::byte{0};
        add_multiple(factor * weights_[i], of_key(v_, key), layout_.value_dim, of_query(out));
      }
    });
    store(numbers_of(out.line()), a_.out);
  }

  void backward(const AttentionGradients& grad) {
    const Tensor grad_out = widened(grad.out, a_.out, scratch_);
    const Tensor grad_q = widened({}, a_.q, scratch_);
    const Tensor grad_k = widened({}, a_.k, scratch_);
    const Tensor grad_v = widened({}, a_.v, scratch_);
    float* dw = scratch_.floats(layout_.keys);
    for_each_query([&] {
      const float* g = of_query(grad_out);
      for (int64_t i = 0; i < allowed_; ++i) {
        const float factor = factor_of(keys_[i]);
        add_multiple(factor * weights_[i], g, layout_.value_dim, of_key(grad_v, keys_[i]));
        dw[i] = factor * simd.dot(g, of_key(v_, keys_[i]), layout_.value_dim);
      }
      const float delta = simd.dot(weights_, dw, allowed_);
      for (int64_t i = 0; i < allowed_; ++i) {
        const float ds = a_.scale * weights_[i] * (dw[i] - delta);
        add_multiple(ds, of_key(k_, keys_[i]), layout_.head_dim, of_query(grad_q));
        add_multiple(ds, of_query(q_), layout_.head_dim, of_key(grad_k, keys_[i]));
      }
    });
    store(numbers_of(grad_q.line()), grad.q);
    store(numbers_of(grad_k.line()), grad.k);
    store(numbers_of(grad_v.line()), grad.v);
  }

 private:
  /// Calls `visit` for each query that has a key, once its weights are known.
  template <typename Visit>
  void for_each_query(Visit visit) {
    for (int64_t index = 0; index < layout_.sequences; ++index) {
      for (kv_head_ = 0; kv_head_ < layout_.kv_heads; ++kv_head_) {
        layout_.for_each_tile(layout_.sequence(index), kv_head_, [&](const QueryTile& tile) {
          tile_ = tile;
          for (row_ = 0; row_ < tile.rows; ++row_) {
            weigh();
            if (allowed_ > 0) visit();
          }
        });
      }
    }
  }

  void weigh() {
    allowed_ = 0;
    std::array<float, kKeyTile> scores;
    mask_.for_each_key_tile(tile_, [&](KeyRange keys) {
      for (int64_t j = 0; j < keys.size(); ++j)
        scores[j] = a_.scale * simd.dot(of_query(q_), of_key(k_, keys.first + j), layout_.head_dim);
      mask_.apply(tile_, row_, keys, scores.data());
      for (int64_t j = 0; j < keys.size(); ++j) {
        if (scores[j] == kMasked) continue;
        keys_[allowed_] = keys.first + j;
        weights_[allowed_++] = scores[j];
      }
    });
    if (allowed_ == 0) return;
    const float sum = simd.exp_sum(weights_, simd.max(weights_, allowed_), allowed_, weights_);
    simd.scale(weights_, 1 / sum, allowed_, weights_);
  }

  int64_t token() const { return tile_.sequence.first_query + tile_.first + row_; }

  float factor_of(int64_t key) const {
    const int64_t head = tile_.sequence.index * layout_.heads + tile_.head;
    const int64_t counter = (head * layout_.queries + token()) * layout_.keys + key;
    return dropout_factor(p_.dropout_p, seed_, counter);
  }

  Line mask_row() const {
    if (layout_.packed) return p_.dropout_mask.line(tile_.head, token());
    return p_.dropout_mask.line(tile_.sequence.index, tile_.head, token());
  }

  float* of_query(const Tensor& tensor) const {
    return numbers_of(layout_.query_row(tensor, tile_, row_));
  }
  float* of_key(const Tensor& tensor, int64_t key) const {
    return numbers_of(layout_.key_row(tensor, tile_.sequence, kv_head_, key));
  }

  const DropoutAttention& p_;
  uint64_t seed_;
  Scratch scratch_;
  const Attention& a_ = p_.attention;
  const Layout layout_{a_};
  const Mask mask_{layout_, scratch_};
  const Tensor q_ = widened(a_.q, a_.q, scratch_);
  const Tensor k_ = widened(a_.k, a_.k, scratch_);
  const Tensor v_ = widened(a_.v, a_.v, scratch_);

  // Of the current query.
  QueryTile tile_{};
  int64_t row_ = 0;
  int64_t kv_head_ = 0;
  int64_t allowed_ = 0;  ///< The keys that it may see.
  int64_t* keys_ = reinterpret_cast<int64_t*>(scratch_.floats(2 * layout_.keys));
  float* weights_ = scratch_.floats(layout_.keys);
};

}  // namespace

void dropout_attention_forward(const DropoutAttention& p, Scratch scratch) {
  check_attention(p.attention);
  require(p.dropout_p >= 0 && p.dropout_p < 1, "dropout_p must be at least 0 and below 1");
  const Layout layout(p.attention);
  if (const Tensor& mask = p.dropout_mask; mask && layout.packed) {
    require_shape("dropout_mask", mask,
                  {layout.heads, layout.queries, std::max(mask.width(), layout.most_keys())},
                  Holds::booleans);
  } else {
    require_shape("dropout_mask", mask,
                  {layout.sequences, layout.heads, layout.queries, layout.keys}, Holds::booleans);
  }
  DroppedRows(p, p.seed, scratch).forward();
}

void dropout_attention_backward(const DropoutAttention& p, const AttentionGradients& grad,
                                Scratch scratch) {
  check_gradients(p.attention, grad);
  DroppedRows(p, p.seed, scratch).backward(grad);
}

}  // namespace kernfuzz::cpu
