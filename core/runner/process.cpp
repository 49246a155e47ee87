#include "core/runner/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <malloc.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

#include "core/base/log_text.hpp"
#include "core/runner/leftovers.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kKeptOutputBytes = 4096;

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

Process::Process(const std::vector<std::string>& command, int arena_fd) {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  socket_ = {ends[0], "socketpair"};
  const Descriptor far_socket(ends[1], "socketpair");
  Pipe output = open_pipe();
  output_pipe_ = std::move(output.reader);
  fcntl(output_pipe_.get(), F_SETFL, O_NONBLOCK);
  const Descriptor no_input(open("/dev/null", O_RDONLY | O_CLOEXEC), "/dev/null");
  pid_ = spawn(command, {.descriptors = {{STDIN_FILENO, no_input.get()},
                                         {STDOUT_FILENO, output.writer.get()},
                                         {STDERR_FILENO, output.writer.get()},
                                         {kSocketFd, far_socket.get()},
                                         {kArenaFd, arena_fd}},
                         .own_process_group = true});
  memory_.watch(pid_);
}

Process::~Process() {
  if (pid_ >= 0) kill_group();
}

void Process::kill_group() {
  kill(-pid_, SIGSTOP);  // so that none of them makes a file after the search for them
  remove_leftovers_of_group(pid_);
  kill(-pid_, SIGKILL);
  status_ = wait_for(pid_).value_or(0);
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

std::string Process::take_output() {
  std::string output = std::exchange(output_, "");
  output.erase(output.find_last_not_of(" \r\n") + 1);
  return output;
}

}  // namespace kernfuzz
