#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <optional>

#include "core/base/log_text.hpp"
#include "core/runner/process.hpp"

namespace kernfuzz {

/// Progress on stderr. On a terminal it is one line that is rewritten in place.
class StatusLine {
 public:
  /// Anywhere else it is a line every `logged_every`, or nothing.
  explicit StatusLine(std::optional<Seconds> logged_every = std::nullopt)
      : interval_(on_terminal_ ? Seconds(0.1) : logged_every) {}
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { clear(); }

  /// `text` is called only if a line is due.
  template <typename Text>
  void show(Text text) {
    const Seconds elapsed = Clock::now() - start_;
    if (!interval_ || elapsed - shown_at_ < *interval_) return;
    shown_at_ = elapsed;
    clear();
    write_to_log(fmt::format("{:.0f} s, {}{}", elapsed.count(), text(), on_terminal_ ? "" : "\n"));
  }

  void clear() const {
    if (on_terminal_) static_cast<void>(std::fputs("\r\x1b[K", stderr));
  }

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  std::optional<Seconds> interval_;
  Clock::time_point start_ = Clock::now();
  Seconds shown_at_{0};
};

}  // namespace kernfuzz
