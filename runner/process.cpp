#include "runner/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <malloc.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

#include "cases/log_text.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kKeptOutputBytes = 4096;
constexpr int kPollMilliseconds = 100;

// Above the descriptors that the child is given, so that no dup2 overwrites another's source.
Descriptor moved_up(int fd) { return {fcntl(fd, F_DUPFD_CLOEXEC, kArenaFd + 1), "fcntl"}; }

pid_t spawn(std::vector<std::string> command, int socket, int output, int arena) {
  const std::array sources{moved_up(output), moved_up(output), moved_up(socket), moved_up(arena)};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (int fd = STDOUT_FILENO; fd <= kArenaFd; ++fd) {
    posix_spawn_file_actions_adddup2(&actions, sources[fd - STDOUT_FILENO].get(), fd);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const std::vector<char*> arguments = argument_vector(command);
  pid_t pid = -1;
  const int error =
      posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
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

}  // namespace

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_MXFAST, 0);  // each large request would merge the small free blocks again
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<char*> argument_vector(std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  return arguments;
}

Process::Process(const std::vector<std::string>& command, int arena_fd) {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  socket_ = {ends[0], "socketpair"};
  const Descriptor far_socket(ends[1], "socketpair");
  if (pipe2(ends.data(), O_CLOEXEC) != 0) ends = {-1, -1};
  output_pipe_ = {ends[0], "pipe"};
  const Descriptor far_output(ends[1], "pipe");
  fcntl(output_pipe_.get(), F_SETFL, O_NONBLOCK);
  pid_ = spawn(command, far_socket.get(), far_output.get(), arena_fd);
  memory_.watch(pid_);
}

Process::~Process() {
  if (pid_ < 0) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Process::drain_output() {
  std::array<char, 1U << 16U> block;  // NOLINT(*-member-init)
  const ssize_t count = read(output_pipe_.get(), block.data(), block.size());
  if (count == 0) output_open_ = false;
  if (count <= 0) return false;
  if (echoes_) write_to_log({block.data(), static_cast<size_t>(count)});
  output_.append(block.data(), count);
  if (output_.size() > kKeptOutputBytes) output_.erase(0, output_.size() - kKeptOutputBytes);
  return true;
}

// A pipe holds one block, so a second read gets the rest of what was printed before a frame.
void Process::catch_up_with_output() {
  if (drain_output()) drain_output();
}

std::optional<std::string> Process::receive(Seconds timeout) {
  // Waits are added up, each at most its own limit, so that a suspended run is not a hang.
  const Seconds longest_wait = std::chrono::milliseconds(2 * kPollMilliseconds);
  timed_out_ = false;
  for (Seconds waited{0}; waited < timeout;) {
    std::array<pollfd, 2> fds{
        {{socket_.get(), POLLIN, 0}, {output_open_ ? output_pipe_.get() : -1, POLLIN, 0}}};
    const auto start = Clock::now();
    const int ready = poll(fds.data(), fds.size(), kPollMilliseconds);
    if (fds[1].revents != 0 || echoes_) catch_up_with_output();
    if (fds[0].revents != 0) return receive_frame(socket_.get());
    memory_.enforce();
    // A child of the worker may keep the socket open after the worker has died.
    if (ready == 0 && has_ended(pid_)) return std::nullopt;
    waited += std::min<Seconds>(Clock::now() - start, longest_wait);
  }
  timed_out_ = true;
  return std::nullopt;
}

void Process::abort() const { kill(-pid_, SIGABRT); }

std::string Process::finish() {
  // The socket closes a moment before the exit status is there to read.
  for (int wait = 0; wait < 1000 && !timed_out_ && !has_ended(pid_); ++wait) {
    if (!drain_output()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  kill(-pid_, SIGKILL);
  waitpid(std::exchange(pid_, -1), &status_, 0);
  drain_output();
  return memory_.ending().value_or(ending_text(status_));
}

int Process::dismiss(Seconds timeout) {
  shutdown(socket_.get(), SHUT_WR);
  for (const auto end = Clock::now() + timeout; !has_ended(pid_) && Clock::now() < end;) {
    if (!drain_output()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  finish();
  return WIFEXITED(status_) ? WEXITSTATUS(status_) : -1;
}

std::string ending_text(int status) {
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

std::string Process::take_output() {
  std::string output = std::exchange(output_, "");
  output.erase(output.find_last_not_of(" \r\n") + 1);
  return output;
}

}  // namespace kernfuzz
