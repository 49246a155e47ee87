#include "properties/check/unwritten_codes.hpp"
#include <algorithm>
#include "core/runner/channel.hpp"

namespace kernfuzz {
namespace {

/// Whether the whole byte of element `i` does. The two poisons differ in each byte, but not in each
/// half of one.
bool holds_poison(const Tensor& codes, size_t i, uint32_t poison) {
  const auto bits = static_cast<size_t>(format_of(codes.dtype).bits);
  const auto holds = [&](size_t j) {
    const float value = decode(codes.dtype, (poison >> (j * bits % 16)) & ((1U << bits) - 1));
    return codes.values[j] == value || (std::isnan(value) && std::isnan(codes.values[j]));
  };
  return holds(i) && (bits == 8 || holds(i ^ 1U));
}

}  // namespace

std::optional<Reply> with_unwritten_codes_marked(const Subject& subject, const Case& called,
                                                 const Reply& reply, const Verdict& verdict) {
  const auto is_codes = [](const Tensor& tensor) { return tensor.dtype > DType::int32; };
  const auto is_of_codes = [&](const Failure& failure) {
    const auto output = reply.results.outputs.find(failure.symptom.output);
    return output != reply.results.outputs.end() && is_codes(output->second);
  };
  if (std::ranges::none_of(verdict.failures, is_of_codes)) return std::nullopt;
  const Reply other = subject.call(called, {.finite_poison = true});
  if (!other.has_results()) return std::nullopt;
  std::optional<Reply> marked;
  for (const auto& [name, codes] : reply.results.outputs) {
    for (size_t i = 0; is_codes(codes) && i < codes.values.size(); ++i) {
      if (!holds_poison(codes, i, kOutputPoison) ||
          !holds_poison(other.results.outputs.at(name), i, kFinitePoison))
        continue;
      if (!marked) marked = reply;
      marked->results.outputs.at(name).values[i] = std::bit_cast<float>(kUnwrittenBits);
    }
  }
  return marked;
}

}  // namespace kernfuzz
