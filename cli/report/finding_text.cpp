#include "cli/report/finding_text.hpp"

#include <fmt/ranges.h>

#include "cli/commands/target_options.hpp"
#include "cli/report/case_view.hpp"
#include "cli/report/report.hpp"
#include "cli/report/text.hpp"
#include "core/cases/case_file.hpp"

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
  if (finding.has_grown()) return "";
  if (finding.flaky && !finding.original)
    return "  not shrunk, because it did not fail often enough when it was run again\n";
  if (!finding.original) return finding.cut_short ? "  not yet shrunk when time ran out\n" : "";
  return fmt::format("  shrunk from {} to {} in {:.1f} s{}\n", size_text(*finding.original),
                     size_text(finding.repro()), finding.shrink_seconds,
                     finding.cut_short ? ", when time ran out" : "");
}

std::string other_symptoms(const Finding& finding) {
  Names others;
  for (const Symptom& symptom : std::span(finding.symptoms).subspan(1)) {
    const bool same_check = symptom.check == finding.failure.symptom.check;
    others.push_back(same_check ? symptom.output
                                : fmt::format("{} ({})", symptom.output, name_of(symptom.check)));
    if (!symptom.place.empty()) others.back() += " at " + symptom.place;
  }
  return fmt::format("{}", fmt::join(others, ", "));
}

}  // namespace

std::string headline(const Target& target, const Finding& finding) {
  const Symptom& symptom = finding.failure.symptom;
  // Where a device tells the kind of a fault, that says more than the check does.
  static const std::map<std::string, std::string_view> by_kind{
      {"out_of_bounds", info_of(Check::out_of_bounds).headline},
      {"misaligned", "misaligned access"},
      {"barrier_divergence", "divergent barrier"},
      {"invalid_launch", "invalid launch"},
      {kUninitialised, "uninitialised data reaches the {}"}};
  const auto found = by_kind.find(symptom.check == Check::validates ? "" : symptom.kind);
  const std::string_view phrase =
      found == by_kind.end() ? info_of(symptom.check).headline : found->second;
  return fmt::format(
      "{} in {}", fmt::format(fmt::runtime(phrase), is_gradient(symptom) ? "gradient" : "output"),
      target.label);
}

std::vector<Remark> finding_remarks(const Target& target, const Finding& finding) {
  std::vector<Remark> remarks;
  const auto add = [&](const char* label, std::string text) {
    if (!text.empty()) remarks.push_back({label, std::move(text)});
  };
  if (finding.failure.site) add("at", site_text(*finding.failure.site));
  if (target.device.kind != DeviceKind::cpu) add("ran", device_phrase(target).substr(1));
  if (finding.runs > 0)
    add("flaky", fmt::format("this case failed {} of {} runs", finding.failed_runs, finding.runs));
  if (const std::optional<Check> property = finding.failure.symptom.during)
    add("during", fmt::format("the rerun that checks {}", name_of(*property)));
  add("grown", finding.growth);
  if (finding.least_error > 0) {
    add("worse", fmt::format("its relative error is {:.3g}, far more than that of another fault "
                             "with this symptom",
                             finding.failure.error));
  }
  if (finding.failures > 0 && (!finding.flaky || finding.original)) {
    add("needs", (finding.needs_assumed ? "at most these, which there was no time to test: " : "") +
                     needs_text(target.domain, finding.analysis.needs));
  }
  add("not", fmt::format("{}", fmt::join(finding.analysis.irrelevant, "; ")));
  add("also", other_symptoms(finding));
  for (const Remark& remark : finding.explanation.remarks) remarks.push_back(remark);
  add("known", finding.known.value_or(""));
  if (finding.first_case > 0) add("seen", "in " + counted(finding.failures, "case"));
  return remarks;
}

std::vector<Remark> finding_commands(const Target& target, const Finding& finding) {
  if (finding.path.empty()) return {};
  const auto command = [&](std::string_view name) {
    return fmt::format("{} {} {} {}{}", program_word(), name, path_word(target.label),
                       path_word(finding.path), target_option_words(target));
  };
  return {{"replay", command("replay")}, {"as test", command("export") + " --as pytest"}};
}

std::string finding_text(const Target& target, const Finding& finding) {
  const std::string picture = mask_picture(finding.repro());
  std::string text =
      fmt::format("{:<71} {} input, {}\n{}{}\n{}{}\n", headline(target, finding),
                  finding.extreme.empty() ? "ordinary" : "extreme", name_of(finding.repro().dtype),
                  indented(finding.failure.detail, 2), history_line(finding),
                  inputs_text(finding.repro()), picture.empty() ? "" : "\n" + picture);
  for (const auto& [label, remark] : finding_remarks(target, finding)) text += field(label, remark);
  // A command is not wrapped, so that it can be pasted.
  for (const auto& [label, command] : finding_commands(target, finding))
    text += fmt::format("  {:<9} {}\n", label + ":", command);
  if (finding.path.empty())
    text += "  not saved; this is its case file:\n" + indented(case_text(finding.repro()), 4);
  return text + "\n";
}

}  // namespace kernfuzz
