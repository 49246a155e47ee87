#include "cli/report/finding_entry.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/report/case_view.hpp"
#include "cli/report/target_summary.hpp"
#include "cli/report/text.hpp"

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

std::string history_text(const Finding& finding) {
  if (finding.has_grown()) return "";
  if (finding.flaky && !finding.original)
    return "not shrunk, because it did not fail often enough when it was run again";
  if (!finding.original) return finding.cut_short ? "not yet shrunk when time ran out" : "";
  return fmt::format("shrunk from {} to {} in {:.1f} s{}", size_text(*finding.original),
                     size_text(finding.repro()), finding.shrink_seconds,
                     finding.cut_short ? ", when time ran out" : "");
}

std::string symptom_phrase(const Symptom& symptom) {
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
  return fmt::format(fmt::runtime(phrase), is_gradient(symptom) ? "gradient" : "output");
}

std::string other_symptoms(const Finding& finding) {
  Names others;
  for (const Symptom& symptom : std::span(finding.symptoms).subspan(1)) {
    std::string& text =
        others.emplace_back(symptom.output.empty() ? symptom_phrase(symptom) : symptom.output);
    if (!symptom.output.empty() && symptom.check != finding.failure.symptom.check)
      text += fmt::format(" ({})", name_of(symptom.check));
    if (!symptom.place.empty()) text += " at " + symptom.place;
  }
  return fmt::format("{}", fmt::join(others, ", "));
}

std::string related_text(const Target& target, const Finding& finding) {
  const Symptom& symptom = finding.failure.symptom;
  Names parts{symptom_phrase(symptom) +
              (symptom.output.empty() ? "" : " (" + symptom.output + ")")};
  if (const std::optional<Site>& site = finding.failure.site) parts[0] += " at " + site_text(*site);
  if (!finding.analysis.needs.empty())
    parts.push_back("needs " + needs_text(target.domain, finding.analysis.needs));
  if (!finding.explanation.cause.empty()) parts.push_back("likely " + finding.explanation.cause);
  if (!finding.path.empty()) parts.push_back("case " + finding.path.string());
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string headline(const Target& target, const Finding& finding) {
  return fmt::format("{} in {}", symptom_phrase(finding.failure.symptom), target.label);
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
  for (const Finding& other : finding.related) add("related", related_text(target, other));
  for (const Remark& remark : finding.explanation.remarks) remarks.push_back(remark);
  add("history", history_text(finding));
  add("known", finding.known.value_or(""));
  if (finding.first_case > 0) add("seen", "in " + counted(finding.failures, "case"));
  return remarks;
}

/// The options that name the same build of a target again, each after a space.
std::string target_option_words(const Target& target) {
  std::string words;
  for (const std::string& flag : target.build.flags)
    words += " --cxxflags=" + shell_word(shell_word(flag));
  for (const std::string& source : target.build.sources) words += " --source " + path_word(source);
  if (target.python && !target.python->options.interpreter.empty())
    words += " --python " + path_word(target.python->options.interpreter);
  for (const std::string& change : target.redeclared) words += " --declare " + shell_word(change);
  // What the emulator finds need not show on a GPU, where the command may be pasted.
  if (target.device_was_named || target.emulated())
    words += fmt::format(" --device {}", name_of(target.device.kind));
  if (target.arch_was_chosen) words += " --arch " + target.device.arch;
  if (!target.sanitizer.empty()) words += " --compute-sanitizer " + target.sanitizer;
  return words;
}

std::vector<Remark> finding_commands(const Target& target, const Finding& finding) {
  if (finding.path.empty()) return {};
  const auto command = [&](std::string_view name) {
    return fmt::format("{} {} {} {}{}", program_word(), name, path_word(target.label),
                       path_word(finding.path), target_option_words(target));
  };
  return {{"replay", command("replay")}, {"as test", command("export") + " --as pytest"}};
}

std::string stable_name(const Finding& finding) {
  Names needs;
  for (const Need& need : finding.analysis.needs) needs.push_back(need.name);
  if (needs.empty() || finding.known) needs = {finding.path.filename().string()};
  return fmt::format("{} ({})", symptom_name(finding.failure.symptom), fmt::join(needs, ", "));
}

}  // namespace

std::string symptom_name(const Symptom& symptom) {
  return fmt::format("{}{}{}", name_of(symptom.check), symptom.output.empty() ? "" : " of ",
                     symptom.output);
}

FindingEntry entry_of(const Target& target, const Finding& finding) {
  const Case& c = finding.repro();
  const std::string& output = finding.failure.symptom.output;
  FindingEntry entry{
      .target = &target,
      .finding = &finding,
      .name = stable_name(finding),
      .headline = headline(target, finding),
      .scope = (output.empty() ? "" : output + ", ") + size_text(c),
      .input_kind = fmt::format("{} input, {}", finding.extreme.empty() ? "ordinary" : "extreme",
                                name_of(c.dtype)),
      .detail = finding.failure.detail,
      .known = finding.known,
      .inputs = inputs_text(c),
      .mask_picture = mask_picture(c),
      .commands = finding_commands(target, finding)};
  const Names brief{finding.known ? "known" : "needs", "at", "seen"};
  // A finding that was not studied to the end says so in its first lines.
  const bool is_studied = finding.original && !finding.cut_short;
  const Names evidence{"not", "original", "input", "seen", is_studied ? "history" : ""};
  for (const Remark& remark : finding_remarks(target, finding)) {
    if (contains(brief, remark.label)) entry.brief_remarks.push_back(remark);
    (contains(evidence, remark.label) ? entry.evidence : entry.remarks).push_back(remark);
  }
  constexpr std::array<std::string_view, 8> kFirst{"at",   "ran",    "where",    "grown",
                                                   "note", "likely", "observed", "or else"};
  std::ranges::stable_sort(entry.remarks, {}, [&](const Remark& remark) {
    return std::ranges::find(kFirst, remark.label) - kFirst.begin();
  });
  if (!finding.path.empty()) entry.brief_remarks.push_back({"case", finding.path.string()});
  return entry;
}

}  // namespace kernfuzz
