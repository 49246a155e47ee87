// The work is laid out as on a GPU. The query heads that share a KV head are rows of one matrix,
// token by token, and a grid with room for the longest sequence covers those rows in tiles.
#include "kernels/cpu/cached_attention.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "kernels/cpu/simd.hpp"

namespace kernfuzz::cpu {
namespace {

constexpr int64_t kRowTile = 64;

float fp8_value(uint8_t bits, int fraction_bits, int bias) {
  const int exponent = (bits & 0x7f) >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  const int significand = exponent == 0 ? fraction : fraction + (1 << fraction_bits);
  return std::ldexp(static_cast<float>(bits < 0x80 ? significand : -significand),
                    std::max(exponent, 1) - bias - fraction_bits);
}

float code_value(Encoding code, uint8_t bits) {
  const int magnitude = bits & 0x7f;
  if (code == Encoding::int8) return static_cast<int8_t>(bits);
  if (code == Encoding::fp8_e4m3) return magnitude == 0x7f ? NAN : fp8_value(bits, 3, 7);
  if (magnitude == 0x7c) return bits < 0x80 ? INFINITY : -INFINITY;
  return magnitude > 0x7c ? NAN : fp8_value(bits, 2, 15);
}

/// Codes are loaded without their scale.
void load_row(const Coded& from, Line line, float* values) {
  const int64_t n = from.tensor.width();
  if (from.code == Encoding::none) return load(line, n, values);
  for (int64_t d = 0; d < n; ++d)
    values[d] = code_value(from.code, static_cast<uint8_t>(*line.from(d).data));
}

float scale_of_head(const Coded& of, int64_t head) {
  if (!of.scale) return 1;
  return of.scale.line().number(of.scale.width() > 1 ? head : 0);
}

void rotate(const Rotary& rotary, int64_t position, int64_t width, float* row) {
  const int64_t pairs = rotary.cos ? rotary.cos.width() : (rotary.theta > 0 ? width / 2 : 0);
  for (int64_t i = 0; i < pairs; ++i) {
    float cos = 0;
    float sin = 0;
    if (rotary.cos) {
      cos = rotary.cos.line(std::abs(position)).number(i);
      sin = rotary.sin.line(std::abs(position)).number(i) * (position < 0 ? -1.0F : 1.0F);
    } else {
      const float frequency =
          std::pow(rotary.theta, -static_cast<float>(i) / static_cast<float>(pairs));
      const float angle = static_cast<float>(position) / rotary.position_scale * frequency;
      cos = std::cos(angle);
      sin = std::sin(angle);
    }
    float& a = row[rotary.interleaved ? 2 * i : i];
    float& b = row[rotary.interleaved ? 2 * i + 1 : i + pairs];
    std::tie(a, b) = std::pair(a * cos - b * sin, b * cos + a * sin);
  }
}

struct Request {
  int64_t index;
  int64_t first_query;
  int64_t queries;
  int64_t padding;
  int64_t keys;
};

class CachedForward {
 public:
  CachedForward(const CachedAttention& a, Scratch scratch) : a_(a) {
    int64_t most_keys = 0;
    for (int64_t i = 0; i < sequences_; ++i) {
      most_queries_ = std::max(most_queries_, request(i).queries);
      most_keys = std::max(most_keys, request(i).keys);
    }
    const Tensor scores = contiguous(nullptr, DType::fp32,
                                     {sequences_, a.q.tensor.shape[1], most_queries_, most_keys});
    check_score_shapes(a, scores);
    mask_ = a.mask.broadcast_to(scores);
    bias_ = a.bias.broadcast_to(scores);
    biases_ = scratch.floats(bias_ ? most_keys : 0);
    keys_ = scratch.zeros(most_keys * key_stride_);
    values_ = a.shared_kv ? keys_ : scratch.zeros(most_keys * value_stride_);
    query_ = scratch.floats(head_dim_);
    weights_ = scratch.floats(most_keys);
    out_ = scratch.zeros(round_up(value_dim_, kMaxLanes));
  }

  void run() const {
    const int64_t tiles = (most_queries_ * group_ + kRowTile - 1) / kRowTile;
    for (int64_t kv_head = 0; kv_head < a_.k.tensor.shape[1]; ++kv_head) {
      for (int64_t i = 0; i < sequences_; ++i) {
        const Request r = request(i);
        load_cache(r, kv_head);
        const int64_t rows = std::min(r.queries * group_, tiles * kRowTile);
        for (int64_t row = 0; row < rows; ++row)
          attend(r, kv_head * group_ + row % group_, row / group_);
      }
    }
    if (packed_) clear_spare_tokens();
  }

 private:
  Request request(int64_t index) const {
    const int64_t padding = a_.leftpad_k ? a_.leftpad_k.line().integer(index) : 0;
    const int64_t keys = a_.seqused_k.line().integer(index) - padding;
    if (!packed_) return {index, 0, a_.out.shape[2], padding, keys};
    const int64_t first = a_.cu_seqlens_q.line().integer(index);
    return {index, first, a_.cu_seqlens_q.line().integer(index + 1) - first, padding, keys};
  }

  Line query_row(const Tensor& tensor, const Request& r, int64_t head, int64_t query) const {
    return packed_ ? tensor.line(r.first_query + query, head) : tensor.line(r.index, head, query);
  }

  Line key_row(const Tensor& pool, const Request& r, int64_t kv_head, int64_t key) const {
    const int64_t slot = r.padding + key;
    const int64_t page = a_.page_table.line(r.index).integer(slot / page_size_);
    return pool.line(page, kv_head, slot % page_size_);
  }

  void load_cache(const Request& r, int64_t kv_head) const {
    for (int64_t key = 0; key < r.keys; ++key) {
      load_row(a_.k, key_row(a_.k.tensor, r, kv_head, key), keys_ + key * key_stride_);
      rotate(a_.rotary, key, head_dim_, keys_ + key * key_stride_);
      if (a_.shared_kv) continue;
      load_row(a_.v, key_row(a_.v.tensor, r, kv_head, key), values_ + key * value_stride_);
    }
  }

  /// Only the keys that the query may see are touched, since the others may hold NaN.
  void attend(const Request& r, int64_t head, int64_t query) const {
    const int64_t own = a_.causal == Causal::bottom_right ? query + r.keys - r.queries : query;
    const int64_t right = a_.causal == Causal::none ? a_.window_right : 0;
    const int64_t last = right < 0 ? r.keys : std::clamp<int64_t>(own + right + 1, 0, r.keys);
    const int64_t first =
        a_.window_left < 0 ? 0 : std::clamp<int64_t>(own - a_.window_left, 0, last);
    const int64_t n = last - first;
    const int64_t kv_head = head / group_;
    const float sink = a_.sinks ? a_.sinks.line().number(head) : kMasked;
    if (n == 0) return write_empty_row(r, head, query, sink);
    load_row(a_.q, query_row(a_.q.tensor, r, head, query), query_);
    rotate(a_.rotary, own, head_dim_, query_);
    for (int64_t j = 0; j < n; ++j)
      weights_[j] = simd.dot(query_, keys_ + (first + j) * key_stride_, head_dim_);
    const float descale = scale_of_head(a_.q, head) * scale_of_head(a_.k, kv_head);
    simd.scale(weights_, a_.scale * descale, n, weights_);
    if (a_.softcap > 0) {
      simd.tanh(weights_, 1 / a_.softcap, n, weights_);
      simd.scale(weights_, a_.softcap, n, weights_);
    }
    const bool is_masked = mask_ || bias_;
    if (is_masked) apply_masks(r, head, query, first, n);
    if (is_masked && std::all_of(weights_, weights_ + n, [](float s) { return s == kMasked; }))
      return write_empty_row(r, head, query, sink);
    const float top = std::max(sink, simd.max(weights_, n));
    const float sum = simd.exp_sum(weights_, top, n, weights_) + std::exp(sink - top);
    const float* values = values_ + first * value_stride_;
    if (is_masked) {
      add_weighted_runs(values, n);
    } else {
      simd.gemm({1, value_dim_, n, weights_, n, 1, values, value_stride_, out_, 0, false});
    }
    const float v_scale = scale_of_head(a_.shared_kv ? a_.k : a_.v, kv_head);
    simd.scale(out_, v_scale / sum, value_dim_, out_);
    store(out_, value_dim_, query_row(a_.out, r, head, query));
    write_lse(r, head, query, top + std::log(sum));
  }

  void apply_masks(const Request& r, int64_t head, int64_t query, int64_t first, int64_t n) const {
    if (bias_)
      simd.add_bias(read(bias_.line(r.index, head, query).from(first), n, biases_), n, weights_);
    if (mask_) apply_mask(mask_.line(r.index, head, query).from(first), n, weights_);
  }

  /// Skips the keys with no weight.
  void add_weighted_runs(const float* values, int64_t n) const {
    std::fill_n(out_, value_dim_, 0.0F);
    for (int64_t start = 0, end = 0; start < n; start = ++end) {
      while (end < n && weights_[end] != 0) ++end;
      if (end == start) continue;
      simd.gemm({1, value_dim_, end - start, weights_ + start, n, 1, values + start * value_stride_,
                 value_stride_, out_, 0, true});
    }
  }

  void write_lse(const Request& r, int64_t head, int64_t query, float lse) const {
    if (!a_.lse) return;
    const Line line = packed_ ? a_.lse.line(head) : a_.lse.line(r.index, head);
    store(&lse, 1, line.from(r.first_query + query));
  }

  void write_empty_row(const Request& r, int64_t head, int64_t query, float lse) const {
    fill(0, value_dim_, query_row(a_.out, r, head, query));
    write_lse(r, head, query, lse);
  }

  void clear_spare_tokens() const {
    for (int64_t i = a_.cu_seqlens_q.line().integer(sequences_); i < a_.out.shape[0]; ++i) {
      for (int64_t head = 0; head < a_.out.shape[1]; ++head) write_empty_row({}, head, i, kMasked);
    }
  }

  const CachedAttention& a_;
  const bool packed_ = static_cast<bool>(a_.cu_seqlens_q);
  const int64_t sequences_ = a_.page_table.shape[0];
  const int64_t group_ = a_.q.tensor.shape[1] / a_.k.tensor.shape[1];
  const int64_t page_size_ = a_.k.tensor.shape[2];
  const int64_t head_dim_ = a_.k.tensor.width();
  const int64_t value_dim_ = a_.v.tensor.width();
  const int64_t key_stride_ = round_up(head_dim_, kMaxLanes);
  const int64_t value_stride_ = a_.shared_kv ? key_stride_ : round_up(value_dim_, kMaxLanes);
  int64_t most_queries_ = 0;
  Tensor mask_;
  Tensor bias_;
  float* biases_;
  float* keys_;
  float* values_;
  float* query_;
  float* weights_;
  float* out_;
};

}  // namespace

void cached_attention_forward(const CachedAttention& a, Scratch scratch) {
  check_cached_attention(a);
  CachedForward(a, scratch).run();
}

}  // namespace kernfuzz::cpu
