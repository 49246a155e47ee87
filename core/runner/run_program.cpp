#include "core/runner/run_program.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <system_error>

#include "core/base/error.hpp"
#include "core/runner/spawn.hpp"
#include "core/runner/worker.hpp"

namespace kernfuzz {
namespace {

std::map<int, int> descriptors_for(Capture capture, int pipe) {
  if (capture == Capture::nothing) return {{STDOUT_FILENO, STDERR_FILENO}};
  if (capture == Capture::output) return {{STDOUT_FILENO, pipe}};
  if (capture == Capture::output_and_errors) return {{STDOUT_FILENO, pipe}, {STDERR_FILENO, pipe}};
  return {};
}

std::string read_to_end(const Descriptor& reader) {
  std::string bytes;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = read(reader.get(), block.data(), block.size())) != 0;) {
    if (count < 0 && errno != EINTR) break;
    if (count > 0) bytes.append(block.data(), count);
  }
  return bytes;
}

std::atomic<pid_t> command_pid = 0;
std::atomic<int> held_signal = 0;
volatile std::sig_atomic_t was_signalled = 0;

void send_held_signal() {
  if (command_pid == 0) return;
  if (const int signal = held_signal.exchange(0); signal != 0) kill(command_pid, signal);
}

/// Ctrl-C reaches the command from the terminal. A signal that was sent to kernfuzz alone does not.
void pass_signal_on(int signal, siginfo_t* info, void* /*context*/) {
  was_signalled = 1;
  if (info->si_code != SI_KERNEL) held_signal = signal;
  send_held_signal();
}

/// The command may run before its pid is known. A signal that is ignored, as under nohup, stays so.
void hold_signals() {
  command_pid = 0;
  struct sigaction action{};
  action.sa_sigaction = pass_signal_on;
  action.sa_flags = SA_SIGINFO;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    struct sigaction old{};
    sigaction(signal, nullptr, &old);
    if (old.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
}

void pass_signals_to(pid_t pid) {
  command_pid = pid;
  send_held_signal();
}

}  // namespace

ProgramResult run_program(const Names& command, const Names& settings, Capture capture,
                          std::string_view advice, void (*on_start)(pid_t)) {
  Pipe pipe = open_pipe();
  pid_t pid = -1;
  try {
    const Descriptor writer = std::move(pipe.writer);  // while ours is open, reading never ends
    pid = spawn(command, {descriptors_for(capture, writer.get()), settings});
  } catch (const std::system_error& error) {
    throw TargetError(
        fmt::format("cannot run {}: {}{}", command[0], error.code().message(), advice));
  }
  if (on_start != nullptr) on_start(pid);
  std::string output = read_to_end(pipe.reader);
  const std::optional<int> status = wait_for(pid);
  if (!status) throw TargetError(fmt::format("cannot wait for {}", command[0]));
  return {*status, std::move(output)};
}

int run_in_foreground(const Names& command, const Names& settings) {
  hold_signals();
  try {
    const int status =
        run_program(command, settings, Capture::left_alone, "", pass_signals_to).status;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  } catch (const TargetError& error) {
    throw InputError(error.what());
  }
}

bool was_signalled_in_foreground() { return was_signalled != 0; }

Names concatenated(std::initializer_list<Names> lists) {
  Names all;
  for (const Names& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Names split_at(std::string_view text, std::string_view separators) {
  Names parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start) parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

}  // namespace kernfuzz
