// The causes of a failure that are particular to the norms.
#include <fmt/format.h>
#include "ops/norm/hooks.hpp"
#include "ops/norm/quantize.hpp"
#include "ops/norm/stages.hpp"

namespace kernfuzz {
namespace {

MaybeCause absent_tensor(const Lab& lab) {
  const Case& c = lab.smallest();
  if (lab.symptom().check != Check::crash) return std::nullopt;
  for (const char* name : {"weight", "bias"}) {
    const auto add = [&](Case& e) { e.tensors[name] = filled(e.dtype, {e.at("x").shape[1]}, 1); };
    if (c.has(name) || !lab.cured_by(add)) continue;
    return Cause{
        "absent_tensor",
        fmt::format(
            R"(it uses {0} even when there is none: with one it runs. Test for null, or list "{0}" under "requires" )"
            "(--declare requires+={0}).",
            name)};
  }
  return std::nullopt;
}

/// Then no variance gives its numbers, though each may be within the wide bound of such a row.
bool disagrees_with_itself(const Lab& lab, const Trial& trial, const std::string& output) {
  const Expected expected = expected_of(trial.called, lab.declared(), trial.reply.results);
  return !std::ranges::all_of(expected.outputs.at(output).relations, &Relation::is_of_range);
}

MaybeCause one_pass_variance(const Lab& lab) {
  const Case& c = lab.smallest();
  if (!is_centred(c.op) || !has_wrong_values(lab) || !lab.holds("offset_row")) return std::nullopt;
  const std::optional<Case> centred =
      lab.domain().without(c, *lab.domain().condition("offset_row"));
  if (!centred || !lab.passes(*centred)) return std::nullopt;
  const Trial& trial = *lab.trial();
  const std::string& output = trial.verdict.failures.front().symptom.output;
  if (output != "out" && output != "rstd") return std::nullopt;
  const auto fits = output == "out" ? fits_one_pass_variance : fits_one_pass_rstd;
  const Case called = with_kernel_mask(trial.called, trial.reply.results.outputs);
  if (disagrees_with_itself(lab, trial, output)) return std::nullopt;
  if (!fits(called, lab.declared().precision, *trial.output(output))) return std::nullopt;
  return Cause{
      "one_pass_variance",
      "the variance is taken as E[x^2] - mean^2: it is off by about the rounding of mean^2, and "
      "the row is right once "
      "its mean is taken out. Subtract the mean before squaring; clamping at 0 only hides it."};
}

}  // namespace

const Causes* norm_causes() {
  static const Causes hooks{
      .of_call = {absent_tensor, clamped_nan, unfair_mask},
      .exact = {one_pass_variance, unsaturated_code, zero_scale, other_backward_mask},
      .readings = norm_readings};
  return &hooks;
}

}  // namespace kernfuzz
