#include "cli/commands/commands.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"

namespace kernfuzz {
namespace {

int run(int argc, char** argv) {
  hold_standard_streams();
  keep_freed_memory();
  Command program("Finds the inputs on which an attention or norm kernel is wrong.",
                  "Exit codes: 0 passed, 1 failed, 2 bad usage or input, 3 incomplete.\n\n"
                  "Example: kernfuzz fuzz pytorch.mha --time 10s");
  for (const auto add : {add_targets_command, add_ops_command, add_fuzz_command, add_replay_command,
                         add_capture_command, add_minimize_command, add_verify_command,
                         add_nightly_command, add_emulate_command, add_show_command,
                         add_export_command, add_corpus_command, add_new_command}) {
    add(program);
  }
  const int code = program.run(argc, argv);
  if (const std::string failure = stdout_failure(); !failure.empty()) throw InputError(failure);
  return code;
}

}  // namespace
}  // namespace kernfuzz

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only if stderr is broken
  kernfuzz::survive_file_size_limit();
  try {
    return kernfuzz::run(argc, argv);
  } catch (const kernfuzz::InputError& error) {
    kernfuzz::complain(error.what());
    return kernfuzz::kExitBadInput;
  } catch (const std::exception& error) {
    kernfuzz::complain(error.what());
    return kernfuzz::kExitCouldNotTest;
  }
}
