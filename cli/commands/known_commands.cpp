#include "cli/commands/known_commands.hpp"

#include <algorithm>

#include "cli/commands/commands.hpp"
#include "cli/commands/target_options.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"
#include "fuzz/findings/known_list_editor.hpp"
#include "fuzz/findings/remeasure.hpp"
#include "fuzz/findings/tidy_corpus.hpp"

namespace kernfuzz {
namespace {

struct KnownArguments {
  Names paths;
  Names targets;
  std::string known;
  std::string reason;
  std::string corpus;
  TargetOptions target_options;
  Seconds timeout{};
};

/// The targets that entries name, each loaded when it is first asked for.
class NamedTargets {
 public:
  explicit NamedTargets(const KnownArguments& arguments)
      : catalog_(catalog_for(arguments.target_options)), timeout_(arguments.timeout) {
    if (!arguments.targets.empty()) given_ = catalog_.resolve(arguments.targets, job_);
  }

  /// The entry measured on each of its targets. If that gives nothing, `why_not` may tell why.
  std::vector<Remeasured> measure(const KnownEntry& entry, std::string& why_not) {
    const Loaded& loaded = load(entry.target);
    why_not = loaded.error;
    std::vector<Remeasured> all;
    for (const Target& target : given_.empty() ? loaded.targets : given_) {
      if (!concerns(entry, target)) continue;
      check_known_list({entry}, target);
      std::string& doubt =
          all.emplace_back(remeasure(entry, tester_for(job_, target, timeout_))).state.doubt;
      if (!doubt.empty()) doubt = fmt::format("on {}, {}", target.label, doubt);
    }
    return all;
  }

 private:
  struct Loaded {
    std::vector<Target> targets;
    std::string error;
  };

  const Loaded& load(const std::string& pattern) {
    const auto [place, is_new] = loaded_.try_emplace(pattern);
    try {
      if (is_new && given_.empty()) place->second.targets = catalog_.resolve({pattern}, job_);
    } catch (const std::runtime_error& error) {
      const std::string_view text = error.what();
      place->second.error = text.substr(0, text.find('\n'));
    }
    return place->second;
  }

  Catalog catalog_;
  Seconds timeout_;
  Job job_;
  std::vector<Target> given_;
  std::map<std::string, Loaded> loaded_;
};

/// `fuzz` measures its findings as it ends. Any other is measured here, if its target can be run.
/// Returns why it could not be, if so.
std::string measure_if_need_be(NamedTargets& targets, SavedCase& saved) {
  FindingRecord& record = *saved.file.finding;
  if (saved.file.content.expect_error || (record.behaviour && record.behaviour->cases > 0))
    return "";
  const KnownEntry entry{
      saved.path.string(), record.target,      symptoms_in(record), needs_in(record), "",
      saved.path,          saved.file.content, record.flaky,        record.behaviour, record};
  std::string why_not;
  for (Remeasured& measured : targets.measure(entry, why_not)) {
    if (!measured.behaviour) continue;
    record.behaviour = std::move(measured.behaviour);
    record.also.clear();
    for (const Symptom& symptom : measured.also)
      record.also.emplace_back(name_of(symptom.check), symptom.output);
    return "";
  }
  return why_not.empty() ? "its case does not fail in that way here" : why_not;
}

std::vector<SavedCase> read_findings(const Names& paths) {
  std::vector<SavedCase> cases = read_saved_cases(paths);
  if (cases.empty()) reject(paths.front(), "there is no .json case file there");
  for (const SavedCase& saved : cases) {
    if (!saved.file.finding)
      reject(saved.path.string(),
             "it has no \"finding\"; accept a file that fuzz or minimize saved");
  }
  return cases;
}

/// Gives each case a note, which keeps it from being pruned, and the path that the list will name.
void keep_cases(const KnownArguments& arguments, std::vector<SavedCase>& cases) {
  std::optional<CaseCopier> copier;
  if (!arguments.corpus.empty()) copier.emplace(arguments.corpus);
  for (SavedCase& saved : cases) {
    const bool has_note = !saved.file.content.note.empty();
    if (!has_note) saved.file.content.note = "Known: " + arguments.reason;
    if (copier) {
      saved.path = copier->copy(saved);
    } else if (!has_note) {
      write_case_file(saved.path, saved.file);
    }
  }
}

int run_accept(const KnownArguments& arguments) {
  if (arguments.reason.find_first_not_of(" \t\r\n") == std::string::npos)
    reject("--reason", "say why it is accepted, or give a link");
  std::vector<SavedCase> cases = read_findings(arguments.paths);
  // A list that cannot be read is reported before any case is changed.
  if (std::error_code error; std::filesystem::exists(arguments.known, error))
    read_known_list(arguments.known);
  NamedTargets targets(arguments);
  Names unmeasured;
  for (SavedCase& saved : cases) unmeasured.push_back(measure_if_need_be(targets, saved));
  keep_cases(arguments, cases);
  KnownListEditor list(arguments.known);
  std::string text;
  for (size_t i = 0; i < cases.size(); ++i) {
    const FindingRecord& record = *cases[i].file.finding;
    const auto result = list.accept(cases[i].path, record, arguments.reason);
    constexpr std::array kVerbs{"accepted", "accepted as it now is:", "already listed:"};
    text += fmt::format("{} {}\n", kVerbs[static_cast<size_t>(result)], cases[i].path.string());
    if (result == KnownListEditor::Result::listed) continue;
    if (record.needs.empty()) {
      text += fmt::format("  it needs nothing, so it will account for any failure like it on {}\n",
                          record.target);
    }
    if (!unmeasured[i].empty()) {
      text += fmt::format(
          "  how often it fails is not recorded ({}); run `corpus refresh` where it can be\n",
          unmeasured[i]);
    }
  }
  list.write();
  print(text);
  return kExitClean;
}

/// Returns whether the entry could be tested on each of its targets.
bool refresh_entry(KnownListEditor& list, size_t index, const std::vector<Remeasured>& measured,
                   const std::string& why_not, std::string& text) {
  const KnownEntry& entry = list.entries()[index];
  std::optional<Behaviour> behaviour;
  std::string remarks;
  Names doubts;
  if (measured.empty())
    doubts.push_back(why_not.empty() ? "it names no target of its op" : why_not);
  for (const Remeasured& own : measured) {
    if (!own.state.doubt.empty()) doubts.push_back(own.state.doubt);
    if (!own.growth.empty())
      remarks += "  it has grown, and is accepted as it now is: " + own.growth + "\n";
    if (own.behaviour) behaviour = behaviour ? worse_of(*behaviour, *own.behaviour) : own.behaviour;
  }
  for (const std::string& doubt : doubts)
    text += fmt::format("not tested: {}: {}\n", entry.path.string(), doubt);
  if (!behaviour) {
    if (doubts.empty())
      text += fmt::format("fixed: {}; take it off the list\n", entry.path.string());
    return doubts.empty();
  }
  Symptoms also;
  for (const Symptom& symptom : std::span(entry.symptoms).subspan(1)) {
    if (std::ranges::any_of(measured,
                            [&](const Remeasured& own) { return contains(own.also, symptom); })) {
      also.push_back(symptom);
    } else if (is_of_values(symptom.check)) {
      remarks +=
          fmt::format("  it no longer accounts for {} in {}: no experiment ties that to it\n",
                      name_of(symptom.check), symptom.output);
    }
  }
  list.record(index, also, *behaviour);
  text += fmt::format("refreshed {} on {}\n{}", entry.path.string(),
                      counted(behaviour->cases, "case"), remarks);
  return doubts.empty();
}

int run_refresh(const KnownArguments& arguments) {
  read_known_list(arguments.known);  // unlike `accept`, this needs one
  NamedTargets targets(arguments);
  KnownListEditor list(arguments.known);
  std::string text;
  bool complete = true;
  bool any = false;
  for (size_t i = 0; i < list.entries().size(); ++i) {
    std::string why_not;
    const std::vector<Remeasured> measured = targets.measure(list.entries()[i], why_not);
    if (measured.empty() && !arguments.targets.empty()) continue;
    any = true;
    complete = refresh_entry(list, i, measured, why_not, text) && complete;
  }
  if (!any && !arguments.targets.empty())
    reject(arguments.known, "no entry names one of those targets");
  list.write();
  print(text);
  return complete ? kExitClean : kExitCouldNotTest;
}

}  // namespace

void add_known_commands(Command& corpus) {
  const auto a = std::make_shared<KnownArguments>();
  constexpr auto kRequired = Command::Need::required;

  Command accept =
      corpus.add_command("accept", "Add saved findings to a known list",
                         "kernfuzz corpus accept case.json --known known.json --reason 'Bug 12'");
  accept.texts("path", "PATH", "Saved findings, or folders of them", a->paths, kRequired);
  accept.text("--known", "FILE", "The list; it is created if need be", a->known, kRequired);
  accept.text("--reason", "TEXT", "Why they are accepted, or a link", a->reason, kRequired);
  accept.text("--corpus", "DIR", "Copy the cases there, and list the copies", a->corpus);
  add_timeout_option(accept, a->timeout);
  add_target_options(accept, a->target_options);
  accept.on_run([a] { return run_accept(*a); });

  Command refresh =
      corpus.add_command("refresh", "Record how the faults of a known list behave today",
                         "kernfuzz corpus refresh --known known.json");
  refresh.texts("target", "TARGET",
                "Only the entries for these (default: those that the entries name)", a->targets);
  refresh.text("--known", "FILE", "The list", a->known, kRequired);
  add_timeout_option(refresh, a->timeout);
  add_target_options(refresh, a->target_options);
  refresh.on_run([a] { return run_refresh(*a); });
}

}  // namespace kernfuzz
