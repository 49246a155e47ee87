// The checks: each way in which a kernel can be found wrong.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace kernfuzz {

/// In the order of `kChecks`.
enum class Check : uint8_t {
  crash,
  timeout,
  race,
  unwritten,
  non_finite,
  mismatch,
  weights_sum_to_one,
  input_modified,
  repeatable,
  buffer_independence,
  no_influence,
  nan_propagates,
  batch_invariant,
  layout_independence,
  history_independence,
  out_of_bounds,
  unbiased,
  validates,
  refused,
};

using Checks = std::vector<Check>;

/// What shows that a check has failed.
enum class Evidence : uint8_t {
  lost_call,  ///< The call gave no results, and its worker may have to be replaced.
  watch,      ///< Something that watched the call, such as the emulator.
  oracle,     ///< The call's results, beside the oracle's.
  rerun,      ///< A further call, made from the case.
};

struct CheckInfo {
  std::string_view id;        ///< As in files and reports.
  std::string_view headline;  ///< "{}" stands for "output" or "gradient".
  int severity;               ///< Reports show the greatest first.
  Evidence evidence;
};

inline constexpr std::array<CheckInfo, 19> kChecks{{
    {"crash", "crash", 6, Evidence::lost_call},
    {"timeout", "hang", 4, Evidence::lost_call},
    {"race", "race", 3, Evidence::watch},
    {"unwritten", "unwritten {}", 2, Evidence::oracle},
    {"non_finite", "non-finite {}", 1, Evidence::oracle},
    {"mismatch", "wrong {}", 0, Evidence::oracle},
    {"weights_sum_to_one", "softmax weights do not sum to one", 0, Evidence::oracle},
    {"input_modified", "modified input", 0, Evidence::watch},
    {"repeatable", "{} is not repeatable", 0, Evidence::rerun},
    {"buffer_independence", "{} depends on what a buffer held", 0, Evidence::rerun},
    {"no_influence", "masked or foreign values reach the {}", 0, Evidence::rerun},
    {"nan_propagates", "swallowed NaN", 0, Evidence::rerun},
    {"batch_invariant", "{} depends on the batch", 0, Evidence::rerun},
    {"layout_independence", "{} depends on the layout", 0, Evidence::rerun},
    {"history_independence", "{} depends on the previous call", 0, Evidence::rerun},
    {"out_of_bounds", "out-of-bounds access", 5, Evidence::lost_call},
    {"unbiased", "biased {}", 0, Evidence::rerun},
    {"validates", "malformed call not rejected", 0, Evidence::rerun},
    {"refused", "refused", 0, Evidence::watch},
}};

constexpr const CheckInfo& info_of(Check check) { return kChecks[static_cast<size_t>(check)]; }
constexpr std::string_view name_of(Check check) { return info_of(check).id; }
constexpr bool kills_worker(Check check) { return info_of(check).evidence == Evidence::lost_call; }
constexpr bool is_of_values(Check check) { return info_of(check).evidence == Evidence::oracle; }

constexpr std::optional<Check> check_named(std::string_view id) {
  for (size_t i = 0; i < kChecks.size(); ++i) {
    if (kChecks[i].id == id) return static_cast<Check>(i);
  }
  return std::nullopt;
}

static_assert(check_named("refused") == Check::refused);

}  // namespace kernfuzz
