#include "core/runner/spawn.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

namespace kernfuzz {
namespace {

std::vector<std::string> environment_with(const std::vector<std::string>& settings) {
  const auto name_in = [](std::string_view entry) { return entry.substr(0, entry.find('=')); };
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  for (const std::string& setting : settings) {
    std::erase_if(entries,
                  [&](const std::string& old) { return name_in(old) == name_in(setting); });
    if (name_in(setting) != setting) entries.push_back(setting);
  }
  return entries;
}

}  // namespace

pid_t spawn(std::vector<std::string> command, const SpawnOptions& options) {
  // The copies lie above all that the child is given, so that no dup2 overwrites another's source.
  std::map<int, Descriptor> copies;
  for (const auto& [theirs, ours] : options.descriptors) {
    const int lowest = options.descriptors.rbegin()->first + 1;
    copies[theirs] = {fcntl(ours, F_DUPFD_CLOEXEC, lowest), "fcntl"};
  }
  std::vector<std::string> environment = environment_with(options.settings);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [theirs, copy] : copies)
    posix_spawn_file_actions_adddup2(&actions, copy.get(), theirs);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (options.own_process_group) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = -1;
  const int error =
      posix_spawnp(&pid, command[0].c_str(), &actions, &attributes, argument_vector(command).data(),
                   argument_vector(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot start " + command[0]);
  return pid;
}

bool has_ended(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

std::optional<int> wait_for(pid_t pid) {
  int status = 0;
  while (waitpid(pid, &status, 0) != pid) {
    if (errno != EINTR) return std::nullopt;
  }
  return status;
}

std::string ending_text(int status) {
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

std::vector<char*> argument_vector(std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  return arguments;
}

Pipe open_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) ends = {-1, -1};
  return {{ends[0], "pipe"}, {ends[1], "pipe"}};
}

}  // namespace kernfuzz
