#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace kernfuzz {

enum class Causal : uint8_t { none, top_left, bottom_right };

inline constexpr std::array<std::string_view, 3> kCausalNames{"none", "top_left", "bottom_right"};

inline std::string_view name_of(Causal causal) { return kCausalNames[static_cast<size_t>(causal)]; }

/// Keys that a query sees on each side of its own position, inclusive; -1 is unbounded.
struct Window {
  int64_t left = -1;
  int64_t right = -1;

  bool operator==(const Window&) const = default;
};

inline constexpr float kDefaultEps = 1e-5F;

/// Storage for the parameters of every op, each at its usual value. An op's `Parameter` rows say
/// which of them it has, and all else about them.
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

}  // namespace kernfuzz
