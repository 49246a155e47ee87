#include <fmt/ranges.h>

#include "cli/commands/commands.hpp"
#include "cli/commands/known_commands.hpp"
#include "cli/commands/target_options.hpp"
#include "cli/report/case_view.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"
#include "fuzz/findings/corpus.hpp"
#include "fuzz/findings/known_list.hpp"
#include "fuzz/findings/tidy_corpus.hpp"
#include "fuzz/guided/pool.hpp"

namespace kernfuzz {
namespace {

struct CorpusArguments {
  Names paths;
  std::string corpus;
  std::string known;
  bool dry_run = false;
  Names targets;
  TargetOptions target_options;
  std::string pool;
  Seconds timeout{};

  Names paths_or_default() const { return paths.empty() ? Names{"corpus"} : paths; }
};

int run_corpus_list(const CorpusArguments& arguments) {
  const std::vector<SavedCase> cases = read_saved_cases(arguments.paths_or_default());
  for (const auto& [path, file] : cases) {
    const Case& c = file.content;
    std::string text = fmt::format("{}\n", path.string());
    text += field("case", fmt::format("{}, {}, {}", name_of(c.op), name_of(c.dtype),
                                      c.expect_error ? "malformed on purpose" : size_text(c)));
    if (const auto& f = file.finding) {
      text += field("failed", fmt::format("{}{}{} on {}", f->check, f->output.empty() ? "" : " in ",
                                          f->output, f->target));
      if (!f->needs.empty()) text += field("needs", fmt::format("{}", fmt::join(f->needs, ", ")));
    }
    print(c.note.empty() ? text : text + field("note", c.note));
  }
  print(counted(std::ssize(cases), "case") + "\n");
  return kExitClean;
}

int run_corpus_merge(const CorpusArguments& arguments) {
  const Path folder = arguments.corpus.empty() ? "corpus" : arguments.corpus;
  expect_writable_folder(folder);
  const std::vector<SavedCase> cases = read_saved_cases(arguments.paths);
  const std::vector<Path> added = merge_into(folder, cases);
  for (const Path& path : added) print(fmt::format("added {}\n", path.string()));
  print(fmt::format("{} of {} added to {}; the rest were duplicates\n", grouped(std::ssize(added)),
                    counted(std::ssize(cases), "case"), folder.string()));
  return kExitClean;
}

void prune_pool(const CorpusArguments& arguments) {
  TargetOptions options = arguments.target_options;
  options.build.coverage = true;
  Job job;
  for (const Target& target : catalog_for(options).resolve(arguments.targets, job)) {
    const Path folder = pool_folder(arguments.pool, target);
    const int64_t before = std::ssize(inputs_in(folder));
    const std::vector<Path> redundant = redundant_inputs(job, target, folder, arguments.timeout);
    std::error_code gone;
    for (const Path& path : arguments.dry_run ? std::vector<Path>{} : redundant) remove(path, gone);
    print(fmt::format("{}: {} {} of {} in {}\n", target.label,
                      arguments.dry_run ? "would remove" : "removed",
                      grouped(std::ssize(redundant)), counted(before, "input"), folder.string()));
  }
}

int run_corpus_prune(const CorpusArguments& arguments) {
  if (!arguments.pool.empty() && arguments.targets.empty())
    reject("--pool", "its inputs are run to see which are redundant, so name a --target");
  if (!arguments.targets.empty()) prune_pool(arguments);
  if (!arguments.targets.empty() && arguments.paths.empty()) return kExitClean;
  std::vector<Path> cited;
  Names lists;
  if (!arguments.known.empty()) lists.push_back(arguments.known);
  for (const Path folder : arguments.paths_or_default()) {
    if (std::error_code error; exists(folder / "known.json", error))
      lists.push_back(folder / "known.json");
  }
  for (const std::string& list : lists) {
    for (const KnownEntry& entry : read_known_list(list)) cited.push_back(entry.path);
  }
  const std::vector<SavedCase> cases = read_saved_cases(arguments.paths_or_default());
  const auto [redundant, tensors] = redundant_among(cases, cited);
  const char* verb = arguments.dry_run ? "would remove" : "removed";
  for (const Path& path : redundant) {
    if (!arguments.dry_run) remove_file(path);
    print(fmt::format("{} {}\n", verb, path.string()));
  }
  for (const Path& path : arguments.dry_run ? std::vector<Path>{} : tensors) remove_file(path);
  for (const std::string& folder : arguments.dry_run ? Names{} : arguments.paths_or_default())
    remove_partial_files(folder);
  print(fmt::format("{} {} of {}\n", verb, grouped(std::ssize(redundant)),
                    counted(std::ssize(cases), "case")));
  return kExitClean;
}

}  // namespace

void add_corpus_command(Command& program) {
  Command corpus = program.add_command(
      "corpus", "List, merge, prune and accept saved cases, and refresh a known list",
      "kernfuzz corpus merge shard-1 shard-2 --corpus corpus");
  const auto a = std::make_shared<CorpusArguments>();
  constexpr auto kRequired = Command::Need::required;

  Command list = corpus.add_command("list", "Show what each saved case is, and what it failed",
                                    "kernfuzz corpus list corpus/attention");
  list.texts("path", "PATH", "Case files, or folders of them (default: corpus)", a->paths);
  list.on_run([a] { return run_corpus_list(*a); });

  Command merge = corpus.add_command("merge", "Copy findings into one corpus, without duplicates",
                                     "kernfuzz corpus merge shard-1 shard-2 --corpus corpus");
  merge.texts("path", "PATH", "Case files, or folders of them", a->paths, kRequired);
  merge.text("--corpus,--out", "DIR", "Where they go (default: corpus)", a->corpus);
  merge.on_run([a] { return run_corpus_merge(*a); });

  Command prune = corpus.add_command("prune", "Remove redundant cases, never a finding's last one",
                                     "kernfuzz corpus prune corpus --dry-run");
  prune.texts("path", "PATH", "Folders of cases (default: corpus, unless --target is given)",
              a->paths);
  prune.text("--known", "FILE", "Also keep the cases that this known list names", a->known);
  prune.flag("--dry-run", "Only say what would be removed", a->dry_run);
  prune.texts("--target", "TARGET", "Prune the guided engine's inputs for it; may be repeated",
              a->targets);
  prune.text("--pool", "DIR", "Where those are (default: in the cache)", a->pool);
  add_timeout_option(prune, a->timeout);
  add_target_options(prune, a->target_options);
  prune.on_run([a] { return run_corpus_prune(*a); });

  add_known_commands(corpus);
}

}  // namespace kernfuzz
