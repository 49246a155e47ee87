#include "fuzz/campaign/tally.hpp"

#include <algorithm>

#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "properties/check/reruns.hpp"

namespace kernfuzz {
namespace {

// Reasons often quote sizes, so there may be no end of different ones.
constexpr size_t kMaxReasons = 32;
constexpr size_t kMaxReasonBytes = 200;

constexpr const char* kBackwardPass = "the backward pass";

// A NaN in grad_x is not looked for if the target has no backward pass.
bool is_computed(const Domain& domain, const Case& c, const std::string& output) {
  if (find_output(c.op, output) == nullptr && !output.starts_with("grad_")) return true;
  const std::vector<OutputSpec> specs = output_specs(domain.as_called(c), domain.declaration());
  return std::ranges::find(specs, output, &OutputSpec::name) != specs.end();
}

bool was_checked(const Target& target, Check check, const Case& c, const Verdict& verdict,
                 const Checks& properties) {
  if (check == Check::mismatch) return false;
  if (check == Check::race) return target.emulated() || target.sanitizer == "racecheck";
  if (info_of(check).evidence != Evidence::rerun) return true;
  return verdict.extreme.empty() && contains(properties, check) &&
         !reruns_of(target.domain, c, check).empty();
}

}  // namespace

Names parts_declared(const Declaration& declaration) {
  Names parts;
  for (const DType dtype : declaration.dtypes) parts.emplace_back(name_of(dtype));
  if (!declaration.gradients.empty()) parts.emplace_back(kBackwardPass);
  return parts;
}

Names parts_of(const Domain& domain, const Case& c) {
  Names parts{std::string(name_of(c.dtype))};
  const auto is_wanted = [&](const std::string& name) {
    return c.has(name) && (!c.call.gradients || contains(*c.call.gradients, name));
  };
  if (!c.call.inference && std::ranges::any_of(domain.declaration().gradients, is_wanted))
    parts.emplace_back(kBackwardPass);
  return parts;
}

CaseTraits traits_of(const Target& target, const Case& c, const Verdict& verdict) {
  CaseTraits traits{c.expect_error ? Names{} : parts_of(target.domain, c),
                    verdict.refusal.empty() || target.domain.objection(c).empty()};
  if (target.compiled->count() == 0) return traits;
  uint64_t hash = 0;
  for (const Input& input : c.op->inputs) {
    if (input.role != Role::data || !c.has(input.name)) continue;
    for (const int64_t size : c.find(input.name)->shape) hash = split_mix(hash, size);
  }
  traits.shape = hash;
  return traits;
}

CaseTraits traits_of(const Target& target, const CaseFile& file, const Verdict& verdict,
                     const Checks& properties) {
  CaseTraits traits = traits_of(target, file.content, verdict);
  if (!verdict.vacuous()) return traits;
  const SavedFor purpose = file.saved_for.value_or(
      file.finding ? SavedFor{file.finding->check, file.finding->output} : SavedFor{});
  const std::optional<Check> check = check_named(purpose.check);
  traits.answers_its_finding = check && is_computed(target.domain, file.content, purpose.output) &&
                               was_checked(target, *check, file.content, verdict, properties);
  return traits;
}

void Tally::add(const Verdict& verdict, const Names& kinds, const CaseTraits& traits) {
  const bool passed = verdict.failures.empty();
  const bool says_little = passed && verdict.vacuous() && !traits.answers_its_finding;
  if (!verdict.substitute.empty() && substituted++ == 0) substitute = verdict.substitute;
  const auto count_in = [&](Part& part) {
    ++part.tried;
    part.refused += verdict.refusal.empty() ? 0 : 1;
    part.judged += verdict.refusal.empty() && !says_little ? 1 : 0;
  };
  if (traits.taken && !verdict.over_limit) {
    for (const std::string& name : traits.parts) count_in(parts[name]);
    if (traits.avoids_refusals) count_in(avoiding);
  }
  if (!verdict.refusal.empty()) {
    ++refused;
    not_taken += traits.taken ? 0 : 1;
    over_limit += verdict.over_limit ? 1 : 0;
    const std::string reason =
        verdict.refusal.substr(0, std::min(verdict.refusal.find('\n'), kMaxReasonBytes));
    ++refusals[refusals.size() < kMaxReasons || refusals.contains(reason) ? reason
                                                                          : "other reasons"];
    return;
  }
  if (traits.shape) shapes.insert(*traits.shape);
  elements += verdict.elements;
  ill_conditioned_elements += verdict.ill_conditioned;
  if (verdict.skipped > 0) {
    ++sampled;
    sampled_elements += verdict.elements;
    skipped_elements += verdict.skipped;
  }
  ++(says_little ? ill_conditioned : judged);
  if (reached && !says_little) {
    for (const std::string& kind : kinds) ++(*reached)[kind];
  }
  if (passed) {
    worst_passing_share = std::max(worst_passing_share, verdict.worst_share);
  } else {
    ++failed;
  }
}

bool TargetReport::has_new_finding() const {
  return std::ranges::any_of(findings, [](const Finding& finding) { return !finding.known; });
}

}  // namespace kernfuzz
