// The formulas of plain.cpp, for a block of queries against the keys that they see. Each
// sum over keys, queries or a head is a matrix product. Memory grows with one block times Lk.
#include "oracles/attention/tuned.hpp"

#include "oracles/attention/block_mask.hpp"
#include "oracles/attention/flush.hpp"
#include "oracles/attention/operands.hpp"
#include "oracles/attention/weights.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kBlockQueries = 48;
constexpr int64_t kMostBlockScores = 1 << 21;

template <typename Bound>
class TunedAttention {
 public:
  explicit TunedAttention(AttentionFrame& frame) : f_(frame), mask_(frame.c, frame.mask) {}

  bool attend(HeadGroup& group) {
    const FlushSubnormals flush;
    group_ = &group;
    load_keys();
    const std::span<const Query> all = group.queries;
    const auto step = static_cast<size_t>(
        std::clamp<int64_t>(kMostBlockScores / group.sequence.keys, 2, kBlockQueries));
    for (size_t first = 0; first < all.size() && is_sound(); first += step) {
      queries_ = all.subspan(first, std::min(step, all.size() - first));
      forward();
      if (f_.grad_out != nullptr && is_sound()) backward();
    }
    if (f_.grad_out != nullptr) {
      fits_ = grad_k_.add_to(*f_.grad_k, key_rows_) && fits_;
      fits_ = grad_v_.add_to(*f_.grad_v, key_rows_) && fits_;
    }
    return is_sound();
  }

 private:
  static constexpr double kUp = kLift<Bound>;
  static constexpr double kDown = 1 / kUp;

  bool is_sound() const { return fits_ || std::is_same_v<Bound, double>; }

  void load_keys() {
    const int64_t keys = group_->sequence.keys;
    key_rows_.resize(keys);
    for (int64_t j = 0; j < keys; ++j)
      key_rows_[j] = f_.mask.key_row(group_->sequence, group_->kv_head, j);
    k_columns_.take_transposed(f_.k, key_rows_, padded<float>(keys));
    v_.take_rows(f_.v, key_rows_);
    range_.start(f_.v, key_rows_);
    scratch_.reshape(4, padded<float>(keys) + kWidestPack);
    if (f_.scaled_q == DType::fp16) {
      e_underflow_.assign(padded<float>(keys), 0);
      for (int64_t j = 0; j < keys; ++j) {
        for (const float value : std::span(row_of(f_.k, key_rows_[j]), f_.shape.head_dim))
          e_underflow_[j] += underflow(DType::fp16) * std::abs(value);
      }
    }
    if (f_.grad_out == nullptr) return;
    v_columns_.take_transposed(f_.v, key_rows_, padded<float>(keys));
    k_.take_rows(f_.k, key_rows_);
    grad_k_.make_zero(keys, f_.shape.head_dim);
    grad_v_.make_zero(keys, f_.shape.value_dim);
  }

  int64_t block_rows() const { return std::ssize(queries_); }
  /// The block's columns, less those that only pad.
  int64_t block_keys() const {
    return std::min(mask_.columns(), group_->sequence.keys - mask_.first());
  }

  /// The values and errors of `result` become dot products and the sums of their terms' magnitudes.
  void dot_products(const Operand<Bound>& rows, const Operand<Bound>& columns, int64_t terms,
                    Factors<Bound>& result) const {
    const ProductShape shape{block_rows(), mask_.columns(), terms};
    result.reshape(shape.rows, shape.columns);
    multiply(shape, rows.value.from(0, 0), columns.value.from(0, mask_.first()),
             result.value.from(0, 0), Into::overwrite);
    multiply(shape, rows.magnitude.from(0, 0), columns.magnitude.from(0, mask_.first()),
             result.error.from(0, 0), Into::overwrite);
  }

  void forward() {
    rows_.clear();
    for (const Query& query : queries_) rows_.push_back(f_.mask.query_row(query));
    mask_.load(queries_);
    q_.take_rows(f_.q, rows_);
    dot_products(q_, k_columns_, f_.shape.head_dim, w_);
    e_w_.reshape(block_rows(), mask_.columns());
    if (cap_ > 0) {
      slope_.reshape(block_rows(), mask_.columns());
      e_slope_.reshape(block_rows(), mask_.columns());
    }
    summaries_.assign(queries_.size(), {});
    vectorised([this](auto bytes) {
      for (int64_t i = 0; i < block_rows(); ++i) weigh<Pack<bytes>>(i);
    });
    if (mask_.columns() == 0 || !is_sound()) return;
    sums_.set_product({block_rows(), f_.shape.value_dim, block_keys()}, w_, v_, mask_.first());
    fits_ = sums_.add_to(f_.out, rows_) && fits_;
  }

  /// Turns row i of `w_` from products into weights.
  template <typename P>
  KERNFUZZ_INLINE void weigh(int64_t i) {
    const Query& query = queries_[i];
    const int64_t n = mask_.columns();
    const float* biases = mask_[i];
    const double sink = f_.sink_of(query);
    P greatest = sink;
    P keys;
    for (int64_t j = 0; j < n; j += P::kLanes) {
      greatest = max(greatest, P::load(biases + j));
      keys += P::where(P::load(biases + j) > -INFINITY, 1);
    }
    const double shift = greatest.greatest();
    RowSummary& summary = summaries_[i];
    summary.keys = static_cast<int64_t>(keys.sum());
    summary.has_sink = sink != -INFINITY;
    f_.check_scaled_q(rows_[i]);
    if (summary.keys == 0) f_.mark_empty(query);
    if (summary.keys == 0 && !summary.has_sink) return w_.clear_row(i, n);

    WeightRow row{scratch_[0], scratch_[1], scratch_[2], scratch_[3], n};
    double top = score<P>(i, shift, row);
    if (summary.has_sink) {
      P::where(P::first_lanes(1), sink - shift, -INFINITY).store(row.scores + n);
      P(0).store(row.e_scores + n);
      row.count += P::kLanes;
      top = std::max(top, sink - shift);
    }
    const RowLse lse = pack_weights<P>(row, top, shift, group_->e_total);
    fits_ = fits_ && !lse.no_digit_left;
    f_.set_lse(query, lse.value, lse.error);
    summary.slack = lse_slack(lse.value, shift, summary.keys + (summary.has_sink ? 1 : 0));
    if (summary.has_sink) std::tie(summary.sink, summary.e_sink) = std::pair(row.w[n], row.e_w[n]);

    double* const weights = w_.value[i];
    Bound* const sizes = w_.size[i];
    Bound* const factors = w_.error[i];
    Bound* const errors = e_w_[i];
    const Rounding rounding{f_.unit + group_->e_across, f_.floor};
    for (int64_t j = 0; j < n; j += P::kLanes) {
      const P w = P::load(row.w + j);
      const P e_w = P::load(row.e_w + j);
      w.store(weights + j);
      (w * kUp).store(sizes + j);
      (e_w * kUp).store(errors + j);
      (e_factor(w, e_w, rounding) * kUp).store(factors + j);
    }
    if (summary.keys == 0) return;
    range_.update(biases, mask_.first(), n);
    f_.set_range(*group_, rows_[i], summary, range_.least(), range_.most());
  }

  struct Rounding {
    double relative;
    double floor;
  };

  template <typename P>
  KERNFUZZ_INLINE static P e_factor(P w, P e_w, Rounding rounding) {
    return P::where(e_w > 0, e_w + rounding.relative * (w + e_w) + rounding.floor);
  }

  /// Returns the greatest score.
  template <typename P>
  KERNFUZZ_INLINE double score(int64_t i, double shift, const WeightRow row) {
    const double* const products = w_.value[i];
    const Bound* const sizes = w_.error[i];
    const float* const biases = mask_[i];
    const double scale = f_.scale;
    const double e_product = f_.e_product * std::abs(scale);
    const double cap = cap_;
    const double* const e_underflow = e_underflow_.empty() ? nullptr : &e_underflow_[mask_.first()];
    const bool has_alibi = f_.alibi != nullptr;
    const double alibi_slope = has_alibi ? f_.alibi->values[queries_[i].head] : 0;
    const int64_t own = has_alibi ? f_.mask.diagonal(queries_[i]) - mask_.first() : 0;
    P top = -INFINITY;
    P peak;
    P product_size;
    for (int64_t j = 0; j < row.count; j += P::kLanes) {
      const P bias = P::load(biases + j);
      const auto live = bias > -INFINITY;
      P s = scale * P::load(products + j);
      P e_s = e_product * P::load(sizes + j);
      if (e_underflow != nullptr) e_s += P::load(e_underflow + j);
      peak = max(peak, P::where(live, abs(s)));
      product_size = max(product_size, P::where(live, P::load(sizes + j)));
      if (cap > 0) {
        const P t = tanh(s / cap);
        const P nearest = tanh(max(abs(s) - e_s, 0) / cap);
        P e_t = e_s / cap * (1 - nearest * nearest) + 8 * kUnit;
        if (f_.c.dtype != DType::fp32) e_t += kApproximateTanh * (abs(t) + e_t);
        (1 - t * t).store(slope_[i] + j);
        (e_t * (2 * abs(t) + e_t) + 2 * kUnit).store(e_slope_[i] + j);
        s = cap * t;
        e_s = cap * e_t;
      }
      if (has_alibi) {
        const P alibi = -alibi_slope * abs(P::counting(j - own));
        e_s += 2 * kUnit * (abs(s) + abs(alibi));
        s += alibi;
      }
      s += bias - shift;
      top = max(top, s);
      s.store(row.scores + j);
      e_s.store(row.e_scores + j);
    }
    extreme_if(f_.expected, any(peak > kMaxOrdinaryScore), kExtremeScore);
    summaries_[i].product_size = product_size.greatest();
    return top.greatest();
  }

  void backward() {
    if (mask_.columns() == 0) return;
    if (std::ranges::none_of(rows_, [&](int64_t row) { return f_.has_gradient(row); })) return;
    g_.take_rows(*f_.grad_out, rows_);
    dot_products(g_, v_columns_, f_.shape.value_dim, ds_);
    vectorised([this](auto bytes) {
      for (int64_t i = 0; i < block_rows(); ++i) {
        if (summaries_[i].keys == 0 || !f_.has_gradient(rows_[i])) {
          w_.clear_row(i, mask_.columns());
          ds_.clear_row(i, mask_.columns());
          continue;
        }
        const Delta delta = f_.delta_of(rows_[i], delta_sums<Pack<bytes>>(i));
        differentiate<Pack<bytes>>(i, delta);
        if (f_.grad_bias != nullptr) add_bias_gradient(i);
        if (summaries_[i].has_sink) f_.add_sink_gradient(queries_[i], summaries_[i], delta);
        f_.add_to_columns(*group_, rows_[i], summaries_[i]);
      }
    });
    const int64_t first = mask_.first();
    sums_.set_product({block_rows(), f_.shape.head_dim, block_keys()}, ds_, k_, first);
    fits_ = sums_.add_to(*f_.grad_q, rows_) && fits_;
    grad_k_.add_transposed({block_keys(), f_.shape.head_dim, block_rows()}, ds_, q_, first);
    grad_v_.add_transposed({block_keys(), f_.shape.value_dim, block_rows()}, w_, g_, first);
  }

  /// Of dw = grad_out . v
  Rounding dw_rounding() const {
    const int64_t n = f_.shape.value_dim;
    return {matmul_error(f_.matmul, n), static_cast<double>(n) * kFlush};
  }

  template <typename P>
  KERNFUZZ_INLINE DeltaSums delta_sums(int64_t i) const {
    const Rounding rounding = dw_rounding();
    P from_weights;
    P from_dw;
    P size;
    for (int64_t j = 0; j < mask_.columns(); j += P::kLanes) {
      const P w = P::load(w_.value[i] + j);
      const P e_w = P::load(e_w_[i] + j) * kDown;
      const P dw = abs(P::load(ds_.value[i] + j));
      from_weights += (e_w + group_->e_across * (w + e_w)) * dw;
      from_dw += (w + e_w) * (rounding.relative * P::load(ds_.error[i] + j) + rounding.floor);
      size += w * dw;
    }
    return {from_weights.sum(), from_dw.sum(), size.sum()};
  }

  /// Turns row i of `ds_` from dw into the scaled dS, and gives `w_` the errors of a sum over
  /// queries. For a bias, it leaves dS itself in the scratch rows.
  template <typename P>
  KERNFUZZ_INLINE void differentiate(int64_t i, const Delta delta) {
    const double scale = f_.scale;
    const double e_sum = f_.unit + std::max(group_->e_across, group_->e_down);
    const double stretch = std::max(std::abs(scale), 1.0);
    const Rounding of_p{f_.unit, f_.floor};
    const Rounding of_sum{f_.unit + group_->e_down, f_.floor};
    const Rounding of_dw = dw_rounding();
    const double* const weights = w_.value[i];
    const Bound* const e_weights = e_w_[i];
    Bound* const factors = w_.error[i];
    double* const values = ds_.value[i];
    Bound* const errors = ds_.error[i];
    Bound* const sizes = ds_.size[i];
    const bool capped = cap_ > 0;
    const bool for_bias = f_.grad_bias != nullptr;
    P peak;
    for (int64_t j = 0, n = mask_.columns(); j < n; j += P::kLanes) {
      const P w = P::load(weights + j);
      const P e_w = P::load(e_weights + j) * kDown;
      const P e_p = e_factor(w, e_w, of_p);
      const P dw = P::load(values + j);
      const P e_dw = of_dw.relative * P::load(errors + j) + of_dw.floor;
      const P size = w * (abs(dw) + delta.size);
      P ds = w * (dw - delta.value);
      P e_ds = e_p * abs(dw - delta.value) + (w + e_p) * (e_dw + delta.error);
      peak = max(peak, size);
      if (for_bias) {
        ds.store(scratch_[0] + j);
        e_ds.store(scratch_[1] + j);
        size.store(scratch_[2] + j);
      }
      if (capped) {
        const P slope = P::load(slope_[i] + j);
        e_ds = e_ds * slope + (abs(ds) + e_ds) * P::load(e_slope_[i] + j);
        ds = ds * slope;
      }
      const P e_raw = std::abs(scale) * (e_ds + e_sum * (abs(ds) + e_ds)) + stretch * of_p.floor;
      (scale * ds).store(values + j);
      P::where(e_w > 0, e_raw * kUp).store(errors + j);
      (std::abs(scale) * kUp * size).store(sizes + j);
      (e_factor(w, e_w, of_sum) * kUp).store(factors + j);
    }
    extreme_if(f_.expected, any(kMargin * stretch * peak > largest(f_.c.dtype)), kExtremeDs);
  }

  void add_bias_gradient(int64_t i) {
    const double e_sum = f_.unit + chain(f_.bias_terms);
    const int64_t first = f_.mask.entry("bias", queries_[i], mask_.first());
    const int64_t step = f_.grad_bias->shape.back() == 1 ? 0 : 1;
    for (int64_t j = 0; j < block_keys(); ++j) {
      if (mask_[i][j] == -INFINITY) continue;
      const double ds = scratch_[0][j];
      const double e_ds = scratch_[1][j];
      add_term(*f_.grad_bias, first + j * step, ds, e_ds + e_sum * (std::abs(ds) + e_ds) + f_.floor,
               scratch_[2][j]);
    }
  }

  AttentionFrame& f_;
  const double cap_ = f_.c.params.softcap;
  bool fits_ = true;

  // Of the current group.
  HeadGroup* group_ = nullptr;
  Indices key_rows_;
  Operand<Bound> k_, k_columns_, v_, v_columns_;
  std::vector<double> e_underflow_;  ///< Of each key's score, if Q is scaled in FP16.
  Sums<Bound> grad_k_, grad_v_;
  ValueRange range_;
  Matrix<double> scratch_;

  // Of the current block.
  std::span<const Query> queries_;
  Indices rows_;
  BlockMask mask_;
  Operand<Bound> q_, g_;
  Factors<Bound> w_, ds_;
  Matrix<Bound> e_w_;
  Matrix<double> slope_, e_slope_;  ///< The derivative of the softcap.
  std::vector<RowSummary> summaries_;
  Sums<Bound> sums_;
};

template <typename Bound>
BlockAttention blocks_of(AttentionFrame& frame) {
  return [attention = std::make_shared<TunedAttention<Bound>>(frame)](HeadGroup& group) {
    return attention->attend(group);
  };
}

}  // namespace

BlockAttention attention_in_blocks(AttentionFrame& frame, BoundType type) {
  return type == BoundType::fp32 ? blocks_of<float>(frame) : blocks_of<double>(frame);
}

}  // namespace kernfuzz
