#include "fuzz/explain/explain.hpp"

#include <fmt/format.h>

#include "core/base/words.hpp"
#include "fuzz/explain/causes.hpp"
#include "fuzz/explain/error_places.hpp"
#include "fuzz/explain/looser.hpp"
#include "fuzz/explain/observations.hpp"

namespace kernfuzz {
namespace {

MaybeCause first_cause(const Lab& lab, std::initializer_list<std::vector<CauseTest>> lists) {
  for (const std::vector<CauseTest>& tests : lists) {
    for (const CauseTest test : tests) {
      if (MaybeCause cause = test(lab)) return cause;
    }
  }
  return std::nullopt;
}

/// The guesses that predict the failure itself.
MaybeCause exact_cause(const Lab& lab, const Case* original) {
  if (MaybeCause cause = broken_property(lab); cause || lab.trial() == nullptr) return cause;
  const Causes& own = hooks_or_none(lab.smallest().op->causes);
  MaybeCause cause = first_cause(lab, {{narrow_index, assumed_layout, assumed_dtype},
                                       own.of_call,
                                       {skipped_output, other_empty_lse}});
  if (!cause) cause = other_reading(lab, original);
  return cause ? cause : first_cause(lab, {own.exact, {nan_in_empty_row}});
}

/// Those that only predict what cures it.
MaybeCause cause_by_cure(const Lab& lab) {
  const Causes& own = hooks_or_none(lab.smallest().op->causes);
  return first_cause(lab, {{narrow_intermediate},
                           own.before_tail,
                           {mishandled_tail, narrow_sum},
                           own.last,
                           {uninitialised_memory, endless_loop}});
}

struct Diagnosis {
  MaybeCause cause;
  std::string looser;  ///< The declarations that would account for the failure.
};

// A looser precision would only hide a cause that predicts the failure. But if rounding accounts
// for it, then whatever makes that rounding smaller would pass for a cure.
Diagnosis diagnose(const Lab& lab, const Case* original,
                   std::span<const Case* const> other_failures) {
  // The experiments below would only find what leads to the code with the race, or the bias.
  if (lab.symptom().check == Check::race) return {};
  if (lab.symptom().check == Check::unbiased) return {truncated_output(lab)};
  const MaybeCause exact = exact_cause(lab, original);
  if (lab.trial() == nullptr) return {exact};
  if (exact) return {exact, looser_convention(lab)};
  if (const std::string looser = looser_precision(lab, other_failures); !looser.empty())
    return {first_cause(lab, {{narrow_intermediate, narrow_sum}}), looser};
  return {cause_by_cure(lab), looser_convention(lab)};
}

// The shrunk case is too small for its errors to lie anywhere in particular.
std::string where_text(const Lab& lab, const Case* original) {
  const std::optional<Trial> before = original != nullptr ? lab.observe(*original) : std::nullopt;
  const bool use_before =
      before && before->reply.has_results() && !before->verdict.failures.empty();
  const Trial* trial = use_before ? &*before : lab.trial();
  if (trial == nullptr || !trial->reply.has_results() || trial->verdict.failures.empty()) return "";
  const std::string& first = trial->verdict.failures.front().symptom.output;
  Names right;
  for (const OutputSpec& spec : output_specs(trial->called, lab.declared())) {
    if (spec.name == first) break;
    right.push_back(spec.name);
  }
  std::string text = first + " is the first to go wrong";
  if (!right.empty())
    text += fmt::format("; {} {} right", listed(right), right.size() == 1 ? "is" : "are");
  const Results& results = trial->reply.results;
  const Indices wrong = wrong_elements(trial->called, lab.declared(), results, first);
  const Tensor& tensor =
      trial->output(first) != nullptr ? *trial->output(first) : results.extras.at(first);
  if (wrong.empty() || tensor.values.size() < 2) return text;
  return fmt::format("{}. {} in {}", text,
                     use_before ? "Before shrinking it was wrong" : "It is wrong",
                     error_places(trial->called, first, tensor.shape, wrong));
}

std::string input_text(const Lab& lab) {
  const auto [runs, failed] = lab.plain_value_runs();
  if (runs == 0) return "";
  if (failed == runs)
    return fmt::format("any values do: it fails on all {} draws of plain random ones", runs);
  if (failed == 0)
    return fmt::format("it takes particular values: it passes on all {} draws of plain random ones",
                       runs);
  return fmt::format("common values do: it fails on {} of {} draws of plain random ones", failed,
                     runs);
}

void add_remark(std::vector<Remark>& remarks, const char* label, std::string text) {
  if (!text.empty()) remarks.push_back({label, std::move(text)});
}

}  // namespace

std::vector<Remark> mask_remarks(const Case& c, const Case* original) {
  const auto own = hooks_or_none(c.op->causes).mask_remarks;
  return own != nullptr && !c.expect_error ? own(c, original) : std::vector<Remark>{};
}

Explanation explain(const Lab& lab, const Case* original,
                    std::span<const Case* const> other_failures) {
  Explanation result;
  std::vector<Remark>& remarks = result.remarks;
  const auto [cause, looser] = diagnose(lab, original, other_failures);
  if (!lab.smallest().expect_error) add_remark(remarks, "where", where_text(lab, original));
  for (Remark& remark : mask_remarks(lab.smallest(), original))
    remarks.push_back(std::move(remark));
  if (cause) {
    result.cause = cause->id;
    add_remark(remarks, "likely", cause->text);
  }
  if (lab.smallest().expect_error) return result;
  if (!cause && lab.symptom().check != Check::race)
    add_remark(remarks, "observed", observation(lab, original));
  add_remark(remarks, "or else", looser);
  add_remark(remarks, "input", input_text(lab));
  return result;
}

}  // namespace kernfuzz
