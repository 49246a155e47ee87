#include "cli/commands/commands.hpp"
#include "cli/commands/report_paths.hpp"
#include "cli/commands/status_line.hpp"
#include "cli/commands/target_options.hpp"
#include "cli/report/case_view.hpp"
#include "cli/report/document.hpp"
#include "cli/report/minimized.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "fuzz/campaign/explain_findings.hpp"
#include "fuzz/findings/corpus.hpp"
#include "fuzz/minimize/minimize.hpp"
#include "fuzz/minimize/real_values.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

struct MinimizeArguments {
  std::string target;
  TargetOptions target_options;
  std::string case_path;
  Import import;
  std::string out;
  std::string corpus = "corpus";
  std::string json;
  std::optional<Seconds> time;
  Seconds timeout{};
  uint64_t seed = 0;
  int64_t variants = 400;
  bool keep_input = false;
  bool verbose = false;
};

CommandFiles inputs_of(const MinimizeArguments& a) {
  CommandFiles files = files_of({a.target}, a.target_options);
  for (const Names& specs :
       {a.import.masks, a.import.cu_seqlens, a.import.lengths, a.import.tensors})
    files.named.insert(files.named.end(), specs.begin(), specs.end());
  files.cases = {a.case_path};
  return files;
}

// Large tensors go to a file beside the case, which might be the very file that the user gave.
void check_out_path(const MinimizeArguments& a) {
  std::error_code error;
  if (fs::is_directory(a.out, error)) reject(a.out, "--out needs a file, and this is a folder");
  if (!fs::exists(a.out, error)) expect_writable_folder(Path(a.out).parent_path());
  const Path sidecar = Path(a.out).replace_extension(".safetensors");
  if (sidecar == Path(a.out))
    reject(a.out, "a case file is JSON; `export --as safetensors` writes its tensors");
  if (fs::exists(sidecar, error) && !fs::exists(a.out, error))
    reject(a.out, "its large tensors would replace {}; choose another name", sidecar.string());
  for (const Path& written : {Path(a.out), sidecar}) {
    if (const std::optional<Path> input = file_replaced_by(written, inputs_of(a)))
      reject(a.out, "it would replace the input {}; choose another name", input->string());
  }
  // The target may include or import it.
  if (holds_code_or_tensors(a.out))
    reject(a.out, "it would replace code or tensors; choose another name");
}

void check_json_path(const MinimizeArguments& a) {
  CommandFiles files = inputs_of(a);
  files.named.insert(files.named.end(), {a.out, a.corpus});
  if (!a.out.empty()) files.named.push_back(Path(a.out).replace_extension(".safetensors"));
  check_report_path("--json", a.json, files);
  if (std::error_code error; holds_a_report(a.json)) fs::remove(fs::canonical(a.json), error);
}

/// Throws InputError if it is not saved.
void save_minimum(const MinimizeArguments& a, const Attempts& attempts, TargetReport& report) {
  Finding& finding = report.findings.front();
  TargetReport saved{report.target, {}, {finding}};
  if (!a.keep_input && !attempts.real_tensors.empty()) saved.findings.front().original.reset();
  if (a.out.empty()) {
    Corpus(a.corpus).save({&saved});
  } else {
    write_case_file(a.out, {finding.repro(), record_of(*report.target, saved.findings.front())});
  }
  finding.path = a.out.empty() ? saved.findings.front().path : Path(a.out);
}

int report_no_failure(const Minimized& result, const Outcome& outcome) {
  print(no_failure_text(result, outcome));
  for (const std::string& reason : outcome.untested) complain(reason);
  return outcome.untested.empty() ? kExitFindings : kExitCouldNotTest;
}

/// Says why the case is not saved or shown, if it holds too much of the user's own data for that.
std::string reason_to_withhold(const MinimizeArguments& a, const Minimized& result) {
  constexpr int64_t kMostRealValues = 256;
  if (a.keep_input || result.report.findings.empty()) return "";
  const int64_t count =
      count_telling_values(result.report.findings.front().repro(), result.real_tensors);
  if (count <= kMostRealValues) return "";
  return fmt::format(
      "the case was not saved: it still holds {} values of your {}, as it did not fail with "
      "made-up ones. Pass --keep-input to save it all the same",
      grouped(count), listed(result.real_tensors));
}

void print_reading(const MinimizeArguments& a, const std::optional<CaseFile>& file,
                   const SavedCall& call) {
  print(file ? fmt::format("input: {}, {}, {}\n", a.case_path, name_of(file->content.dtype),
                           size_text(file->content))
             : "input\n");
  for (const auto& [label, text] : call.reading) print(field(label, text));
  print("\n");
}

void follow_saved_finding(const CaseFile& file, MinimizeOptions& options) {
  options.wanted = file.finding;
  const auto check = file.finding ? check_named(file.finding->check) : std::nullopt;
  options.seeks_wrong_values = check && family_of(*check) == Check::mismatch;
}

int run_minimize(const MinimizeArguments& a) {
  if (a.case_path.empty() ? a.import.empty() : a.import != Import{})
    reject("minimize",
           "give either a case file alone, or any of --mask, --cu-seqlens and --tensors");
  check_json_path(a);
  a.out.empty() ? expect_writable_folder(a.corpus) : check_out_path(a);
  const auto start = Clock::now();
  const std::optional<CaseFile> file =
      a.case_path.empty() ? std::nullopt : std::optional(read_case_file(a.case_path));
  Job job;
  const Target target = one_target(catalog_for(a.target_options), a.target, job);
  if (file && file->content.op != target.domain.declaration().op)
    reject(a.case_path, "it is a case of {}, and {} is {}", name_of(file->content.op), target.label,
           name_of(target.domain.declaration().op));
  const SavedCall call =
      file ? masks_of(file->content) : read_saved_call(a.import, target.domain.declaration());
  print_reading(a, file, call);

  catch_interrupts();
  StatusLine progress(Seconds(2));
  const auto search_start = Clock::now();
  MinimizeOptions options{
      .timeout = a.timeout,
      .keep_values = a.keep_input,
      .stop = [&] { return interrupted_at() || (a.time && Clock::now() - search_start > *a.time); },
      .on_progress =
          [&](const std::string& stage, const Case& c) {
            progress.show([&] { return stage + ": " + size_text(c); });
          }};
  if (file) follow_saved_finding(*file, options);
  const Attempts attempts =
      file ? attempts_of(file->content) : attempts_of(target.domain, call, a.seed, a.variants);
  const Minimized result = minimize(job, target, attempts, options);
  Report report{{result.report}, 0, a.seed, interrupted_at().has_value()};
  const std::string withheld = reason_to_withhold(a, result);
  std::string save_error;
  for (Finding& finding : report.targets[0].findings) {
    finding.smallest.note = source_note(a.case_path, call, result, a.keep_input);
    if (!finding.original && file && file->finding) finding.original = file->finding->original;
    try {
      if (withheld.empty()) save_minimum(a, attempts, report.targets[0]);
    } catch (const InputError& error) {
      save_error = error.what();
    }
  }
  explain_findings(job, report.targets, a.timeout, options.stop);
  progress.clear();
  report.seconds = Seconds(Clock::now() - start).count();
  const Outcome outcome = outcome_of(result, attempts, report.interrupted);
  if (!a.json.empty())
    write_atomically(a.json, with_outcome(minimize_json(report, call, result), outcome));
  if (result.report.findings.empty()) return report_no_failure(result, outcome);
  const Finding& finding = report.targets[0].findings.front();
  const FindingEntry entry = entry_of(target, finding);
  if (!result.origin.empty()) print(fmt::format("it fails on {}\n\n", result.origin));
  if (!withheld.empty()) {
    print(fmt::format("{}\n{}", entry.headline, indented(entry.detail, 2)));
    throw InputError(withheld);
  }
  print(finding_text(entry, a.verbose));
  if (!save_error.empty()) throw InputError(save_error);
  print(real_values_text(result, attempts, a.keep_input));
  print(fmt::format("wrote {} in {:.1f} s\n", finding.path.string(), report.seconds));
  return kExitClean;
}

void expect_choices(const std::string& flag, const Names& values, const Names& choices) {
  for (const std::string& value : values) {
    if (!contains(choices, value))
      reject(flag, "\"{}\" is neither {} nor {}", value, choices[0], choices[1]);
  }
}

void add_import_options(Command& command, Import& in) {
  command.texts("--mask", "FILE[:name]", "A boolean, 0/1 or additive mask; may be repeated",
                in.masks);
  command.texts("--cu-seqlens", "FILE|LIST",
                "Boundaries, such as 0,5,133; twice for queries and keys", in.cu_seqlens);
  command.texts("--lengths", "FILE|LIST", "The same as lengths, such as 5,128", in.lengths);
  command.texts("--tensors", "[NAME=]FILE[:name]",
                "Real q, k and v, or activations; may be repeated", in.tensors);
  command.texts("--true-means", "allowed|blocked",
                "For all masks, or once for each (default: as the target does)", in.true_means);
  command.texts("--mask-values", "boolean|additive", "Likewise (default: by the values)",
                in.mask_values);
  command.texts("--mask-dims", "DIMS", "Likewise: Lq,Lk or B,Lk; B,Lq,Lk or H,Lq,Lk or BH,Lq,Lk",
                in.mask_dims);
  const Names layouts{"bhld", "blhd"};
  command.choice("--layout", layouts, "Of 4-D q, k and v (default: by their shapes)",
                 [&in, layouts](size_t i) { in.layout = layouts[i]; });
  command.count("--heads", 1, 1 << 16, "Splits [B*H,Lq,Lk] masks and [B,L,H*D] tensors",
                [&in](uint64_t n) { in.heads = static_cast<int64_t>(n); });
  command.count("--tokens", 1, 1U << 30U, "Of a packed call, spare ones included",
                [&in](uint64_t n) { in.tokens = static_cast<int64_t>(n); });
  command.texts("--set", "NAME=VALUE",
                "A parameter, such as eps=1e-6 or causal=top_left; may be repeated", in.settings);
}

}  // namespace

void add_minimize_command(Command& program) {
  Command command = program.add_command(
      "minimize", "Turn a saved mask, tensors or a case into the smallest failing case",
      "kernfuzz minimize pytorch.mha --mask attn_mask.pt");
  const auto a = std::make_shared<MinimizeArguments>();
  command.text("target", "TARGET", kTargetHelp, a->target, Command::Need::required);
  command.text("case", "FILE", "A case file, in place of the options that name input",
               a->case_path);
  add_import_options(command, a->import);
  command.text("--out", "FILE", "The case file to write (default: a new one in the corpus)",
               a->out);
  command.text("--corpus", "DIR", "That corpus (default: corpus)", a->corpus);
  command.flag("--keep-input", "Also save your real tensors, and their full paths, with the case",
               a->keep_input);
  command.duration("--time", "Stop then, and write the best so far",
                   [a](Seconds time) { a->time = time; });
  command.count("--cases", 0, 1U << 30U,
                "Random variants to try, if plain values pass (default: 400)",
                [a](uint64_t n) { a->variants = static_cast<int64_t>(n); });
  command.count("--seed", 0, UINT64_MAX, "Of the values that are made up (default: 0)",
                [a](uint64_t seed) { a->seed = seed; });
  add_verbose_option(command, a->verbose);
  add_timeout_option(command, a->timeout);
  command.text("--json", "FILE", "Also write the result to this file", a->json);
  add_target_options(command, a->target_options);
  command.on_run([a] {
    expect_choices("--true-means", a->import.true_means, {"allowed", "blocked"});
    expect_choices("--mask-values", a->import.mask_values, {"boolean", "additive"});
    return run_minimize(*a);
  });
}

}  // namespace kernfuzz
