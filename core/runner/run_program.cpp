#include "core/runner/run_program.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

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
