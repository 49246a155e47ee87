#include "fuzz/campaign/escaped_stderr.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>

#include "core/base/log_text.hpp"

namespace kernfuzz {

EscapedStderr::EscapedStderr() {
  if (isatty(STDERR_FILENO) != 0 && variable("CI").empty()) return;
  std::array<int, 2> ends{-1, -1};
  reader_ = {pipe2(ends.data(), O_CLOEXEC) == 0 ? ends[0] : -1, "pipe"};
  const Descriptor writer(ends[1], "pipe");
  real_stderr_ = {fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), "fcntl"};
  forwarder_ = std::thread([this] { forward(); });
  dup2(writer.get(), STDERR_FILENO);
}

EscapedStderr::~EscapedStderr() {
  if (!forwarder_.joinable()) return;
  dup2(real_stderr_.get(), STDERR_FILENO);
  ending_ = true;
  forwarder_.join();
}

// A compiler cache may leave a server that keeps the pipe open, so its end cannot be waited for.
void EscapedStderr::forward() const {
  constexpr int kPollMilliseconds = 100;
  CommandEscaper escaper;
  std::array<char, 4096> block{};
  for (bool was_ending = false;; was_ending = ending_) {
    pollfd ready{reader_.get(), POLLIN, 0};
    if (poll(&ready, 1, kPollMilliseconds) <= 0) {
      if (was_ending) return;
      continue;
    }
    const ssize_t count = read(reader_.get(), block.data(), block.size());
    if (count <= 0) return;
    const std::string text = escaper.escape({block.data(), static_cast<size_t>(count)});
    [[maybe_unused]] const ssize_t written = write(real_stderr_.get(), text.data(), text.size());
  }
}

}  // namespace kernfuzz
