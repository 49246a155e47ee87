// Picks the queries to compute, and for each group of them the plain or the tuned oracle.
#include "oracles/attention/tuned.hpp"

#include "oracles/attention/oracle.hpp"
#include "oracles/attention/sample.hpp"
#include "oracles/attention/scales.hpp"

namespace kernfuzz {
namespace {

// A product multiplies masked keys by zero, so it cannot take a NaN or an infinity in one. In FP32
// it would lose the magnitude of a subnormal.
std::optional<BoundType> narrowest_type(const Case& c) {
  BoundType type = BoundType::fp32;
  for (const auto& [name, tensor] : c.tensors) {
    if (name == "bias" || name == "sinks") {
      if (!all_below_infinity(tensor)) return std::nullopt;
    } else if (tensor.dtype != DType::boolean && !all_normal(tensor)) {
      if (!all_finite(tensor)) return std::nullopt;
      type = BoundType::fp64;
    }
  }
  return type;
}

// Keys are copied into padded matrices, which a few queries do not pay for, and which for very
// narrow heads are many times the size of the case.
bool suits_blocks(const AttentionShape& shape, const HeadGroup& group) {
  const int64_t keys = group.sequence.keys;
  const bool is_bloated = std::min(shape.head_dim, shape.value_dim) < 8 && keys > (1 << 17);
  return group.queries.size() > 1 && keys > 1 && shape.head_dim > 0 && !is_bloated;
}

/// With no `type`, every query is computed plainly. Empty if a bound does not fit the type.
std::optional<Expected> attend(const Case& c, const Precision& precision,
                               const OracleRequest& request, std::optional<BoundType> type) {
  AttentionFrame frame(c, precision, is_quantized(c) ? nullptr : request.kernel_out);
  if (has_dropout(c)) frame.dropout.emplace(c, frame.mask, request, frame.expected);
  if (is_rotated(c)) frame.rotation.emplace(c, frame.mask, precision, frame.expected);
  std::optional<CodeScales> scales;
  if (has_codes(c)) scales.emplace(frame, precision);
  Sample sample(frame, request);
  const bool needs_plain = frame.narrow.any() || frame.dropout || frame.rotation;
  const BlockAttention in_blocks =
      type && !needs_plain ? attention_in_blocks(frame, *type) : nullptr;
  const auto compute = [&](HeadGroup& group) {
    if (!in_blocks || !suits_blocks(frame.shape, group)) {
      attend_plainly(frame, group);
      return true;
    }
    frame.expected.tuned = true;
    return in_blocks(group);
  };
  HeadGroup group;
  for (const Sequence& sequence : frame.mask.sequences()) {
    for (int64_t kv_head = 0; kv_head < frame.shape.kv_heads; ++kv_head) {
      frame.open(group, sequence, kv_head);
      if (scales) scales->open(group);
      sample.choose_queries(group);
      if (!(scales ? scales->compute(group, compute) : compute(group))) return std::nullopt;
      frame.close(group);
    }
  }
  sample.mark_skipped_gradients();
  if (frame.dropout) drop_sum_rules(frame.expected);
  return frame.finish();
}

}  // namespace

Expected attention_oracle(const Case& c, const Precision& precision, const OracleRequest& request) {
  std::optional<Expected> expected = attend(
      c, precision, request, request.method == Method::plain ? std::nullopt : narrowest_type(c));
  if (!expected) expected = attend(c, precision, request, BoundType::fp64);
  if (is_quantized(c)) quantize_output(c, precision, request.kernel_outputs, *expected);
  return std::move(*expected);
}

}  // namespace kernfuzz
