#include "core/runner/run_program.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "core/runner/worker.hpp"

namespace kernfuzz {
namespace {

Names environment_with(const Names& settings) {
  const auto name_in = [](std::string_view entry) { return entry.substr(0, entry.find('=')); };
  Names entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  for (const std::string& setting : settings) {
    std::erase_if(entries,
                  [&](const std::string& old) { return name_in(old) == name_in(setting); });
    if (name_in(setting) != setting) entries.push_back(setting);
  }
  return entries;
}

}  // namespace

ProgramResult run_program(Names command, const Names& settings, Capture capture,
                          std::string_view advice, void (*on_start)(pid_t)) {
  Names environment = environment_with(settings);
  std::array<int, 2> ends{-1, -1};
  const Descriptor reader(pipe2(ends.data(), O_CLOEXEC) == 0 ? ends[0] : -1, "pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (capture != Capture::left_alone) {
    posix_spawn_file_actions_adddup2(
        &actions, capture == Capture::nothing ? STDERR_FILENO : ends[1], STDOUT_FILENO);
  }
  if (capture == Capture::output_and_errors)
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t pid = -1;
  const int error =
      posix_spawnp(&pid, command[0].c_str(), &actions, nullptr, argument_vector(command).data(),
                   argument_vector(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0)
    throw TargetError(fmt::format("cannot run {}: {}{}", command[0], std::strerror(error), advice));
  if (on_start != nullptr) on_start(pid);
  ProgramResult result;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = read(reader.get(), block.data(), block.size())) != 0;) {
    if (count < 0 && errno != EINTR) break;
    if (count > 0) result.output.append(block.data(), count);
  }
  while (waitpid(pid, &result.status, 0) != pid) {
    if (errno != EINTR) throw TargetError(fmt::format("cannot wait for {}", command[0]));
  }
  return result;
}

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
