#include "oracles/attention/scales.hpp"

namespace kernfuzz {
namespace {

/// Within this factor of 1, a product of scales and codes stays far inside FP32.
constexpr double kMostOrdinaryScale = 0x1p30;
/// Kernels multiply P by this or more before they round it to FP8, or small weights would vanish.
constexpr double kFp8WeightLift = 128;

double sum_of_magnitudes(const Tensor& tensor, int64_t row) {
  double sum = 0;
  for (const float value : std::span(row_of(tensor, row), tensor.shape.back()))
    sum += std::isfinite(value) ? std::abs(value) : 0;
  return sum;
}

void check_scale(AttentionFrame& f, const Tensor& codes, const Tensor* scales, bool is_narrowed) {
  const auto [least, most] =
      scales != nullptr ? std::ranges::minmax(scales->values) : std::ranges::minmax({1.0F, 1.0F});
  extreme_if(f.expected, !(least >= 1 / kMostOrdinaryScale && most <= kMostOrdinaryScale),
             "a scale is not between 2^-30 and 2^30");
  extreme_if(f.expected, is_narrowed && peak(codes) * most > largest(f.c.dtype),
             "a code times its scale does not fit the case's dtype");
}

}  // namespace

bool has_codes(const Case& c) {
  return c.at("q").dtype != c.dtype || c.at("k").dtype != c.dtype || c.has("q_scale") ||
         c.has("k_scale") || c.has("v_scale");
}

const Tensor* scale_tensor(const Case& c, std::string_view operand) {
  if (operand == "q") return c.find("q_scale");
  return c.find(operand == "k" || c.params.shared_kv ? "k_scale" : "v_scale");
}

double head_scale(const Case& c, std::string_view operand, int64_t head) {
  const Tensor* scales = scale_tensor(c, operand);
  return scales == nullptr ? 1 : scales->values[scales->values.size() > 1 ? head : 0];
}

CodeScales::CodeScales(AttentionFrame& frame, const Precision& precision)
    : f_(frame), plain_scale_(frame.scale) {
  const Case& c = f_.c;
  // A scale costs a rounding where it is applied, and one where it joins another factor.
  const auto error_of = [&](std::string_view operand, const Tensor& codes, double& floor) {
    const Tensor* scales = scale_tensor(c, operand);
    const bool is_narrowed = precision.narrow_dequantized && codes.dtype != c.dtype;
    check_scale(f_, codes, scales, is_narrowed);
    if (is_narrowed) floor = underflow(c.dtype);
    return (scales != nullptr ? 2 * kUnit : 0) + (is_narrowed ? unit_roundoff(c.dtype) : 0);
  };
  f_.e_product += error_of("q", f_.q, q_floor_) + error_of("k", f_.k, k_floor_);
  e_value_ = error_of("v", f_.v, v_floor_);
  // The frame allows for this in the codes of K, which is too little if its scale is above 1.
  if (f_.scaled_q == DType::fp16 && c.has("k_scale") && plain_scale_ != 0)
    q_floor_ += underflow(DType::fp16) / std::abs(plain_scale_);

  // Tensor cores take two operands of one dtype, so Q and P may be rounded to that of K and V.
  const DType cache = f_.k.dtype;
  const bool all_fp8 = is_fp8(cache) && is_fp8(f_.q.dtype);
  if (!precision.narrow_products || cache == c.dtype || !(is_float(cache) || all_fp8)) return;
  f_.unit = std::max(f_.unit, unit_roundoff(cache));
  f_.floor = std::max(f_.floor, underflow(cache) / (all_fp8 ? kFp8WeightLift : 1));
  if (all_fp8 || f_.q.dtype == cache) return;
  f_.e_product += unit_roundoff(cache);
  // Q may be rounded before it is scaled, or after.
  q_floor_ += underflow(cache) / (plain_scale_ != 0 ? std::min(std::abs(plain_scale_), 1.0) : 1);
  extreme_if(f_.expected, peak(f_.q) * std::max(std::abs(plain_scale_), 1.0) > largest(cache),
             "Q does not fit the dtype of K");
}

double CodeScales::score_scale(int64_t head, int64_t kv_head) const {
  return plain_scale_ * head_scale(f_.c, "q", head) * head_scale(f_.c, "k", kv_head);
}

void CodeScales::open(const HeadGroup& group) {
  const int64_t heads = f_.shape.heads / f_.shape.kv_heads;
  f_.scale = 0;
  for (int64_t head = group.kv_head * heads; head < (group.kv_head + 1) * heads; ++head) {
    const double own = score_scale(head, group.kv_head);
    if (std::abs(own) > std::abs(f_.scale)) f_.scale = own;
  }
}

bool CodeScales::compute(HeadGroup& group, const std::function<bool(HeadGroup&)>& attend) {
  const std::vector<Query> all = std::move(group.queries);
  for (auto first = all.begin(); first != all.end();) {
    f_.scale = score_scale(first->head, group.kv_head);
    const auto last = std::find_if(first + 1, all.end(), [&](const Query& query) {
      return score_scale(query.head, group.kv_head) != f_.scale;
    });
    group.queries.assign(first, last);
    if (!attend(group)) return false;
    first = last;
  }
  // A row outside the sample has a range too, so every row is scaled.
  const double longest = q_floor_ > 0 ? longest_key(group) : 0;
  const int64_t heads = f_.shape.heads / f_.shape.kv_heads;
  for (int64_t head = group.kv_head * heads; head < (group.kv_head + 1) * heads; ++head) {
    for (int64_t i = 0; i < group.sequence.queries; ++i)
      scale_row({group.sequence, head, i}, longest);
  }
  return true;
}

double CodeScales::longest_key(const HeadGroup& group) const {
  double longest = 0;
  for (int64_t key = 0; key < group.sequence.keys; ++key) {
    const int64_t row = f_.mask.key_row(group.sequence, group.kv_head, key);
    longest = std::max(longest, sum_of_magnitudes(f_.k, row));
  }
  return longest * head_scale(f_.c, "k", group.kv_head);
}

// If underflow moves each score by at most `drift`, the LSE moves by at most that, and each weight
// by a factor of at most exp(2 drift).
void CodeScales::scale_row(const Query& query, double longest_key) {
  if (f_.mask.first_key(query) < 0) return;
  const int64_t row = f_.mask.query_row(query);
  const double q_length = sum_of_magnitudes(f_.q, row) * head_scale(f_.c, "q", query.head);
  const double drift = std::abs(plain_scale_) * (k_floor_ * q_length + q_floor_ * longest_key);
  f_.lse.bound[f_.mask.lse_index(query)] += drift;
  const double e_term = std::min(std::expm1(2 * drift), kUnbounded) + e_value_;
  const double scale = head_scale(f_.c, "v", f_.mask.kv_head(query));
  Reference& out = f_.out;
  for (int64_t i = row * f_.shape.value_dim; i < (row + 1) * f_.shape.value_dim; ++i) {
    out.value[i] *= scale;
    out.size[i] *= scale;
    out.bound[i] = out.bound[i] * scale * (1 + e_term) + e_term * out.size[i] + v_floor_;
    const double reach = scale * std::max(std::abs(out.low[i]), std::abs(out.high[i]));
    // The frame's own allowance for rounding the result near zero has been scaled with the rest.
    const double slack = kMargin * (e_value_ * reach + v_floor_ + underflow(f_.c.dtype));
    out.low[i] = out.low[i] * scale - slack;
    out.high[i] = out.high[i] * scale + slack;
  }
}

}  // namespace kernfuzz
