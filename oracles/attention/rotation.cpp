#include "oracles/attention/rotation.hpp"

namespace kernfuzz {

Rotation::Rotation(const Case& c, const AttentionMask& mask, const Precision& precision,
                   Expected& expected)
    : case_(c),
      mask_(mask),
      expected_(expected),
      products_(precision.narrow_products ? c.dtype : DType::fp32) {
  if (cos_ == nullptr) return;
  gain_ = std::max(std::hypot(peak(*cos_), peak(*sin_)), 1.0);
  extreme_if(expected_, !all_finite(*cos_) || !all_finite(*sin_), "cos or sin is not finite");
}

Rotation::Turn Rotation::turn(int64_t position, int64_t pair) const {
  if (cos_ != nullptr) {
    const int64_t i = std::abs(position) * pairs_ + pair;
    return {cos_->values[i], position < 0 ? -sin_->values[i] : sin_->values[i], 0};
  }
  const Params& p = case_.params;
  const double octaves =
      std::log2(double{p.rope_theta}) * static_cast<double>(pair) / static_cast<double>(pairs_);
  const double angle = static_cast<double>(position) / p.rope_scale * std::exp2(-octaves);
  // A GPU takes the power as exp2 of a product with log2, each good to two ulps, so the error of
  // the frequency grows with its exponent. Its sine is good to about 2^-21 near zero.
  const double e_angle = std::abs(angle) * (6 * std::abs(octaves) + 10) * kUnit;
  return {std::cos(angle), std::sin(angle), e_angle + 16 * kUnit};
}

void Rotation::rotate(const float* row, int64_t position, RotatedRow& result) {
  result.value.assign(row, row + width_);
  result.error.assign(width_, 0);
  const bool interleaved = case_.params.rotary_style != 0;
  for (int64_t pair = 0; pair < pairs_; ++pair) {
    const Turn t = turn(position, pair);
    const int64_t first = interleaved ? 2 * pair : pair;
    const int64_t second = interleaved ? first + 1 : first + pairs_;
    const auto set = [&](int64_t d, double own, double other) {
      const double value = result.value[d] = own * t.cos + other * t.sin;
      const double error =
          2 * unit_roundoff(products_) * (std::abs(own * t.cos) + std::abs(other * t.sin)) +
          (t.error + underflow(products_)) * (std::abs(own) + std::abs(other)) +
          2 * underflow(products_);
      // Tensor cores need the result in the dtype.
      result.error[d] =
          error + unit_roundoff(case_.dtype) * (std::abs(value) + error) + underflow(case_.dtype);
    };
    set(first, row[first], -row[second]);
    set(second, row[second], row[first]);
  }
  result.reach.resize(width_);
  // The scale may be applied first.
  const double limit = largest(case_.dtype) / std::max(std::abs(scale_of(case_)), 1.0F);
  for (int64_t d = 0; d < width_; ++d) {
    const double reach = std::abs(result.value[d]) + result.error[d];
    result.reach[d] = saturate(DType::fp32, reach);
    extreme_if(expected_, std::max(reach, std::abs(row[d]) * gain_) > limit,
               "Q or K may not fit its dtype once it is rotated");
  }
}

const RotatedRow& Rotation::query(const Query& query) {
  rotate(&case_.at("q").values[mask_.query_row(query) * width_], mask_.diagonal(query), query_);
  return query_;
}

const RotatedRow& Rotation::key(const Query& query, int64_t key) {
  if (const std::pair own(query.sequence.index, mask_.kv_head(query)); own != keys_of_) {
    keys_of_ = own;
    keys_.assign(query.sequence.keys, {});
  }
  if (keys_[key].value.empty()) {
    const int64_t row = mask_.key_row(query.sequence, keys_of_.second, key);
    rotate(&case_.at("k").values[row * width_], key, keys_[key]);
  }
  return keys_[key];
}

}  // namespace kernfuzz
