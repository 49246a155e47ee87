#include "oracles/quantize.hpp"
#include <algorithm>
#include "core/cases/quantize.hpp"
#include "oracles/rounding.hpp"

namespace kernfuzz {
namespace {

/// The relative error of a few FP32 products and approximate reciprocals.
constexpr double kDivision = 16 * kUnit;
/// Beyond this or its inverse, FP32 may have no room for a reciprocal or a product of scales.
constexpr double kFarScale = 0x1p100;

struct Interval {
  double low;
  double high;

  bool holds(double value) const { return value >= low && value <= high; }
};

double number_or(const Case& c, std::string_view name, double absent) {
  return c.has(name) ? c.find(name)->values[0] : absent;
}

/// Passes the values of the interval. `slack` must be less than the gap to any other value.
void allow(Reference& reference, int64_t i, Interval range, double slack, double size) {
  reference.value[i] = (range.low + range.high) / 2;
  reference.bound[i] = ((range.high - range.low) / 2 + slack) / kMargin;
  reference.size[i] = size;
}

class QuantizeOracle {
 public:
  QuantizeOracle(const Case& c, const Precision& precision, const Tensors* kernel_outputs,
                 Expected& expected)
      : case_(c),
        expected_(expected),
        y_(std::move(expected.outputs.at("out"))),
        narrow_(precision.narrow_products) {
    if (kernel_outputs != nullptr && kernel_outputs->contains("out_scale"))
      kernel_scales_ = &kernel_outputs->at("out_scale");
  }

  void run() {
    codes_ = zero_output(code_dtype(q_), y_.shape);
    codes_.empty = y_.empty;
    codes_.spare = y_.spare;
    codes_.skipped = y_.skipped;
    const double given = number_or(case_, "given_scale", 1);
    for (const double factor : {given, global_, number_or(case_, "amax_limit", 1)}) {
      usable_ = usable_ && factor > 1 / std::sqrt(kFarScale) && factor < std::sqrt(kFarScale);
    }
    extreme_if(expected_, !usable_, "a given scale is not positive, or is too far from 1");
    if (q_.block != Quantize::kGiven) start_scales();
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t k = 0; k < grid_.per_row; ++k) {
        const int64_t first = row * y_.shape.back() + k * grid_.block;
        const Interval scale = q_.block == Quantize::kGiven ? Interval{given, given}
                                                            : judge_scale(first, grid_.at(row, k));
        for (int64_t i = first; i < first + grid_.block; ++i) judge_code(i, scale);
      }
    }
    expected_.outputs["out"] = std::move(codes_);
    if (q_.block != Quantize::kGiven) expected_.outputs["out_scale"] = std::move(scales_);
  }

 private:
  /// The padding of a tile is all zero bits.
  void start_scales() {
    scales_ = zero_output(scale_dtype(q_), grid_.shape);
    const double zero = decode(scales_.dtype, 0);
    for (int64_t row = 0; row < grid_.shape[0]; ++row) {
      for (int64_t k = row < rows_ ? grid_.per_row : 0; k < grid_.shape[1]; ++k) {
        allow(scales_, grid_.at(row, k), {zero, zero}, kFlush / 8, kFlush);
        scales_.spare.push_back(grid_.at(row, k));
      }
    }
  }

  /// Where the kernel's y may lie.
  Interval result(int64_t i) const {
    const double value = y_.value[i];
    double error = kMargin * y_.bound[i];
    if (narrow_) {
      error += unit_roundoff(case_.dtype) * (std::abs(value) + error) + underflow(case_.dtype);
      extreme_if(expected_, std::abs(value) > largest(case_.dtype),
                 "a product does not fit its dtype");
      if (std::abs(value) + error > largest(case_.dtype)) error = INFINITY;
    }
    if (!(std::abs(value) + error < kFarScale)) return {-INFINITY, INFINITY};
    return {value - error, value + error};
  }

  /// It does not decrease with `amax`.
  double scale_for(double amax, double slip) const {
    const double greatest = largest(codes_.dtype);
    // The OCP's rule subtracts the exponent of the greatest code from that of amax.
    const double divisor =
        q_.rounding == ScaleRounding::down ? std::ldexp(1, std::ilogb(greatest)) : greatest;
    const double capped = std::min(amax, number_or(case_, "amax_limit", INFINITY));
    double scale = std::max<double>(capped * global_ / divisor, q_.least_scale) * slip;
    if (q_.rounding != ScaleRounding::nearest && scale > 0 && std::isfinite(scale)) {
      const double below = std::ldexp(1, std::ilogb(scale));
      scale = q_.rounding == ScaleRounding::up && below < scale ? 2 * below : below;
    }
    if (scales_.dtype == DType::fp8_e8m0) scale = std::max(scale, 0x1p-127);
    return saturate(scales_.dtype, scale);
  }

  /// Returns the scales that the block's codes are judged by.
  Interval judge_scale(int64_t first, int64_t place) {
    double exact = 0;
    double size = 0;
    Interval amax{0, 0};
    for (int64_t i = first; i < first + grid_.block; ++i) {
      const Interval y = result(i);
      exact = std::max(exact, std::abs(y_.value[i]));
      size = std::max(size, y_.size[i]);
      amax = {std::max({amax.low, y.low, -y.high}), std::max({amax.high, y.high, -y.low})};
    }
    extreme_if(expected_, exact > 0 && exact < 1 / kFarScale,
               "the reciprocal of a scale may not fit FP32");
    Interval right{scale_for(amax.low, 1 - kDivision), scale_for(amax.high, 1 + kDivision)};
    if (!usable_ || exact < 1 / kFarScale || std::isinf(amax.high)) {
      right = {0, INFINITY};
      scales_.bound[place] = INFINITY;
    } else {
      const double step = ulp(scales_.dtype, right.low);
      allow(scales_, place, right, step / 8,
            std::max(scale_for(size, 1), 3 * ulp(scales_.dtype, right.high)));
    }
    const double own = kernel_scales_ != nullptr ? kernel_scales_->values[place] : NAN;
    if (!(own >= 0 && std::isfinite(own))) return right;
    // A wrong scale is a finding already, and its codes may follow either it or the right one.
    return right.holds(own) ? Interval{own, own}
                            : Interval{std::min(own, right.low), std::max(own, right.high)};
  }

  void judge_code(int64_t i, Interval scale) {
    const Interval y = result(i);
    const DType dtype = codes_.dtype;
    if (!usable_ || std::isinf(y.high)) {
      codes_.bound[i] = INFINITY;
      return;
    }
    const double greatest = largest(dtype);
    // Libraries saturate INT8 at -128 or at -127.
    const double least = dtype == DType::int8 ? -128 : -greatest;
    Interval code{least, greatest};
    // Any code times a scale of 0 is 0, which is as near as the format gets.
    if (scale.low > 1 / kFarScale) {
      const double most = global_ / scale.low * (1 + kDivision);
      const double fewest = global_ / scale.high * (1 - kDivision);
      code = {round_to(dtype, std::clamp(y.low * (y.low < 0 ? most : fewest), least, greatest)),
              saturate(dtype, y.high * (y.high < 0 ? fewest : most))};
    }
    // Below a power of two, the codes are half as far apart as above it.
    const double nearest = code.holds(0) ? 0 : std::min(std::abs(code.low), std::abs(code.high));
    const double farthest = std::max(-code.low, code.high);
    allow(codes_, i, code, ulp(dtype, nearest) / 8, std::max(farthest, 3 * ulp(dtype, farthest)));
    if (scale.low > 1 / kFarScale)
      codes_.size[i] =
          std::max(codes_.size[i], std::min(y_.size[i] * global_ / scale.high, greatest));
  }

  const Case& case_;
  const Quantize& q_ = case_.params.quantize;
  const double global_ = number_or(case_, "global_scale", 1);
  Expected& expected_;
  const Reference y_;
  const int64_t rows_ = element_count(std::span(y_.shape).first(y_.shape.size() - 1));
  const ScaleGrid grid_{q_, rows_, y_.shape.back()};
  bool narrow_;  ///< y may be rounded to the case's dtype first.
  bool usable_ = true;
  const Tensor* kernel_scales_ = nullptr;
  Reference codes_;
  Reference scales_;
};

}  // namespace

void quantize_output(const Case& c, const Precision& precision, const Tensors* kernel_outputs,
                     Expected& expected) {
  QuantizeOracle(c, precision, kernel_outputs, expected).run();
}

void read_codes(const Case& c, const Tensors& kernel_outputs, int64_t row, std::vector<double>& y,
                std::vector<double>& e_y) {
  const Quantize& q = c.params.quantize;
  const Tensor& codes = kernel_outputs.at("out");
  const int64_t width = codes.shape.back();
  const ScaleGrid grid(q, std::ssize(codes.values) / width, width);
  const auto scales = kernel_outputs.find("out_scale");
  const DType dtype = code_dtype(q);
  y.assign(width, 0);
  e_y.assign(width, INFINITY);
  for (int64_t k = 0; k < grid.per_row; ++k) {
    const double scale = q.block == Quantize::kGiven      ? number_or(c, "given_scale", 1)
                         : scales != kernel_outputs.end() ? scales->second.values[grid.at(row, k)]
                                                          : 0;
    const double step = scale / number_or(c, "global_scale", 1);
    if (!(scale > 1 / kFarScale && step > 1 / kFarScale && step < kFarScale)) continue;
    for (int64_t j = k * grid.block; j < (k + 1) * grid.block; ++j) {
      const double code = codes.values[row * width + j];
      y[j] = code * step;
      if (std::abs(code) < largest(dtype))
        e_y[j] = (ulp(dtype, code) / 2 + 2 * kDivision * std::abs(code)) * step;
    }
  }
}

}  // namespace kernfuzz
