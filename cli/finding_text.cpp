#include "cli/finding_text.hpp"

#include <fmt/ranges.h>

#include "cases/case_file.hpp"
#include "cli/case_view.hpp"
#include "cli/target_options.hpp"
#include "cli/text.hpp"

namespace kernfuzz {
namespace {

std::string needs_text(const Domain& domain, const Needs& needs) {
  const bool one_dtype = contains(needs, Need{"fp16"}) || contains(needs, Need{"bf16"});
  Names phrases;
  for (const Need& need : needs) {
    if (!one_dtype || need.name != "16_bit") phrases.push_back(need_phrase(domain, need));
  }
  return needs.empty() ? "nothing that could be taken away"
                       : fmt::format("{}", fmt::join(phrases, "; "));
}

std::string history_line(const Finding& finding) {
  if (finding.flaky) return "  not shrunk, because it passed when it was run again\n";
  if (!finding.original) return "";
  return fmt::format("  shrunk from {} to {} in {:.1f} s{}\n", size_text(*finding.original),
                     size_text(finding.repro()), finding.shrink_seconds,
                     finding.cut_short ? ", when time ran out" : "");
}

std::string explanation(const Target& target, const Finding& finding) {
  std::string text;
  if (finding.failures > 0 && !finding.flaky)
    text += field("needs", needs_text(target.domain, finding.analysis.needs));
  if (!finding.analysis.irrelevant.empty()) {
    text += field("not", fmt::format("{}", fmt::join(finding.analysis.irrelevant, "; ")));
  }
  Names others;
  for (const Symptom& symptom : std::span(finding.symptoms).subspan(1)) {
    const bool same_check = symptom.check == finding.failure.symptom.check;
    others.push_back(same_check ? symptom.output
                                : fmt::format("{} ({})", symptom.output, symptom.check));
  }
  if (!others.empty()) text += field("also", fmt::format("{}", fmt::join(others, ", ")));
  if (!finding.extreme.empty()) text += field("extreme", finding.extreme);
  if (!finding.looser_declaration.empty()) {
    text += field("or else",
                  fmt::format("this case passes if the target declares \"precision\": {{{}}}",
                              finding.looser_declaration));
  }
  if (finding.failure.symptom.check == "no_influence" &&
      finding.failure.detail.starts_with("with NaN")) {
    text +=
        field("or else",
              R"(if 0 x NaN is acceptable, declare "conventions": {"masked_nan": "may_spread"})");
  }
  if (finding.known) text += field("known", *finding.known);
  if (finding.failures > 0)
    text += field("seen", fmt::format("in {}", counted(finding.failures, "case")));
  return text;
}

std::string replay_line(const Target& target, const Finding& finding) {
  if (finding.path.empty())
    return "  not saved; this is its case file:\n" + indented(case_text(finding.repro()), 4);
  return fmt::format("  replay:   {} replay {} {}{}\n", program_word(), path_word(target.label),
                     path_word(finding.path), target_option_words(target));
}

}  // namespace

std::string headline(const Target& target, const Finding& finding) {
  const auto& [check, output] = finding.failure.symptom;
  const std::string_view kind = output.starts_with("grad_") ? "gradient" : "output";
  static const std::map<std::string, std::string> headlines{
      {"timeout", "hang"},
      {"out_of_bounds", "out-of-bounds access"},
      {"unwritten", "unwritten {}"},
      {"non_finite", "non-finite {}"},
      {"mismatch", "wrong {}"},
      {"weights_sum_to_one", "softmax weights do not sum to one"},
      {"input_modified", "modified input"},
      {"no_influence", "masked or foreign values reach the {}"},
      {"nan_propagates", "swallowed NaN"},
      {"buffer_independence", "{} depends on what a buffer held"},
      {"layout_independence", "{} depends on the layout"},
      {"history_independence", "{} depends on the previous call"},
      {"repeatable", "{} is not repeatable"},
      {"batch_invariant", "{} depends on the batch"},
      {"validates", "malformed call not rejected"}};
  const auto found = headlines.find(check);
  return fmt::format(
      "{} in {}", found == headlines.end() ? check : fmt::format(fmt::runtime(found->second), kind),
      target.label);
}

std::string finding_text(const Target& target, const Finding& finding) {
  const std::string picture = mask_picture(finding.repro());
  return fmt::format("{:<71} {} input, {}\n{}{}\n{}{}\n{}{}\n", headline(target, finding),
                     finding.extreme.empty() ? "ordinary" : "extreme",
                     name_of(finding.repro().dtype), indented(finding.failure.detail, 2),
                     history_line(finding), inputs_text(finding.repro()),
                     picture.empty() ? "" : "\n" + picture, explanation(target, finding),
                     replay_line(target, finding));
}

}  // namespace kernfuzz
