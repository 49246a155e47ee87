#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/cases/tensor.hpp"

namespace kernfuzz {

enum class Op : uint8_t { attention, softmax, layer_norm, rms_norm, group_norm };
inline constexpr std::array<std::string_view, 5> kOpNames{"attention", "softmax", "layer_norm",
                                                          "rms_norm", "group_norm"};

enum class Causal : uint8_t { none, top_left, bottom_right };
inline constexpr std::array<std::string_view, 3> kCausalNames{"none", "top_left", "bottom_right"};

/// How a kernel is handed `mask` and `key_mask`. In a case itself, true always means allowed.
enum class MaskEncoding : uint8_t { allowed, blocked, additive };
inline constexpr std::array<std::string_view, 3> kMaskEncodingNames{"allowed", "blocked",
                                                                    "additive"};

inline std::string_view name_of(Op op) { return kOpNames[static_cast<size_t>(op)]; }
inline std::string_view name_of(Causal causal) { return kCausalNames[static_cast<size_t>(causal)]; }
inline std::string_view name_of(MaskEncoding encoding) {
  return kMaskEncodingNames[static_cast<size_t>(encoding)];
}

/// Keys that a query sees on each side of its own position, inclusive; -1 is unbounded.
struct Window {
  int64_t left = -1;
  int64_t right = -1;

  bool operator==(const Window&) const = default;
};

inline constexpr float kDefaultEps = 1e-5F;

/// The parameters of every op. One that an op does not have keeps its default.
struct Params {
  std::optional<float> scale;  ///< 1/sqrt(D) if absent.
  Causal causal = Causal::none;
  Window window;
  float softcap = 0;  ///< 0 is off.
  std::vector<int64_t> cu_seqlens_q;
  std::vector<int64_t> cu_seqlens_k;
  std::vector<int64_t> seqused_k;
  std::vector<std::vector<int64_t>> page_table;  ///< The pages of each batch entry, in order.

  int64_t axis = -1;
  bool log = false;

  float eps = kDefaultEps;
  float weight_offset = 0;
  int64_t groups = 1;

  bool operator==(const Params&) const = default;
};

using Names = std::vector<std::string>;

/// How the kernel is called. None of this changes the right answer.
struct Call {
  std::optional<Names> gradients;  ///< Inputs to differentiate; absent: all that the target can.
  bool inference = false;          ///< The framework's inference mode; implies no gradients.
  std::optional<MaskEncoding> mask_encoding;   ///< Absent: the first that the target declares.
  std::map<std::string, std::string> options;  ///< The target's own.

  bool operator==(const Call&) const = default;
};

/// One call of one op, by value.
struct Case {
  Op op = Op::attention;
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

  bool packed() const { return !params.cu_seqlens_q.empty(); }
  bool paged() const { return !params.page_table.empty(); }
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
