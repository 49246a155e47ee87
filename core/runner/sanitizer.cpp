#include "core/runner/sanitizer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/runner/nvcc.hpp"
#include "core/runner/worker.hpp"

namespace kernfuzz {
namespace {

/// What the tool is told to exit with if it has found an error.
constexpr int kSanitizerStatus = 86;
constexpr Seconds kLeastTimeToReport{5};

/// It counts these among the errors that it has found.
constexpr std::array<std::string_view, 5> kOwnErrors{
    "Internal Sanitizer Error", "didn't track the launch", "Error: Device not supported",
    "Error: Failed to initialize", "before first instrumented API call"};

Check check_of_tool(const std::string& tool) {
  if (tool == "memcheck") return Check::out_of_bounds;
  return tool == "initcheck" ? Check::buffer_independence : Check::race;
}

}  // namespace

Names sanitizer_command(const std::string& tool) {
  const Path program = find_cuda_tool("compute-sanitizer");
  if (program.empty()) throw TargetError("there is no compute-sanitizer on PATH or in CUDA_HOME");
  // It knows only whole allocations, so no framework may carve its tensors out of a pool.
  Names command{"env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "XLA_PYTHON_CLIENT_ALLOCATOR=platform"};
  // To initcheck, poison would be data. A plugin with an allocator of its own learns that here.
  if (tool == "initcheck") command.emplace_back("KERNFUZZ_NO_POISON=1");
  command.insert(command.end(),
                 {program, "--tool", tool, "--error-exitcode", std::to_string(kSanitizerStatus),
                  "--print-limit", "2", "--show-backtrace", "device", "--report-api-errors", "no"});
  // Without it, an overrun of one tensor lands unseen in the next.
  if (tool == "memcheck") command.insert(command.end(), {"--padding", "32768"});
  // The worker copies whole outputs back, with the elements that a kernel may leave undefined.
  if (tool == "initcheck") command.insert(command.end(), {"--check-api-memory-access", "no"});
  return command;
}

std::optional<CallFault> sanitizer_verdict(Process& process, const std::string& tool,
                                           Seconds timeout) {
  const std::string ending = process.timed_out()
                                 ? process.finish()
                                 : process.dismiss(std::max(timeout, kLeastTimeToReport));
  const std::string output = process.take_output();
  const bool has_own_error = std::ranges::any_of(
      kOwnErrors, [&](std::string_view words) { return output.find(words) != std::string::npos; });
  if (!has_own_error && process.exited_with(0)) return std::nullopt;
  if (!has_own_error && process.exited_with(kSanitizerStatus))
    return CallFault{check_of_tool(tool), "",
                     fmt::format("compute-sanitizer's {} says:\n{}", tool, output)};
  throw TargetError(with_output(
      fmt::format("compute-sanitizer gave no verdict (a replay without it shows whether the "
                  "target crashes or hangs by itself): it {}",
                  process.timed_out() ? "did not finish in time" : ending),
      output));
}

}  // namespace kernfuzz
