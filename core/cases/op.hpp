// The record of an op: its schema, which is data, and its hooks. Each folder of ops/ fills in one
// or more, and no other code knows an op by name. docs/architecture.md has the steps to add one.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>
#include "core/cases/axes.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

using Words = std::vector<std::string_view>;

/// Which dtype a tensor has.
struct DTypeRule {
  enum class Kind : uint8_t {
    of_case,
    case_or_fp32,  ///< Any float. It is generated in FP32 for a target that takes `mixed_dtypes`.
    any_float,     ///< It is generated in the case's dtype.
    usually,       ///< Any float. It is generated in `dtype`, which does not count as mixed.
    always,        ///< `dtype`.
    of_input,      ///< That of `input`.
    /// The case's, or one that the target lists under the key `input` of its declaration, such as
    /// "kv_dtypes". It does not count as mixed.
    declared,
  };

  Kind kind = Kind::of_case;
  DType dtype = DType::fp32;
  std::string_view input;

  /// Whether it is the same whatever the case's dtype.
  bool is_own() const { return kind == Kind::usually || kind == Kind::always; }
};

inline constexpr DTypeRule kCaseDType{};
inline constexpr DTypeRule kCaseOrFp32{DTypeRule::Kind::case_or_fp32};
inline constexpr DTypeRule kAnyFloat{DTypeRule::Kind::any_float};
constexpr DTypeRule usually(DType dtype) { return {DTypeRule::Kind::usually, dtype}; }
constexpr DTypeRule always(DType dtype) { return {DTypeRule::Kind::always, dtype}; }
constexpr DTypeRule dtype_of_input(std::string_view input) {
  return {DTypeRule::Kind::of_input, DType::fp32, input};
}
constexpr DTypeRule declared_under(std::string_view key) {
  return {DTypeRule::Kind::declared, DType::fp32, key};
}

enum class Role : uint8_t {
  data,       ///< In every case, and has a gradient.
  parameter,  ///< Optional; every backward pass gives its gradient.
  modifier,   ///< Optional; few kernels give its gradient, so a target names it.
  constant,   ///< Optional, with no gradient.
  mask,       ///< Optional and boolean.
};

/// What the values of an input stand for.
enum class Content : uint8_t {
  numbers,
  slopes,         ///< Small positive numbers, which plain random ones cannot stand in for.
  extra_logits,   ///< One of -inf is as good as none.
  logits,         ///< One of -inf masks its entry.
  additive_mask,  ///< So does a very negative one.
};

struct Input {
  std::string_view name;
  Role role = Role::data;
  DTypeRule dtype;
  /// The axis of each dimension. If the op has shape hooks: the axes that span the tensor.
  Words dims;
  /// For people: "a weight". Having an optional input is a feature, of the input's name.
  std::string_view phrase;
  Words aliases;  ///< What people call it in the files that they save.
  Content content = Content::numbers;
  /// Its gradient takes fewer steps than the others, so an error there is nearer the cause.
  bool gradient_first = false;

  bool is_differentiable() const { return role != Role::constant && role != Role::mask; }
  /// Whether some of its numbers may stand for a mask.
  bool may_mask() const { return content == Content::logits || content == Content::additive_mask; }
  bool takes_minus_infinity() const { return may_mask() || content == Content::extra_logits; }
};

/// When a target writes an output. It lists those that it does under "outputs".
enum class Presence : uint8_t { always, by_default, if_declared };

struct Output {
  std::string_view name;
  DTypeRule dtype;
  Words dims;  ///< As for an input.
  /// If it is differentiable: the tensor of a case that holds its upstream gradient.
  std::string_view gradient;
  Presence presence = Presence::always;
  std::string_view needs;  ///< An optional input, without which a case has no such output.
  bool is_lse = false;     ///< It is a log-sum-exp, for which libraries have several conventions.
  Shape (*shape)(const Case&) = nullptr;  ///< In place of `dims`.
  bool (*exists)(const Case&) = nullptr;  ///< If only some values of the parameters give it.
  /// If the parameters may have it stored in another dtype. Its upstream gradient keeps `dtype`.
  DType (*stored_dtype)(const Case&) = nullptr;
};

class Recipe;

/// From this row come a parameter's place in case files and calls, its condition, its mutation, its
/// shrinking, and the cause `ignores_NAME`.
struct Parameter {
  /// A kernel is given the last two as int32 tensors.
  using Field = std::variant<float Params::*, std::optional<float> Params::*, bool Params::*,
                             int64_t Params::*, Causal Params::*, Window Params::*,
                             Quantize Params::*, Indices Params::*, std::vector<Indices> Params::*>;

  std::string_view name;
  Field field;  ///< Its type, and its usual value.
  /// If not empty, an unusual value is a condition of the parameter's name. For people: "a
  /// softcap".
  std::string_view phrase;
  /// If not empty, the field is an integer that picks one of these words. Files and kernels get the
  /// word.
  Words choices;
  bool is_feature = true;  ///< That condition is met only by a target that takes it.
  Words aliases;
  std::string_view needs;        ///< An optional input, without which it keeps its usual value.
  bool shapes_the_case = false;  ///< It cannot change by itself, as a count of groups cannot.
  bool is_always_saved = false;  ///< In a case file, even at its usual value.

  /// Mutation gives a number one of these values. A flag or a choice needs no list.
  std::vector<double> interesting;
  void (*draw)(Recipe&, Case&) = nullptr;  ///< In place of that, for values that suit the case.
  double weight = 1;                       ///< How often it is mutated, beside the others.

  /// The number that a kernel is given, if that depends on the case.
  double (*resolve)(const Case&) = nullptr;
};

/// One of the sizes that a declaration and `--size` can name.
struct AxisInfo {
  std::string_view name;
  std::string_view noun;  ///< What it counts, for people: "token".
  /// The greatest size in real models; 0 for a length, which may be anything.
  int64_t usual_most = 0;
  int64_t typical = 0;          ///< The size to time a kernel at, unless the op has `Workloads`.
  bool is_tiled = false;        ///< Kernels step through it in vectors or tiles.
  bool is_independent = false;  ///< Its entries have no influence on each other's results.
  bool is_ragged = false;       ///< It lays out sequences of several lengths, and adds no work.

  /// An axis that has the same size as this one, unless the case has the feature `unequal`.
  std::string_view twin;
  std::string_view unequal;
  bool follows_twin = false;  ///< It is hardly ever unequal, and is no loop of its own.

  /// `--shape` takes this name for the product of the two axes that have it.
  std::string_view factor_of;
  Words needs;                  ///< Features, without one of which no case has this axis.
  std::string_view more_needs;  ///< The feature that any size above 1 is.
};

// Each is declared in the layer that calls it.
struct Expected;
struct Precision;
struct OracleRequest;
struct Generator;
struct Relations;
struct Causes;
struct Importer;
struct Workloads;
struct Presenter;
struct Binding;

/// An op is a function that kernels compute, such as softmax.
struct Op {
  std::string_view name;
  std::vector<Input> inputs;    ///< The first is data, and its shape sums up a case.
  std::vector<Output> outputs;  ///< The first is `out`, with the upstream gradient `grad_out`.
  std::vector<Parameter> parameters;
  std::vector<AxisInfo> axes;
  Words choices;  ///< The keys of "precision" and "conventions" that bear on it.

  /// These two are for shapes that `dims` cannot tell. The first throws InputError. It reads no
  /// values, so it can run before they are allocated.
  void (*check_shapes)(const Case&) = nullptr;
  std::vector<Axis> (*axes_of)(const Case&) = nullptr;

  Expected (*oracle)(const Case&, const Precision&, const OracleRequest&) = nullptr;
  // Any of these may be null, as may each hook within them.
  const Generator* generator = nullptr;
  const Relations* relations = nullptr;
  const Causes* causes = nullptr;
  const Importer* importer = nullptr;
  const Workloads* workloads = nullptr;
  const Presenter* presenter = nullptr;
  const Binding* binding = nullptr;
};

/// The build makes this from the folders of ops/.
std::span<const Op> all_ops();

inline std::string_view name_of(const Op* op) { return op->name; }

/// The op's hooks of one kind; with every hook null, if it has none.
template <typename Hooks>
const Hooks& hooks_or_none(const Hooks* hooks) {
  static const Hooks none{};
  return hooks != nullptr ? *hooks : none;
}

}  // namespace kernfuzz
