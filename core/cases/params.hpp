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

enum class QuantFormat : uint8_t { none, fp8_e4m3, fp8_e5m2, int8, nvfp4, mxfp4, mxfp8 };
/// How a computed scale, amax / the greatest code, becomes one that can be stored.
enum class ScaleRounding : uint8_t {
  nearest,
  up,    ///< To a power of two, so that no code saturates.
  down,  ///< To a power of two by the exponents alone, as in the OCP's MX formats.
};

/// An output as codes and scales. core/cases/quantize.hpp reads and writes it.
struct Quantize {
  static constexpr int64_t kGiven = 0;  ///< As `block`: one scale for all, which is an input.
  static constexpr int64_t kRow = -1;

  QuantFormat format = QuantFormat::none;
  int64_t block = kGiven;  ///< The elements of a row that share a scale.
  bool swizzled = false;   ///< The scales are in tiles of 128 x 4.
  ScaleRounding rounding = ScaleRounding::nearest;
  float least_scale = 0;

  bool operator==(const Quantize&) const = default;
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
  std::vector<int64_t> leftpad_k;                ///< Unused keys before each sequence's first.
  bool shared_kv = false;
  bool huge_pool = false;  ///< The pages lie far apart, in a pool of over 4 GiB.
  int64_t diagonal = 0;    ///< A choice: where distances count from, with no causal mask.
  int64_t chunk = 0;       ///< 0 is off.
  int64_t block_rows = 0;  ///< With the next: the scores that one entry of a block mask covers.
  int64_t block_columns = 0;

  int64_t axis = -1;
  bool log = false;

  float eps = kDefaultEps;
  float weight_offset = 0;
  int64_t groups = 1;
  int64_t gate_activation = 0;  ///< A choice.
  bool gate_first = false;
  int64_t activation = 0;  ///< A choice.

  int64_t rotary_style = 0;  ///< A choice.
  float rope_theta = 0;      ///< 0 is off.
  float rope_scale = 1;
  float dropout_p = 0;
  int64_t dropout_seed = 0;
  Quantize quantize;

  bool operator==(const Params&) const = default;
};

}  // namespace kernfuzz
