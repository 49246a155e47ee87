#include "cases/error.hpp"
#include "cli/case_view.hpp"
#include "cli/commands.hpp"
#include "cli/finding_text.hpp"
#include "cli/report/minimized.hpp"
#include "cli/report_paths.hpp"
#include "cli/status_line.hpp"
#include "cli/target_options.hpp"
#include "cli/text.hpp"
#include "fuzz/corpus.hpp"
#include "fuzz/explain_findings.hpp"
#include "minimize/minimize.hpp"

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
};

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
  const Import& in = a.import;
  for (const Names& specs : {Names{a.case_path}, in.masks, in.cu_seqlens, in.lengths, in.tensors}) {
    for (const std::string& spec : specs) {
      const std::string bare = spec.substr(spec.find('=') + 1);
      for (const std::string& input :
           {spec, spec.substr(0, spec.rfind(':')), bare, bare.substr(0, bare.rfind(':'))}) {
        if (fs::equivalent(input, a.out, error) || fs::equivalent(input, sidecar, error))
          reject(a.out, "it would replace the input {}; choose another name", input);
      }
    }
  }
}

void check_json_path(const MinimizeArguments& a) {
  CommandFiles files = files_of({a.target, a.out, a.corpus}, a.target_options);
  if (!a.out.empty()) files.named.push_back(Path(a.out).replace_extension(".safetensors"));
  for (const Names& specs :
       {a.import.masks, a.import.cu_seqlens, a.import.lengths, a.import.tensors})
    files.named.insert(files.named.end(), specs.begin(), specs.end());
  files.cases = {a.case_path};
  check_report_path("--json", a.json, files);
  if (std::error_code error; holds_a_report(a.json)) fs::remove(fs::canonical(a.json), error);
}

std::string source_note(const MinimizeArguments& a, const SavedCall& call,
                        const std::string& origin) {
  std::string note = a.case_path;
  for (const auto& [label, text] : call.reading) {
    if (label != "empty") note += fmt::format("{}{}: {}", note.empty() ? "" : "\n", label, text);
  }
  return fmt::format("Minimized from {}{}{}", origin, origin.empty() ? "" : " of\n", note);
}

void save_minimum(const MinimizeArguments& a, TargetReport& report) {
  if (a.out.empty()) {
    Corpus(a.corpus).save({&report});
    return;
  }
  Finding& finding = report.findings.front();
  write_case_file(a.out, {finding.repro(), record_of(*report.target, finding)});
  finding.path = a.out;
}

int report_no_failure(const Minimized& result, const Attempts& attempts) {
  print(no_failure_text(result, attempts));
  // Unrelated ones were judged too, so the answer is still that this input is not the cause.
  if (result.passed() > 0 || result.unrelated > 0) return kExitFindings;
  complain(fmt::format("not one case made from this input was judged on {}",
                       result.report.target->label));
  return kExitCouldNotTest;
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
  print(file ? fmt::format("input: {}, {}, {}\n", a.case_path, name_of(file->content.dtype),
                           size_text(file->content))
             : "input\n");
  for (const auto& [label, text] : call.reading) print(field(label, text));
  print("\n");

  catch_interrupts();
  StatusLine progress(Seconds(2));
  const auto search_start = Clock::now();
  MinimizeOptions options{
      .timeout = a.timeout,
      .stop = [&] { return interrupted_at() || (a.time && Clock::now() - search_start > *a.time); },
      .on_progress =
          [&](const std::string& stage, const Case& c) {
            progress.show([&] { return stage + ": " + size_text(c); });
          }};
  if (file) options.wanted = file->finding;
  const Attempts attempts =
      file ? attempts_of(file->content) : attempts_of(target.domain, call, a.seed, a.variants);
  const Minimized result = minimize(job, target, attempts, options);
  Report report{{result.report}, 0, a.seed, interrupted_at().has_value()};
  std::string save_error;
  for (Finding& finding : report.targets[0].findings) {
    finding.smallest.note = source_note(a, call, result.origin) +
                            (finding.smallest.note.empty() ? "" : "\n" + finding.smallest.note);
    if (!finding.original && file && file->finding) finding.original = file->finding->original;
    try {
      save_minimum(a, report.targets[0]);
    } catch (const InputError& error) {
      save_error = error.what();
    }
  }
  explain_findings(job, report.targets, a.timeout, options.stop);
  progress.clear();
  report.seconds = Seconds(Clock::now() - start).count();
  if (!a.json.empty()) write_atomically(a.json, minimize_json(report, call));
  if (result.report.findings.empty()) return report_no_failure(result, attempts);
  const Finding& finding = report.targets[0].findings.front();
  if (!result.origin.empty()) print(fmt::format("it fails on {}\n\n", result.origin));
  print(finding_text(target, finding));
  if (!save_error.empty()) throw InputError(save_error);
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
  command.duration("--time", "Stop then, and write the best so far",
                   [a](Seconds time) { a->time = time; });
  command.count("--cases", 0, 1U << 30U,
                "Random variants to try, if plain values pass (default: 400)",
                [a](uint64_t n) { a->variants = static_cast<int64_t>(n); });
  command.count("--seed", 0, UINT64_MAX, "Of the values that are made up (default: 0)",
                [a](uint64_t seed) { a->seed = seed; });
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
