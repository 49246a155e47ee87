#pragma once

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include <optional>
#include "core/cases/op.hpp"
#include "core/cases/outputs.hpp"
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

/// Allows the sizes that both do, which may be none.
SizeRule intersection(const SizeRule& a, const SizeRule& b);
/// "keys from 64 up to 200"
std::string size_rule_text(const std::string& axis, const SizeRule& rule);

/// What becomes of a row with no key.
enum class EmptyRow : uint8_t { zero, undefined, refused };
/// What becomes of tokens past the last segment.
enum class SpareTokens : uint8_t { zero, untouched, refused };

struct Conventions {
  EmptyRow empty_row = EmptyRow::zero;
  double empty_lse = -INFINITY;
  bool lse_base_2 = false;
  SpareTokens spare_tokens = SpareTokens::zero;
  bool masked_nan_may_spread = false;
  float default_eps = kDefaultEps;  ///< Every case has it, if the kernel cannot be given one.
  std::vector<MaskEncoding> mask{MaskEncoding::allowed};  ///< The first is the usual one.
};

/// A declaration is what a target says about itself: the op that it computes, the cases that it
/// takes, and its conventions. docs/targets.md describes the JSON.
struct Declaration {
  const Op* op = nullptr;
  std::vector<DType> dtypes;
  Names takes;                  ///< Features; it holds those of `required` too.
  Names required;               ///< Features that every call has.
  std::vector<Names> excludes;  ///< Sets of conditions that no call has all of.
  Names gradients;              ///< Inputs that it can differentiate; empty with no backward pass.
  Names outputs;                ///< Those that it writes, besides the ones that every target does.
  /// From an output or a gradient to the tensor of the case whose memory it is written to.
  std::map<std::string, std::string, std::less<>> in_place;
  /// The dtypes that it takes for some inputs, by the key of their `DTypeRule`.
  std::map<std::string, std::vector<DType>, std::less<>> input_dtypes;
  std::optional<DType> out_dtype;  ///< If it writes `out` in another than the case's.
  std::vector<Quantize> quantize;  ///< The ways in which it can quantise `out`.
  Names devices;   ///< Where it runs, the best first; empty if it leaves that to the harness.
  Names promises;  ///< Properties that not every kernel has.
  std::map<std::string, SizeRule, std::less<>> sizes;  ///< By axis name.
  std::map<std::string, Names> options;                ///< The first value is the usual one.
  Precision precision;
  Conventions conventions;
  std::map<std::string, std::string> versions;  ///< Of the code under test.
  int64_t sample_above = kSampleAbove;          ///< The user's choice, and not the target's.

  bool can(std::string_view feature) const { return contains(takes, feature); }
  bool writes(const Output& output) const {
    return output.presence == Presence::always || contains(outputs, output.name);
  }
  /// Null unless it writes a log-sum-exp.
  const Output* lse() const;
  SizeRule size_rule(std::string_view axis) const;
};

/// Throws InputError. Unless it says otherwise, GPU code adds up a row in a warp's 32 lanes.
Declaration parse_declaration(std::string_view json, bool gpu_code = false);

/// A target that takes every feature and dtype of an op, and gives every output and gradient.
Declaration full_declaration(const Op* op);

/// What the target is to write for a case from `Domain::as_called`: the op's outputs, and then the
/// gradients in `call.gradients`. Each comes after those that it is computed from, so that the
/// first to be wrong is nearest the cause.
std::vector<OutputSpec> output_specs(const Case& called, const Declaration& declaration);

}  // namespace kernfuzz
