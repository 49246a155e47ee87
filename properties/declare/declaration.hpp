// What a target says about itself. docs/targets.md describes the JSON.
#pragma once

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "core/cases/case.hpp"
#include "oracles/oracle.hpp"

namespace kernfuzz {

struct SizeRule {
  int64_t min = 0;
  int64_t max = int64_t{1} << 40;
  int64_t multiple_of = 1;
  std::vector<int64_t> values;  ///< If not empty, the only sizes, in increasing order.

  bool allows(int64_t size) const;
  /// The greatest allowed size in [1, size]; failing that, the least above it.
  int64_t snap(int64_t size) const;
};

/// What becomes of a row with no key.
enum class EmptyRow : uint8_t { zero, undefined, refused };
/// What becomes of tokens past the last `cu_seqlens` entry.
enum class SpareTokens : uint8_t { zero, untouched, refused };

struct Conventions {
  EmptyRow empty_row = EmptyRow::zero;
  double empty_lse = -INFINITY;
  bool lse_base_2 = false;
  SpareTokens spare_tokens = SpareTokens::zero;
  bool masked_nan_may_spread = false;
  std::vector<MaskEncoding> mask{MaskEncoding::allowed};  ///< The first is the usual one.
};

struct Declaration {
  Op op = Op::attention;
  std::vector<DType> dtypes;
  Names takes;                  ///< Features; it holds those of `required` too.
  Names required;               ///< Features that every call has.
  std::vector<Names> excludes;  ///< Sets of conditions that no call has all of.
  Names gradients;              ///< Inputs that it can differentiate; empty with no backward pass.
  bool lse = false;
  Names devices;   ///< Where it runs, the best first; empty if it leaves that to the harness.
  Names promises;  ///< Properties that not every kernel has.
  std::map<std::string, SizeRule, std::less<>> sizes;  ///< By axis name.
  std::map<std::string, Names> options;                ///< The first value is the usual one.
  Precision precision;
  Conventions conventions;
  std::map<std::string, std::string> versions;  ///< Of the code under test.
  int64_t sample_above = kSampleAbove;          ///< The user's choice, and not the target's.

  bool can(std::string_view feature) const { return contains(takes, feature); }
  SizeRule size_rule(std::string_view axis) const;
};

/// Throws InputError. Unless it says otherwise, GPU code adds up a row in a warp's 32 lanes.
Declaration parse_declaration(std::string_view json, bool gpu_code = false);

/// A target that takes every feature, dtype and gradient of an op.
Declaration full_declaration(Op op);

}  // namespace kernfuzz
