#include <fmt/format.h>

#include <fstream>

#include "cli/commands/commands.hpp"
#include "cli/commands/report_paths.hpp"
#include "cli/export/export.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"

namespace kernfuzz {
namespace {

enum class ExportFormat : uint8_t { pytest, gtest, safetensors };

/// Past this many numbers, nobody reads the test.
constexpr int64_t kReadableLiterals = 2000;

struct ExportArguments {
  std::string target;
  std::string path;
  ExportFormat format = ExportFormat::pytest;
  std::string out;
  Seconds timeout{};
  bool replay = false;
  TargetOptions target_options;
};

/// Whether a file that is there is of the kind that is about to be written.
bool is_earlier_output(const Path& out, ExportFormat format) {
  if (format == ExportFormat::safetensors) return out.extension() == ".safetensors";
  std::string start(64, '\0');
  std::ifstream(out).read(start.data(), std::ssize(start));
  const std::string stem = out.stem();
  return start[0] == '\0' || start.find(kExportSignature) != std::string::npos ||
         (out.extension() == (format == ExportFormat::pytest ? ".py" : ".cpp") &&
          (stem.starts_with("test_") || stem.ends_with("_test")));
}

void expect_no_input_replaced(const ExportArguments& arguments) {
  CommandFiles files = files_of({arguments.target}, arguments.target_options);
  files.cases = {arguments.path};
  if (file_replaced_by(arguments.out, files))
    reject("--out", "{} is part of the case or the target; name another file", arguments.out);
  // The target may include or import it.
  if (holds_code_or_tensors(arguments.out) && !is_earlier_output(arguments.out, arguments.format))
    reject("--out", "{} holds code or tensors, and is no test; name another file", arguments.out);
}

void copy_headers(const Path& folder) {
  for (const char* header : {"kernfuzz/abi.h", "kernfuzz/target.hpp", "dlpack/dlpack.h"})
    write_atomically(folder / header, read_bytes(own_prefix() / "include" / header));
}

std::string exported_test(const ExportArguments& arguments, Job& job, const Target& target,
                          const ExportPlan& plan) {
  const bool python = arguments.format == ExportFormat::pytest;
  const std::string usual_name = python ? "test_kernel.py" : "kernel_test.cpp";
  // A name such as /dev/stdout says nothing of where the test will lie.
  const bool has_place = can_be_rewritten(arguments.out);
  const Path out = absolute(Path(has_place ? arguments.out : usual_name));
  const ExportRequest request{job,
                              target,
                              own_prefix(),
                              out.filename(),
                              out.parent_path(),
                              arguments.timeout,
                              arguments.replay};
  ExportedTest test = test_file(request, plan, python ? Language::python : Language::cpp);
  if (test.literals > kReadableLiterals) {
    complain(fmt::format("the test holds {} numbers; `minimize` may make the case smaller",
                         grouped(test.literals)));
  }
  if (!plan.failures.empty()) std::ranges::for_each(test.notes, complain);
  if (!test.obstacle.empty()) complain("the test needs kernfuzz, since " + test.obstacle);
  if (test.needs_headers && has_place) copy_headers(out.parent_path() / kHeadersFolder);
  if (test.needs_headers && !has_place)
    complain(
        fmt::format("the test needs the folder {} beside it, which --out writes", kHeadersFolder));
  return std::move(test.text);
}

int run_export(const ExportArguments& arguments) {
  const bool tensors = arguments.format == ExportFormat::safetensors;
  if (tensors && arguments.out.empty()) reject("--out", "a safetensors file needs a name");
  if (tensors && arguments.replay) reject("--replay", "it is for a test, and not for tensors");
  const CaseFile file = read_case_file(arguments.path);
  Job job;
  const Target target = one_target(catalog_for(arguments.target_options), arguments.target, job);
  const Op* op = target.domain.declaration().op;
  if (op != file.content.op) {
    reject(arguments.path, "it is a case of {}, and {} computes {}", name_of(file.content.op),
           target.label, name_of(op));
  }
  if (!arguments.out.empty()) expect_no_input_replaced(arguments);

  const ExportPlan plan = plan_export(job, target, file, arguments.timeout);
  const std::string bytes =
      tensors ? tensors_file(target, plan) : exported_test(arguments, job, target, plan);
  const bool fails = !plan.failures.empty();
  const std::string outcome =
      fails ? fmt::format("fails on {} ({})", target.label, name_of(*plan.check))
            : "passes on " + target.label;
  for (const Symptom& symptom : fails ? plan.not_shown : Symptoms{}) {
    complain(
        fmt::format("the finding also had {}{}{}, which no case shows now; the test checks for it "
                    "all the same, but may miss it",
                    name_of(symptom.check), symptom.output.empty() ? "" : " in ", symptom.output));
  }
  if (arguments.out.empty()) {
    print_code(bytes);
    if (!fails) complain("the case " + outcome + ", and so does this test");
  } else {
    write_atomically(arguments.out, bytes);
    print(fmt::format("wrote {}, which {}\n", arguments.out, outcome));
  }
  return kExitClean;
}

}  // namespace

void add_export_command(Command& program) {
  Command command =
      program.add_command("export", "Turn a case into a standalone test",
                          "kernfuzz export my_norm.py case.json --as pytest --out test_case.py");
  const auto a = std::make_shared<ExportArguments>();
  command.text("target", "TARGET", kTargetHelp, a->target, Command::Need::required);
  command.text("case", "CASE", "A case file", a->path, Command::Need::required);
  command.choice(
      "--as", {"pytest", "gtest", "safetensors"}, "What to write",
      [a](size_t index) { a->format = static_cast<ExportFormat>(index); }, Command::Need::required);
  command.text("--out", "FILE", "Where to write it (default for a test: stdout)", a->out);
  command.flag("--replay", "Write a test that runs kernfuzz replay, and so needs no GPU",
               a->replay);
  add_timeout_option(command, a->timeout);
  add_target_options(command, a->target_options);
  command.on_run([a] { return run_export(*a); });
}

}  // namespace kernfuzz
