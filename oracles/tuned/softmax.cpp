// The formulas of plain/softmax.cpp, for a pack of one row's elements at a time.
#include <algorithm>

#include "core/cases/row_shape.hpp"
#include "oracles/ops.hpp"
#include "oracles/tuned/flush.hpp"
#include "oracles/tuned/matrix.hpp"
#include "oracles/tuned/weights.hpp"

namespace kernfuzz {
namespace {

class TunedSoftmax {
 public:
  TunedSoftmax(const Case& c, const Precision& precision)
      : case_(c),
        narrow_products_(precision.narrow_products),
        e_sum_(tree(rows_.width, rows_.step == 1 ? precision.lanes : 1)) {
    scratch_.make_zero(8, rows_.width);
    row_ = {scratch_[0], scratch_[1], scratch_[2], scratch_[3], padded<double>(rows_.width)};
    std::fill(row_.scores + rows_.width, row_.scores + row_.count, -INFINITY);
    if (!c.has("mask")) return;
    masked_ = c.at("x").values;
    const Tensor& mask = c.at("mask");
    for_each_position(out_.shape, broadcast_strides(mask.shape, out_.shape.size()),
                      [&](int64_t i, int64_t entry) {
                        masked_[i] = mask.values[entry] != 0 ? masked_[i] : -INFINITY;
                      });
  }

  std::optional<Expected> run() && {
    const FlushSubnormals flush;
    vectorised([this](auto bytes) {
      for (int64_t r = 0; r < rows_.count; ++r) compute<Pack<bytes>>(rows_.at(r, 0));
    });
    if (!out_.empty.empty()) {
      const std::vector<bool> unmasked = unmasked_logits(case_);
      if (std::ranges::any_of(out_.empty, [&](int64_t i) { return unmasked[i]; }))
        return std::nullopt;
    }
    store(out_, 1);
    for (size_t i = 0; case_.params.log && i < out_.value.size(); ++i)
      out_.value[i] = logits()[i] == -INFINITY ? -INFINITY : out_.value[i];
    check_squares(expected_, case_, {"grad_out"});
    store_or_extreme(expected_, grad_x_, 1);
    return std::move(expected_);
  }

 private:
  const std::vector<float>& logits() const { return masked_.empty() ? x_.values : masked_; }

  template <typename From, typename To>
  KERNFUZZ_INLINE void copy(const From* from, int64_t from_step, To* to, int64_t to_step) const {
    const int64_t width = rows_.width;
    if (rows_.step == 1) {
#pragma omp simd simdlen(8)
      for (int64_t j = 0; j < width; ++j) to[j] = from[j];
    } else {
      for (int64_t j = 0; j < width; ++j) to[j * to_step] = from[j * from_step];
    }
  }

  /// Notes one pack of a result. Masked entries are zero.
  template <typename P>
  KERNFUZZ_INLINE void note(int64_t j, P value, P error, P size) const {
    const auto live = P::load(row_.scores + j) > -INFINITY;
    P::where(live, value).store(scratch_[5] + j);
    P::where(live, error).store(scratch_[6] + j);
    P::where(live, size).store(scratch_[7] + j);
  }
  KERNFUZZ_INLINE void hand_over(Reference& output, int64_t first) const {
    copy(scratch_[5], 1, &output.value[first], rows_.step);
    copy(scratch_[6], 1, &output.bound[first], rows_.step);
    copy(scratch_[7], 1, &output.size[first], rows_.step);
  }

  template <typename P>
  KERNFUZZ_INLINE void compute(int64_t first) {
    copy(&logits()[first], rows_.step, row_.scores, 1);
    P greatest = -INFINITY;
    for (int64_t j = 0; j < row_.count; j += P::kLanes)
      greatest = max(greatest, P::load(row_.scores + j));
    const double top = greatest.greatest();
    if (top == -INFINITY) {
      for (int64_t j = 0; j < rows_.width; ++j) out_.empty.push_back(first + j * rows_.step);
      return;
    }
    for (int64_t j = 0; j < row_.count; j += P::kLanes) {
      (P::load(row_.scores + j) - top).store(row_.scores + j);
      P(0).store(row_.e_scores + j);
    }
    const RowLse lse = pack_weights<P>(row_, 0, top, e_sum_);
    for (int64_t j = 0; j < row_.count; j += P::kLanes) {
      if (case_.params.log) {
        const P value = P::load(row_.scores + j) - lse.log_sum;
        note(j, value, P::load(row_.e_scores + j) + lse.error, abs(value) + 1);
      } else {
        note(j, P::load(row_.w + j), P::load(row_.e_w + j), P::load(row_.w + j));
      }
    }
    hand_over(out_, first);
    if (!case_.params.log) {
      const double slack = unit_ + e_sum_ + lse_slack(lse.value, top, rows_.width) +
                           static_cast<double>(rows_.width) * floor_;
      out_.sums.push_back({first, rows_.width, rows_.step, 1, slack});
    }
    if (grad_x_ == nullptr) return;
    copy(&grad_out_->values[first], rows_.step, scratch_[4], 1);
    case_.params.log ? log_backward<P>() : backward<P>();
    hand_over(*grad_x_, first);
  }

  template <typename P>
  struct Entry {
    P g, w, e_stored, e_product;
  };

  template <typename P>
  KERNFUZZ_INLINE Entry<P> entry(int64_t j) const {
    const auto live = P::load(row_.scores + j) > -INFINITY;
    Entry<P> e{P::where(live, P::load(scratch_[4] + j)), P::load(row_.w + j)};
    e.e_stored = P::load(row_.e_w + j) * (1 + unit_) + unit_ * e.w + floor_;
    if (narrow_products_) e.e_product = unit_ * (e.w + e.e_stored) * abs(e.g) + floor_;
    return e;
  }

  template <typename P>
  KERNFUZZ_INLINE void backward() const {
    P dots, e_dots, sizes;
    for (int64_t j = 0; j < row_.count; j += P::kLanes) {
      const Entry<P> e = entry<P>(j);
      dots += e.w * e.g;
      sizes += e.w * abs(e.g);
      e_dots += P::where(P::load(row_.scores + j) > -INFINITY,
                         (e.e_stored * abs(e.g) + e.e_product) * (1 + e_sum_) + kFlush);
    }
    const double dot = dots.sum();
    const double size = sizes.sum();
    const double e_dot = e_dots.sum() + e_sum_ * size;
    for (int64_t j = 0; j < row_.count; j += P::kLanes) {
      const Entry<P> e = entry<P>(j);
      const P e_inner = e_dot + 4 * kUnit * (abs(e.g) + size);
      note(j, e.w * (e.g - dot),
           e.e_stored * abs(e.g - dot) + (e.w + e.e_stored) * e_inner + e.e_product,
           e.w * (abs(e.g) + size));
    }
  }

  /// The row's `out` is still noted.
  template <typename P>
  KERNFUZZ_INLINE void log_backward() const {
    P totals, sizes;
    for (int64_t j = 0; j < row_.count; j += P::kLanes) {
      totals += entry<P>(j).g;
      sizes += abs(entry<P>(j).g);
    }
    const double total = totals.sum();
    const double size = sizes.sum();
    for (int64_t j = 0; j < row_.count; j += P::kLanes) {
      const Entry<P> e = entry<P>(j);
      const P out = P::load(scratch_[5] + j);
      const P e_out = P::load(scratch_[6] + j) * (1 + unit_) + (unit_ + 4 * kUnit) * abs(out) +
                      4 * kUnit + floor_;
      const P w_high = min(exp(out + e_out), kUnbounded) + kFlush;
      note(j, e.g - e.w * total,
           (w_high - e.w) * std::abs(total) + w_high * e_sum_ * size + 2 * kUnit * abs(e.g),
           abs(e.g) + e.w * size);
    }
  }

  const Case& case_;
  const Tensor& x_ = case_.at("x");
  const Tensor* grad_out_ = case_.find("grad_out");
  const Rows rows_ = rows_of(case_);
  const double unit_ = unit_roundoff(case_.dtype);
  const double floor_ = underflow(case_.dtype);
  bool narrow_products_;
  double e_sum_;
  std::vector<float> masked_;  ///< If there is a mask: x, with -inf where it blocks.

  Expected expected_;
  Reference& out_ = add_output(expected_, "out", case_.dtype, x_.shape);
  Reference* grad_x_ = add_gradient(expected_, case_, "x");

  /// The four of `row_`; grad_out; and the value, error and size of a result.
  Matrix<double> scratch_;
  WeightRow row_{};
};

}  // namespace

std::optional<Expected> tuned_softmax_oracle(const Case& c, const Precision& precision) {
  if (!all_below_infinity(c.at("x")) || (c.has("grad_out") && !all_finite(c.at("grad_out"))))
    return std::nullopt;
  return TunedSoftmax(c, precision).run();
}

}  // namespace kernfuzz
