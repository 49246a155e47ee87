#include "core/runner/process.hpp"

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

#include "core/base/log_text.hpp"
#include "core/runner/leftovers.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kKeptOutputBytes = 4096;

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

void survive_file_size_limit() { static_cast<void>(std::signal(SIGXFSZ, SIG_IGN)); }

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
  if (pid_ >= 0) kill_group();
}

void Process::kill_group() {
  kill(-pid_, SIGSTOP);  // so that none of them makes a file after the search for them
  remove_leftovers_of_group(pid_);
  kill(-pid_, SIGKILL);
  waitpid(pid_, &status_, 0);
  remove_leftovers(std::exchange(pid_, -1));
  // A wrapper, such as a script that starts Python, may have outlived the worker itself.
  for (const pid_t pid : first_family_) remove_leftovers(pid);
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
  timed_out_ = starved_ = false;
  CallClock clock(pid_, timeout);
  for (; !clock.has_expired(); clock.tick()) {
    std::array<pollfd, 2> fds{
        {{socket_.get(), POLLIN, 0}, {output_open_ ? output_pipe_.get() : -1, POLLIN, 0}}};
    const int ready = poll(fds.data(), fds.size(), static_cast<int>(clock.interval().count()));
    if (fds[1].revents != 0 || echoes_) catch_up_with_output();
    if (fds[0].revents != 0) {
      clock.tick();
      stalled_ = stalled_ || clock.has_stalled();
      if (first_family_.empty()) first_family_ = family_of(pid_);
      return receive_frame(socket_.get());
    }
    memory_.enforce();
    // A child of the worker may keep the socket open after the worker has died.
    if (ready == 0 && has_ended(pid_)) return std::nullopt;
  }
  timed_out_ = true;
  starved_ = clock.is_starved();
  return std::nullopt;
}

void Process::abort() const { kill(-pid_, SIGABRT); }

std::string Process::finish() {
  // The socket closes a moment before the exit status is there to read.
  for (int wait = 0; wait < 1000 && !timed_out_ && !has_ended(pid_); ++wait) {
    if (!drain_output()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  kill_group();
  drain_output();
  return memory_.ending().value_or(ending_text(status_));
}

std::string Process::dismiss(Seconds timeout) {
  shutdown(socket_.get(), SHUT_WR);
  for (CallClock clock(pid_, timeout); !has_ended(pid_) && !timed_out_; clock.tick()) {
    if (!drain_output()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    timed_out_ = clock.has_expired();
  }
  return finish();
}

bool Process::exited_with(int code) const {
  return WIFEXITED(status_) && WEXITSTATUS(status_) == code;
}

std::string with_output(std::string message, const std::string& output) {
  return output.empty() ? std::move(message)
                        : fmt::format("{}, after printing:\n{}", message, output);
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
