#include "fuzz/minimize/attempts.hpp"

#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/findings/investigate.hpp"
#include "fuzz/minimize/importer.hpp"
#include "properties/check/examine.hpp"
#include "properties/generate/draw_inputs.hpp"

namespace kernfuzz {
namespace {

// About a tenth of a second: a case that costs more is first tried in parts.
constexpr int64_t kCostlyWhole = 3'000'000;
constexpr int64_t kMostSingles = 256;
// A failure may be flaky, so the user's own case is run this often before it is said to pass.
constexpr int64_t kOwnCaseRuns = 20;

/// The saved dtype if the target takes it; otherwise all that it takes.
std::vector<DType> dtypes_to_try(const Declaration& declaration, const SavedCall& call) {
  std::vector<DType> dtypes = declaration.dtypes;
  if (call.dtype && contains(dtypes, *call.dtype)) return {*call.dtype};
  for (const SavedMask& mask : call.masks) {
    if (mask.values != MaskValues::boolean && mask.array.typed)
      std::ranges::stable_partition(
          dtypes, [&](DType dtype) { return dtype == dtype_of(mask.array.element); });
  }
  return dtypes;
}

void draw_settings(const Domain& domain, const SavedCall& call, Recipe& recipe, Attempt& attempt) {
  const Declaration& d = domain.declaration();
  Case& c = attempt.c;
  for (const auto& [option, values] : d.options) {
    const std::string value = recipe.one_of(values);
    if (value != values.front()) c.call.options[option] = value;
  }
  if (const auto vary = hooks_or_none(c.op->importer).vary) vary(domain, call, recipe, attempt);
  if (recipe.chance(0.15)) {
    drop_backward(c);
    c.call.inference = recipe.use("inference", 0.5);
  }
}

/// For an op with no hook: each tensor as it was saved.
Case whole_case(const Domain& domain, const SavedCall& call, const CallPart& /*part*/,
                const Guess& guess, Recipe& recipe) {
  Case c{call.op, guess.dtype, call.params};
  for (const std::string_view name : tensor_names(call.op)) {
    const auto saved = call.tensors.find(name);
    if (saved != call.tensors.end())
      c.tensors[saved->first] =
          load_tensor(saved->second, dtype_for(domain.declaration(), c, name, saved->second));
  }
  if (!c.has("grad_out"))
    c.tensors["grad_out"] = draw_tensor(recipe, c.dtype, out_shape(c), {-8, 3}, guess.hard);
  drop_strides_unless_taken(domain.declaration(), c);
  return c;
}

Case case_of_part(const Domain& domain, const SavedCall& call, const CallPart& part,
                  const Guess& guess, Recipe& recipe) {
  const Importer& hooks = hooks_or_none(call.op->importer);
  Case c =
      (hooks.case_of != nullptr ? hooks.case_of : whole_case)(domain, call, part, guess, recipe);
  try {
    validate(c);
  } catch (const InputError& error) {
    reject("the input", "it does not make a call of {}: {}", name_of(call.op), error.what());
  }
  return hooks.in_a_form_taken != nullptr ? hooks.in_a_form_taken(domain, std::move(c)) : c;
}

CallParts parts_of(const SavedCall& call) {
  const auto own = hooks_or_none(call.op->importer).parts;
  CallParts parts = own != nullptr ? own(call) : CallParts{.faithful = {CallPart{}}};
  if (parts.quick.empty()) parts.quick = parts.faithful;
  return parts;
}

Attempt make_attempt(const Domain& domain, const SavedCall& call, const CallPart& part, Guess guess,
                     Recipe& recipe) {
  Attempt attempt{case_of_part(domain, call, part, guess, recipe),
                  part.name.empty() ? "the whole input" : part.name};
  // Only the runs of a scaled-down batch have its boundaries.
  attempt.repeats_parts = part.combines() && !(part.tile > 0 && domain.declaration().can("packed"));
  attempt.given = call.has_own_data() && call.dtype == guess.dtype;
  if (call.dtype != guess.dtype) attempt.origin += fmt::format(", in {}", name_of(guess.dtype));
  if (!call.has_own_data())
    attempt.origin += guess.hard > 0 ? ", with hard random values" : ", with plain random values";
  const auto is_finite = [](const SavedMask& mask) { return mask.values == MaskValues::finite; };
  if (guess.as_boolean && std::ranges::any_of(call.masks, is_finite))
    attempt.origin += ", with -inf in place of the finite mask value";
  if (guess.spare_tokens > 0)
    attempt.origin += ", with " + counted(guess.spare_tokens, "spare token") + " added";
  return attempt;
}

Attempt random_attempt(const Domain& domain, const SavedCall& call, const CallPart& part, bool late,
                       Recipe& recipe) {
  Guess guess{recipe.one_of(dtypes_to_try(domain.declaration(), call))};
  guess.hard = late ? recipe.one_of({0.0, 0.3, 0.7}) : 0;
  guess.head_dim = late ? recipe.one_of<int64_t>({1, 8, 8, 64}) : 8;
  guess.restated = recipe.chance(0.5);
  guess.as_boolean = late && recipe.chance(0.5);
  const bool total_known =
      !call.tensors.empty() || (call.packed() && call.scores[2] > call.params.cu_seqlens_q.back());
  if (late && call.packed() && !total_known && recipe.chance(0.2))
    guess.spare_tokens = recipe.length(4);
  Attempt attempt = make_attempt(domain, call, part, guess, recipe);
  attempt.must_need_masks = late && !call.has_own_data();
  if (late && recipe.chance(0.2)) attempt.properties = {Check::no_influence, Check::out_of_bounds};
  draw_settings(domain, call, recipe, attempt);
  return attempt;
}

Names real_tensors_of(const SavedCall& call) {
  Names names;
  for (const auto& [name, array] : call.tensors) names.push_back(name);
  const auto is_bias = [](const SavedMask& mask) { return mask.values == MaskValues::bias; };
  for (const Input& input : call.op->inputs) {
    if (input.may_mask() && std::ranges::any_of(call.masks, is_bias) &&
        !contains(names, input.name))
      names.emplace_back(input.name);
  }
  return names;
}

}  // namespace

Attempts attempts_of(const Domain& domain, const SavedCall& call, uint64_t seed, int64_t variants) {
  const CallParts parts = parts_of(call);
  const std::vector<DType> dtypes = dtypes_to_try(domain.declaration(), call);
  const int64_t plain = std::ssize(parts.faithful);
  if (call.has_own_data()) variants /= 8;
  if (parts.quick.empty()) variants = 0;
  const auto at = [=, &domain, &call](int64_t index) {
    Recipe recipe(rc::Random(rc::Random::Key{seed, static_cast<uint64_t>(index), 0, 0}),
                  domain.declaration(), 0, false);
    if (index < plain)
      return make_attempt(domain, call, parts.faithful[index], {dtypes.front()}, recipe);
    const int64_t variant = index - plain;
    return random_attempt(domain, call, parts.quick[variant % parts.quick.size()],
                          8 * variant >= variants, recipe);
  };
  Attempts attempts{
      plain + variants,     at, plain, parts.left_out, parts.all_run || call.tensors.empty(),
      real_tensors_of(call)};
  if (call.dtype && call.dtype != dtypes.front()) {
    attempts.left_out.push_back(fmt::format(
        "the target does not take {}, so the tensors were converted", name_of(*call.dtype)));
  }
  return attempts;
}

Attempts attempts_of(const Case& c) {
  std::vector<std::pair<std::string_view, int64_t>> axes;
  int64_t singles = 1;
  const bool costly = !c.expect_error && cost_of(c, {}) > kCostlyWhole;
  for (const Axis& axis : costly ? axes_of(c) : std::vector<Axis>{}) {
    // A length has too many entries to try each alone.
    if (!is_independent(c.op, axis) || find_axis(c.op, axis.name)->usual_most == 0 || axis.size < 2)
      continue;
    axes.emplace_back(axis.name, axis.size);
    singles *= axis.size;
  }
  singles = axes.empty() ? 0 : std::min(singles, kMostSingles);
  const int64_t count = singles + (costly ? 1 : kOwnCaseRuns);
  const auto at = [=, &c](int64_t index) {
    // The properties come last, so that none is blamed for a flaky failure that falls in its rerun.
    if (index >= singles)
      return Attempt{c, "", index + 1 == count ? rerun_properties() : Checks{}, true};
    std::optional<Case> part;
    Names places;
    for (const auto& [name, size] : axes) {
      part = keep(part ? *part : c, name, {index % size});
      places.push_back(fmt::format("{} {}", name, index % size));
      index /= size;
    }
    return Attempt{
        std::move(*part), fmt::format("{}", fmt::join(places, ", ")), {}, true, false, true};
  };
  return {count, at, count};
}

}  // namespace kernfuzz
