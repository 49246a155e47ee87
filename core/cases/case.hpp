#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/cases/params.hpp"
#include "core/cases/tensor.hpp"

namespace kernfuzz {

/// How a kernel is handed boolean masks. In a case itself, true always means allowed.
enum class MaskEncoding : uint8_t { allowed, blocked, additive };
inline constexpr std::array<std::string_view, 3> kMaskEncodingNames{"allowed", "blocked",
                                                                    "additive"};

inline std::string_view name_of(MaskEncoding encoding) {
  return kMaskEncodingNames[static_cast<size_t>(encoding)];
}

using Names = std::vector<std::string>;

/// How the kernel is called. None of this changes the right answer.
struct Call {
  std::optional<Names> gradients;  ///< Inputs to differentiate; absent: all that the target can.
  bool inference = false;          ///< The framework's inference mode; implies no gradients.
  std::optional<MaskEncoding> mask_encoding;   ///< Absent: the first that the target declares.
  std::map<std::string, std::string> options;  ///< The target's own.

  bool operator==(const Call&) const = default;
};

struct Op;

/// A case is one call of one op, by value: all that is needed to make the call again, on any
/// kernel. For example: softmax, in BF16, of these 2x3 numbers, with this mask.
struct Case {
  const Op* op = nullptr;
  DType dtype = DType::fp32;
  Params params;
  Tensors tensors;
  Call call;
  std::string note;
  /// It is malformed on purpose, so its shapes and parameters need not agree.
  bool expect_error = false;

  bool has(std::string_view name) const { return tensors.contains(name); }
  /// Null if absent.
  const Tensor* find(std::string_view name) const {
    const auto found = tensors.find(name);
    return found == tensors.end() ? nullptr : &found->second;
  }
  const Tensor& at(const std::string& name) const { return tensors.at(name); }
  Tensor& at(const std::string& name) { return tensors.at(name); }

  bool forward_only() const {
    return call.inference || (call.gradients && call.gradients->empty());
  }

  bool operator==(const Case&) const = default;
};

/// Whether a range holds a value.
template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  for (const auto& item : range) {  // NOLINT(readability-use-anyofallof): mixes string types
    if (item == value) return true;
  }
  return false;
}

}  // namespace kernfuzz
