// Attention, one query at a time, so that memory never grows with Lq x Lk:
//   s = softcap(scale q.k) + bias + alibi,  w = softmax(s, sink),  out = w V
// Masked keys are skipped, never multiplied by zero, since they may hold NaN. P and dS may be
// rounded to the input dtype, as tensor cores need.
#include <algorithm>

#include "oracles/attention/frame.hpp"

namespace kernfuzz {
namespace {

using std::abs;

struct Dot {
  double value;
  double size;
  double error = 0;  ///< What the errors of the operands bring.
};

Dot rotated_dot(const RotatedRow& q, const RotatedRow& k) {
  double value = 0;
  double size = 0;
  double error = 0;
#pragma omp simd reduction(+ : value, size, error)
  for (size_t d = 0; d < q.value.size(); ++d) {
    value += q.value[d] * k.value[d];
    size += static_cast<double>(q.reach[d]) * k.reach[d];
    error += q.error[d] * k.reach[d] + abs(q.value[d]) * k.error[d];
  }
  return {value, size, error};
}

Dot dot(const float* a, const float* b, int64_t n) {
  double value = 0;
  double size = 0;
#pragma omp simd reduction(+ : value, size)
  for (int64_t d = 0; d < n; ++d) {
    const double term = static_cast<double>(a[d]) * b[d];
    value += term;
    size += abs(term);
  }
  return {value, size};
}

/// Adds `factor` times `vector` to one row of an output.
void add_scaled(Reference& output, int64_t row, const float* vector, double factor, double e_factor,
                double size) {
  const int64_t n = output.shape.back();
#pragma omp simd
  for (int64_t d = 0; d < n; ++d) {
    const double magnitude = abs(static_cast<double>(vector[d]));
    add_term(output, row * n + d, factor * vector[d], e_factor * magnitude, size * magnitude);
  }
}

/// A key that the current query may see.
struct Key {
  int64_t index;
  int64_t row;       ///< Of k and v.
  double slope = 1;  ///< The derivative of the softcap.
  double e_slope = 0;
  double kept = 1;  ///< The factor of its dropout.
  double dw = 0;    ///< grad_out . v, times that.
  double e_dw = 0;
};

class PlainAttention {
 public:
  PlainAttention(AttentionFrame& frame, HeadGroup& group) : f_(frame), group_(group) {}

  void attend(const Query& query) {
    score(query);
    if (keys_.empty()) f_.mark_empty(query);
    if (scores_.empty()) return;
    if (narrow_.scores) allow_for_stored_differences();
    softmax_weights(scores_, shift_, e_scores_, group_.e_total, weights_);
    f_.set_lse(query, weights_.lse, weights_.e_lse);
    if (keys_.empty()) return;
    summary_ = {std::ssize(keys_), lse_slack(weights_.lse, shift_, std::ssize(scores_))};
    if (scores_.size() > keys_.size())
      summary_ = {summary_.keys, summary_.slack, weights_.w.back(), weights_.e_w.back(), true};
    summary_.product_size = product_size_;
    // The two passes each have an exponential of their own.
    summary_.slack += std::expm1(2 * narrow_.e_exp) * (1 + summary_.slack);
    const int64_t row = f_.mask.query_row(query);
    forward(row);
    if (f_.has_gradient(row)) backward(query, row);
  }

 private:
  /// Finds the query's keys and their scores, which end with the sink's.
  void score(const Query& query) {
    keys_.clear();
    scores_.clear();
    e_scores_.clear();
    product_size_ = 0;
    const double sink = f_.sink_of(query);
    shift_ = sink;
    const KeyRange band = f_.mask.band(query);
    for (int64_t j = band.first; j < band.last; ++j) {
      if (!f_.mask.unmasked(query, j)) continue;
      keys_.push_back({j, f_.mask.key_row(query.sequence, group_.kv_head, j)});
      shift_ = std::max<double>(shift_, f_.mask.bias(query, j));
    }
    const int64_t row = f_.mask.query_row(query);
    f_.check_scaled_q(row);
    if (f_.rotation && !keys_.empty()) {
      const RotatedRow& q = f_.rotation->query(query);
      for (Key& key : keys_) {
        const RotatedRow& k = f_.rotation->key(query, key.index);
        score(query, q.reach.data(), k.reach.data(), rotated_dot(q, k), key);
      }
    } else {
      const float* q = row_of(f_.q, row);
      for (Key& key : keys_) {
        const float* k = row_of(f_.k, key.row);
        score(query, q, k, dot(q, k, f_.shape.head_dim), key);
      }
    }
    for (Key& key : std::span(keys_).first(f_.dropout ? keys_.size() : 0))
      key.kept = f_.dropout->factor(query, key.index);
    if (sink == -INFINITY) return;
    scores_.push_back(sink - shift_);
    e_scores_.push_back(narrow_.e_exp + (narrow_.scores ? narrow_.stored(sink, 0) : 0));
  }

  /// Only the magnitudes of `q` and `k` count.
  void score(const Query& query, const float* q, const float* k, Dot product, Key& key) {
    product_size_ = std::max(product_size_, product.size);
    double s = f_.scale * product.value;
    double e_s = f_.e_product * abs(f_.scale) * product.size + abs(f_.scale) * product.error;
    // Elsewhere underflow is far below the error of the exponential.
    for (int64_t d = 0; f_.scaled_q == DType::fp16 && d < f_.shape.head_dim; ++d) {
      e_s += underflow(DType::fp16) * abs(k[d]);
    }
    if (narrow_.any()) e_s = e_narrow_product(q, k, product, e_s);
    extreme_if(f_.expected, !(abs(s) <= kMaxOrdinaryScore), kExtremeScore);
    if (const double cap = f_.c.params.softcap; cap > 0) {
      if (narrow_.scores) e_s = cap * narrow_.stored(s / cap, e_s / cap);
      const double t = std::tanh(s / cap);
      const double nearest = std::tanh(std::max(abs(s) - e_s, 0.0) / cap);
      double e_t = e_s / cap * (1 - nearest * nearest) + 8 * kUnit;
      if (f_.c.dtype != DType::fp32) e_t += kApproximateTanh * (abs(t) + e_t);
      if (narrow_.scores) e_t = narrow_.stored(t, e_t);
      key.slope = 1 - t * t;
      key.e_slope = e_t * (2 * abs(t) + e_t) + 2 * kUnit;
      s = cap * t;
      e_s = narrow_.scores ? narrow_.stored(s, cap * e_t) : cap * e_t;
    }
    const double bias = f_.mask.bias(query, key.index);
    const double distance = static_cast<double>(abs(f_.mask.diagonal(query) - key.index));
    const double alibi = f_.alibi != nullptr ? -f_.alibi->values[query.head] * distance : 0;
    // The terms are added in any order, so a partial sum may be larger than the score.
    if (f_.alibi != nullptr) e_s += 2 * kUnit * (abs(s) + abs(alibi));
    scores_.push_back(s + alibi + (bias - shift_));
    if (narrow_.scores && f_.alibi != nullptr)
      e_s = narrow_.stored(abs(s) + abs(alibi), e_s + narrow_.stored(alibi, 0));
    if (narrow_.scores && bias != 0) e_s = narrow_.stored(s + alibi + bias, e_s);
    e_scores_.push_back(e_s + narrow_.e_exp);
  }

  /// The error of the scaled product with all that `f_.e_product` leaves out, if it is `e_s` so
  /// far.
  double e_narrow_product(const float* q, const float* k, Dot product, double e_s) {
    const double scale = abs(f_.scale);
    for (int64_t d = 0; narrow_.scaled_k && d < f_.shape.head_dim; ++d) {
      e_s += narrow_.floor * abs(q[d]);
      extreme_if(f_.expected, scale * abs(k[d]) > narrow_.limit, "scaled K does not fit its dtype");
    }
    // The scale may come before the product or after it.
    const double stretch = std::max(scale, 1.0);
    e_s += narrow_.roundings(f_.shape.head_dim) * narrow_.floor * stretch;
    extreme_if(f_.expected, narrow_.accumulator && stretch * product.size > narrow_.limit,
               kExtremeSum);
    if (!narrow_.scores) return e_s;
    extreme_if(f_.expected, stretch * abs(product.value) * (1 + 4 * f_.unit) > narrow_.limit,
               kExtremeStoredScore);
    const double s = scale * product.value;
    return narrow_.stored(s, narrow_.stored(s, e_s) + scale * narrow_.floor);
  }

  // Unfused code with sinks subtracts the greatest score itself, in the dtype.
  void allow_for_stored_differences() {
    const double top = std::ranges::max(scores_);
    extreme_if(f_.expected, abs(shift_ + top) > narrow_.limit, kExtremeStoredScore);
    for (size_t j = 0; f_.sinks != nullptr && j < scores_.size(); ++j)
      e_scores_[j] = narrow_.stored(scores_[j] - top, e_scores_[j]);
  }

  /// The error of weight j as a factor of a sum whose own relative error is `e_sum`.
  double e_factor(size_t j, double e_sum) const {
    return weights_.e_w[j] + (f_.unit + e_sum) * (weights_.w[j] + weights_.e_w[j]) + f_.floor;
  }

  /// Adds a vector times weight j after dropout, which may round the weight once more.
  void add_weighted(Reference& output, int64_t row, const float* vector, size_t j,
                    double e_sum) const {
    const double kept = keys_[j].kept;
    const double e_dropout = f_.dropout ? Dropout::kError + f_.unit : 0;
    const double w = kept * weights_.w[j];
    add_scaled(output, row, vector, w, kept * e_factor(j, e_sum + e_dropout), w);
  }

  void forward(int64_t row) {
    least_.assign(f_.shape.value_dim, INFINITY);
    most_.assign(f_.shape.value_dim, -INFINITY);
    for (size_t j = 0; j < keys_.size(); ++j) {
      const float* v = row_of(f_.v, keys_[j].row);
      add_weighted(f_.out, row, v, j, group_.e_across);
      for (int64_t d = 0; d < f_.shape.value_dim; ++d) {
        least_[d] = std::min(least_[d], v[d]);
        most_[d] = std::max(most_[d], v[d]);
      }
    }
    // The weights are added up before they are divided by their sum, so the greatest is 1.
    const double limit = narrow_.accumulator ? narrow_.limit * std::ranges::max(weights_.w) : 0;
    for (int64_t d = 0; narrow_.accumulator && d < f_.shape.value_dim; ++d)
      extreme_if(f_.expected, f_.out.size[row * f_.shape.value_dim + d] > limit, kExtremeSum);
    f_.set_range(group_, row, summary_, least_.data(), most_.data());
  }

  Delta delta_of(int64_t row) {
    const int64_t n = f_.shape.value_dim;
    DeltaSums sums;
    for (size_t j = 0; j < keys_.size(); ++j) {
      Key& key = keys_[j];
      const Dot dw = dot(row_of(*f_.grad_out, row), row_of(f_.v, key.row), n);
      const double w_high = weights_.w[j] + weights_.e_w[j];
      key.dw = dw.value;
      key.e_dw = f_.e_matmul(n) * dw.size + static_cast<double>(n) * kFlush +
                 narrow_.roundings(n) * narrow_.floor;
      if (narrow_.products) key.e_dw = narrow_.stored(key.dw, key.e_dw);
      extreme_if(f_.expected, (narrow_.products || narrow_.accumulator) && dw.size > narrow_.limit,
                 "grad_out times V may not fit its dtype");
      if (f_.dropout) {
        key.dw *= key.kept;
        key.e_dw = key.kept * key.e_dw + Dropout::kError * abs(key.dw);
        if (narrow_.products) key.e_dw = narrow_.stored(key.dw, key.e_dw);
      }
      sums.from_weights += (weights_.e_w[j] + group_.e_across * w_high) * abs(key.dw);
      sums.from_dw += w_high * key.e_dw;
      sums.size += weights_.w[j] * abs(key.dw);
    }
    return f_.delta_of(row, sums);
  }

  // dS = w (dw - delta);  grad_q = scale dS K;  grad_k = scale dS^T Q;  grad_v = w^T grad_out
  void backward(const Query& query, int64_t row) {
    const Delta delta = delta_of(row);
    const double scale = f_.scale;
    const double e_sum = f_.unit + std::max(group_.e_across, group_.e_down);
    // dS is rounded before or after scaling, and before or after dividing by 1 - p.
    const double stretch = std::max(abs(scale), 1.0) * (f_.dropout ? f_.dropout->scale() : 1);
    for (size_t j = 0; j < keys_.size(); ++j) {
      const Key& key = keys_[j];
      const double w = weights_.w[j];
      const double e_w = e_factor(j, 0);  // dS may be made from the rounded P
      const double ds = w * (key.dw - delta.value);
      const double size = w * (abs(key.dw) + delta.size);
      double e_ds = e_w * abs(key.dw - delta.value) + (w + e_w) * (key.e_dw + delta.error);
      if (narrow_.products) e_ds = narrow_.stored(ds, e_ds);
      extreme_if(f_.expected, kMargin * stretch * size > largest(f_.c.dtype), kExtremeDs);
      if (f_.grad_bias != nullptr) {
        add_term(*f_.grad_bias, f_.mask.entry("bias", query, key.index), ds,
                 e_ds + (f_.unit + chain(f_.bias_terms)) * (abs(ds) + e_ds) + f_.floor, size);
      }
      const double raw = ds * key.slope;
      double e_raw = e_ds * key.slope + (abs(ds) + e_ds) * key.e_slope;
      e_raw = abs(scale) * (e_raw + e_sum * (abs(raw) + e_raw)) + stretch * f_.floor;
      if (narrow_.scaled_k) allow_for_scaled_k(row, key, abs(ds) + e_ds);
      add_scaled(*f_.grad_q, row, row_of(f_.k, key.row), scale * raw, e_raw, abs(scale) * size);
      add_scaled(*f_.grad_k, key.row, row_of(f_.q, row), scale * raw, e_raw, abs(scale) * size);
      add_weighted(*f_.grad_v, key.row, row_of(*f_.grad_out, row), j, group_.e_down);
    }
    if (summary_.has_sink) f_.add_sink_gradient(query, summary_, delta);
    f_.add_to_columns(group_, row, summary_);
  }

  /// grad_q may be dS times the stored K, whose scale is in it already.
  void allow_for_scaled_k(int64_t row, const Key& key, double ds_high) {
    const int64_t n = f_.shape.head_dim;
    const float* k = row_of(f_.k, key.row);
    for (int64_t d = 0; d < n; ++d)
      f_.grad_q->bound[row * n + d] += ds_high * narrow_.stored(f_.scale * k[d], 0);
  }

  AttentionFrame& f_;
  HeadGroup& group_;
  const NarrowSteps narrow_ = f_.narrow;

  // Of the current query.
  std::vector<Key> keys_;
  std::vector<double> scores_;  ///< Less `shift_`, the greatest bias.
  std::vector<double> e_scores_;
  double shift_ = 0;
  double product_size_ = 0;
  Weights weights_;
  RowSummary summary_;
  std::vector<float> least_;  ///< Of each column of its V.
  std::vector<float> most_;
};

}  // namespace

void attend_plainly(AttentionFrame& frame, HeadGroup& group) {
  PlainAttention attention(frame, group);
  for (const Query& query : group.queries) attention.attend(query);
}

}  // namespace kernfuzz
