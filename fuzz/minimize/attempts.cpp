#include "fuzz/minimize/attempts.hpp"

#include <fmt/ranges.h>

#include "core/base/words.hpp"
#include "core/cases/attention_shape.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/findings/investigate.hpp"
#include "fuzz/minimize/call_parts.hpp"
#include "fuzz/minimize/mask_forms.hpp"
#include "properties/check/examine.hpp"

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

bool has_own_data(const SavedCall& call) {
  return std::ranges::all_of(schema_of(call.op).inputs, [&](const Input& input) {
    return input.role != Role::data || call.tensors.contains(input.name);
  });
}

/// Changes the case, unless that takes it out of the domain.
bool try_change(const Domain& domain, Case& c, const std::function<void(Case&)>& change) {
  Case changed = c;
  change(changed);
  changed = in_a_form_taken(domain, std::move(changed));
  if (!domain.admits(changed)) return false;
  c = std::move(changed);
  return true;
}

// Saved padding or boundaries often went with causal masking that was only a flag.
void draw_settings(const Domain& domain, const SavedCall& call, Recipe& recipe, Attempt& attempt) {
  const Declaration& d = domain.declaration();
  Case& c = attempt.c;
  for (const auto& [option, values] : d.options) {
    const std::string value = recipe.one_of(values);
    if (value != values.front()) c.call.options[option] = value;
  }
  if (c.op == Op::softmax && !has_own_data(call) && recipe.use("log", 0.3)) c.params.log = true;
  const bool has_band =
      call.structure.ahead || call.structure.behind || call.params.causal != Causal::none;
  const bool has_padding = !call.masks.empty() || call.packed();
  if (c.op == Op::attention && has_padding && !has_band && call.stack.extent(2) == 1 &&
      recipe.chance(0.5)) {
    const Causal causal = d.can("causal_bottom_right") && !d.can("causal_top_left")
                              ? Causal::bottom_right
                              : Causal::top_left;
    if (try_change(domain, c, [&](Case& e) { e.params.causal = causal; }))
      attempt.origin += ", with causal masking added";
  }
  if (c.op == Op::attention && attempt.must_need_masks && !has_own_data(call)) {
    if (c.params.softcap == 0 && recipe.use("softcap", 0.15)) c.params.softcap = 30;
    if (!c.params.scale && recipe.use("scale", 0.2))
      c.params.scale = static_cast<float>(recipe.magnitude(-6, 1));
  }
  if (recipe.chance(0.15)) {
    drop_backward(c);
    c.call.inference = recipe.use("inference", 0.5);
  }
}

void meet_requirements(const Declaration& declaration, Case& c) {
  if (c.op != Op::attention) return;
  if (contains(declaration.required, "scale")) c.params.scale = scale_of(c);
  const AttentionShape s = attention_shape(c);
  if (c.packed()) return;
  if (contains(declaration.required, "key_mask"))
    c.tensors.try_emplace("key_mask", filled(DType::boolean, {s.sequences, s.keys}, 1));
  if (contains(declaration.required, "mask"))
    c.tensors.try_emplace("mask", filled(DType::boolean, {s.queries, s.keys}, 1));
}

Attempt make_attempt(const Domain& domain, const SavedCall& call, const CallPart& part, Guess guess,
                     Recipe& recipe) {
  Attempt attempt{case_of(domain, call, part, guess, recipe),
                  part.name.empty() ? "the whole input" : part.name};
  meet_requirements(domain.declaration(), attempt.c);
  attempt.c = in_a_form_taken(domain, std::move(attempt.c));
  // Only the runs of a scaled-down batch have its boundaries.
  attempt.repeats_parts = part.combines() && !(part.tile > 0 && domain.declaration().can("packed"));
  attempt.given = has_own_data(call) && call.dtype == guess.dtype;
  if (call.dtype != guess.dtype) attempt.origin += fmt::format(", in {}", name_of(guess.dtype));
  if (!has_own_data(call))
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
  attempt.must_need_masks = late && !has_own_data(call);
  if (late && recipe.chance(0.2)) attempt.properties = {Check::no_influence, Check::out_of_bounds};
  draw_settings(domain, call, recipe, attempt);
  return attempt;
}

Names real_tensors_of(const SavedCall& call) {
  Names names;
  for (const auto& [name, array] : call.tensors) names.push_back(name);
  const auto is_bias = [](const SavedMask& mask) { return mask.values == MaskValues::bias; };
  const std::string biased = call.op == Op::attention ? "bias" : "x";
  if (std::ranges::any_of(call.masks, is_bias) && !contains(names, biased)) names.push_back(biased);
  return names;
}

}  // namespace

Attempts attempts_of(const Domain& domain, const SavedCall& call, uint64_t seed, int64_t variants) {
  const CallParts parts = parts_of(call);
  const std::vector<DType> dtypes = dtypes_to_try(domain.declaration(), call);
  const int64_t plain = std::ssize(parts.faithful);
  if (has_own_data(call)) variants /= 8;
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
    if (!contains(std::array{"batch", "segments", "kv_heads", "head_group"}, axis.name) ||
        axis.size < 2)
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
