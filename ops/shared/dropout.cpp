#include "ops/shared/dropout.hpp"

#include "core/base/error.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kMostSeed = (int64_t{1} << 31) - 1;
constexpr std::string_view kDropoutPhrase = "dropout";

void draw_seed(Recipe& recipe, Case& c) {
  if (has_dropout(c)) c.params.dropout_seed = recipe.between(0, kMostSeed);
}

/// A reading in which the oracle is handed another mask. It takes any number as a factor.
Reading as_other_mask(std::string id, std::string text, std::string advice,
                      float (*other)(float kept, float p)) {
  return as_other_case(std::move(id), std::move(text), std::move(advice), [other](Case& e) {
    if (!e.has(kKeptOutput)) return;
    for (float& kept : e.at(std::string(kKeptOutput)).values)
      kept = other(kept, e.params.dropout_p);
  });
}

/// Whether the forward pass is right, and a gradient is not zero where the mask alone makes it so.
bool reaches_a_dropped_element(const Trial& trial, const std::string& gradient) {
  if (trial.output(gradient) == nullptr || trial.verdict.failures.empty() ||
      !trial.verdict.failures.front().symptom.output.starts_with("grad_"))
    return false;
  Case c = with_kernel_mask(trial.called, trial.reply.results.outputs);
  const std::vector<double> masked = run_oracle(c, {}).outputs.at(gradient).size;
  std::ranges::fill(c.at(std::string(kKeptOutput)).values, 1.0F);
  const std::vector<double> whole = run_oracle(c, {}).outputs.at(gradient).size;
  for (size_t i = 0; i < masked.size(); ++i) {
    const float seen = trial.output(gradient)->values[i];
    if (masked[i] == 0 && whole[i] > 0 && std::isfinite(seen) && seen != 0) return true;
  }
  return false;
}

std::optional<MaskFlaw> flaw_in(const Lab& lab, const Trial& trial) {
  const Tensor* seen = trial.output(kKeptOutput);
  if (seen == nullptr) return std::nullopt;
  return mask_flaw(run_oracle(trial.called, {}).outputs.at(std::string(kKeptOutput)), *seen,
                   trial.called.params.dropout_p, lab.declared().precision);
}

/// The shrunk case at the sizes and the probability at which repeats show best.
Case with_square_mask(const Lab& lab) {
  constexpr int64_t kSide = 32;
  constexpr int64_t kMostOthers = 8;
  Case c = changed(lab.smallest(), drop_backward);
  c.params.dropout_p = 0.5;
  // Axes are cut before any is lengthened, so that the case stays small throughout.
  for (const bool cut : {true, false}) {
    for (const Axis& axis : axes_of(c)) {
      const AxisInfo* info = find_axis(c.op, axis.name);
      if (info == nullptr || info->is_ragged) continue;
      const int64_t size = lab.declared().size_rule(axis.name).snap(
          info->is_tiled ? kSide : std::min(axis.size, kMostOthers));
      if (cut ? size < axis.size : size > axis.size) c = resized(c, axis.name, size);
    }
  }
  return with_plain_values(c, 1);
}

}  // namespace

void add_dropout(Op& op, Shape (*mask_shape)(const Case&)) {
  op.outputs.push_back({.name = kKeptOutput,
                        .dtype = always(DType::boolean),
                        .presence = Presence::if_declared,
                        .shape = mask_shape,
                        .exists = has_dropout});
  op.parameters.push_back({.name = "dropout_p",
                           .field = &Params::dropout_p,
                           .phrase = kDropoutPhrase,
                           .draw = draw_dropout});
  op.parameters.push_back(
      {.name = "dropout_seed", .field = &Params::dropout_seed, .draw = draw_seed, .weight = 0.5});
  op.choices.emplace_back("dropout_levels");
}

void check_dropout(const Case& c) {
  if (c.params.dropout_p < 0 || c.params.dropout_p >= 1)
    reject("params.dropout_p", "is {}, but must be at least 0 and below 1", c.params.dropout_p);
  const int64_t seed = c.params.dropout_seed;
  if (seed < 0 || seed > kMostSeed)
    reject("params.dropout_seed", "is {}, but must be between 0 and {}", seed, kMostSeed);
  if (seed != 0 && !has_dropout(c)) reject("params.dropout_seed", "there is no dropout_p");
}

void draw_dropout(Recipe& recipe, Case& c) {
  c.params.dropout_p = recipe.one_of({0.01F, 0.1F, 0.1F, 0.1F, 0.25F, 0.5F, 0.5F, 0.9F});
  draw_seed(recipe, c);
}

Condition dropout_condition() {
  return {"dropout_p", std::string(kDropoutPhrase), Kind::feature, has_dropout, [](Case& c) {
            c.params.dropout_p = 0;
            c.params.dropout_seed = 0;
          }};
}

void add_dropout_readings(const Case& c, Readings& readings) {
  if (!has_dropout(c)) return;
  readings.push_back(as_other_mask("dropout_unscaled", "it does not divide what it keeps by 1 - p",
                                   "", [](float kept, float p) { return kept * (1 - p); }));
  readings.push_back(as_other_mask("polarity", "true in its dropout_mask means dropped",
                                   "Invert the mask in the adapter.",
                                   [](float kept, float /*p*/) { return 1 - kept; }));
}

MaybeCause unfair_mask(const Lab& lab) {
  if (lab.symptom().output != kKeptOutput) return std::nullopt;
  std::optional<MaskFlaw> flaw = flaw_in(lab, *lab.trial());
  if (!flaw) return std::nullopt;
  if (flaw->kind == MaskFlaw::Kind::share) {
    // One short row that repeats has a wrong share too, and that is what shrinking leaves.
    const std::optional<Trial> square = lab.observe(with_square_mask(lab));
    if (!square || square->output(kKeptOutput) == nullptr) return std::nullopt;
    if (std::optional<MaskFlaw> other = flaw_in(lab, *square)) flaw = std::move(other);
  }
  if (flaw->kind == MaskFlaw::Kind::repeats) {
    return Cause{"repeated_mask",
                 "the same random numbers serve several rows, heads or tiles. Give each element a "
                 "counter of its own."};
  }
  return Cause{"kept_share",
               "its threshold is not 1 - p. If it compares a random byte, declare "
               R"("precision": {"dropout_levels": 256}.)"};
}

MaybeCause other_backward_mask(const Lab& lab) {
  const std::string& output = lab.symptom().output;
  if (!has_dropout(lab.smallest()) || !has_wrong_values(lab) || !output.starts_with("grad_"))
    return std::nullopt;
  // A small case may drop nothing under its own seed.
  constexpr int64_t kSeeds = 16;
  Case c = with_plain_values(lab.smallest(), 1);
  c.params.dropout_p = 0.5;
  c.call.gradients.reset();
  for (int64_t seed = 1; seed <= kSeeds; ++seed) {
    c.params.dropout_seed = seed;
    const std::optional<Trial> trial = lab.observe(c);
    const auto reaches = [&](const Failure& failure) {
      return reaches_a_dropped_element(*trial, failure.symptom.output);
    };
    if (!trial || std::ranges::none_of(trial->verdict.failures, reaches)) continue;
    return Cause{"backward_mask",
                 "the backward pass does not use the mask of the forward pass: a dropped element "
                 "gets a gradient. Draw it again from the same seed and counters, or save it."};
  }
  return std::nullopt;
}

}  // namespace kernfuzz
