#include <fmt/format.h>

#include "cases/error.hpp"
#include "cases/json_reader.hpp"
#include "cli/commands.hpp"
#include "cli/export/export.hpp"
#include "cli/target_options.hpp"
#include "cli/text.hpp"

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
  TargetOptions target_options;
};

void expect_no_input_replaced(const ExportArguments& arguments, const Target& target) {
  std::error_code absent;
  const Path out = arguments.out;
  Names inputs = target.build.sources;
  inputs.push_back(arguments.path);
  inputs.push_back(file_of(target));
  const Path beside = Path(arguments.path).parent_path() / out.filename();
  if (exists(out, absent) && std::filesystem::is_regular_file(arguments.path, absent) &&
      read_text(arguments.path).find(json_string(out.filename().string())) != std::string::npos) {
    inputs.push_back(beside);
  }
  for (const std::string& input : inputs) {
    if (equivalent(out, input, absent))
      reject("--out", "{} is part of the case or the target; name another file", arguments.out);
  }
}

std::string exported_test(const ExportArguments& arguments, const Target& target,
                          const ExportPlan& plan) {
  const bool python = arguments.format == ExportFormat::pytest;
  const std::string usual_name = python ? "test_kernel.py" : "kernel_test.cpp";
  const ExportRequest request{
      target, own_prefix(), arguments.out.empty() ? usual_name : arguments.out, arguments.timeout};
  ExportedTest test = test_file(request, plan, python ? Language::python : Language::cpp);
  if (test.literals > kReadableLiterals) {
    complain(fmt::format("the test holds {} numbers; `minimize` may make the case smaller",
                         grouped(test.literals)));
  }
  if (python && target.label == "torch.mha" && plan.failure) {
    complain("torch.mha is the C++ module; if Python's passes this test, export it --as gtest");
  }
  return std::move(test.text);
}

int run_export(const ExportArguments& arguments) {
  const bool tensors = arguments.format == ExportFormat::safetensors;
  if (tensors && arguments.out.empty()) reject("--out", "a safetensors file needs a name");
  const CaseFile file = read_case_file(arguments.path);
  Job job;
  const Target target = one_target(catalog_for(arguments.target_options), arguments.target, job);
  const Op op = target.domain.declaration().op;
  if (op != file.content.op) {
    reject(arguments.path, "it is a case of {}, and {} computes {}", name_of(file.content.op),
           target.label, name_of(op));
  }
  if (!arguments.out.empty()) expect_no_input_replaced(arguments, target);

  const ExportPlan plan = plan_export(job, target, file, arguments.timeout);
  const std::string bytes =
      tensors ? tensors_file(target, plan) : exported_test(arguments, target, plan);
  const std::string outcome = plan.failure ? fmt::format("fails on {} ({})", target.label,
                                                         name_of(plan.failure->symptom.check))
                                           : "passes on " + target.label;
  if (arguments.out.empty()) {
    print_code(bytes);
    if (!plan.failure) complain("the case " + outcome + ", and so does this test");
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
  add_timeout_option(command, a->timeout);
  add_target_options(command, a->target_options);
  command.on_run([a] { return run_export(*a); });
}

}  // namespace kernfuzz
