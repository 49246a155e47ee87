#include "cli/commands/commands.hpp"
#include "cli/commands/report_paths.hpp"
#include "cli/commands/target_options.hpp"
#include "cli/report/emulation_report.hpp"
#include "cli/report/text.hpp"
#include "core/runner/emulated_command.hpp"

namespace kernfuzz {
namespace {

struct EmulateArguments {
  Names command;
  std::string arch = emulated_architectures().front();
  Seconds timeout{};
  std::string json;
};

int emulate(const EmulateArguments& arguments) {
  check_report_path("--json", arguments.json, {});
  const EmulatedRun run =
      run_emulated(arguments.command, own_prefix(), arguments.arch, arguments.timeout);
  for (const std::string& line : emulation_lines(run)) complain(line);
  if (!arguments.json.empty()) write_atomically(arguments.json, emulation_json(run));
  return run.exit_code();
}

}  // namespace

void add_emulate_command(Command& program) {
  Command command = program.add_command(
      "emulate", "Run any CUDA program or test suite on the emulator, with its checks",
      "kernfuzz emulate -- pytest tests/test_kernels.py");
  const auto a = std::make_shared<EmulateArguments>();
  command.command_words("command", "The program and its arguments, after --", a->command);
  add_arch_option(command, "The GPU to emulate (default: sm_80)", a->arch);
  a->timeout = Seconds(10);
  command.duration("--timeout",
                   "A kernel hangs if no block ends in 10 million warp instructions for each "
                   "second of this (default: 10s)",
                   [a](Seconds timeout) { a->timeout = timeout; });
  command.text("--json", "FILE", "Also write what the emulator saw to this file, as JSON", a->json);
  command.on_run([a] { return emulate(*a); });
}

}  // namespace kernfuzz
