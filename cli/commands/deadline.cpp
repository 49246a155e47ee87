#include "cli/commands/deadline.hpp"

#include <algorithm>

#include "cli/commands/commands.hpp"

namespace kernfuzz {

bool Deadline::is_past(Seconds overtime, Seconds after_interrupt) const {
  const auto interrupt = interrupted_at();
  return (time_ && elapsed() >= *time_ + overtime) ||
         (interrupt && Clock::now() >= *interrupt + after_interrupt);
}

StopSignals Deadline::signals() const {
  // A long run should not be left incomplete for want of a few seconds.
  return {[this] { return is_over(); }, [this] { return is_past(grace_, grace_); },
          [this] { return is_past(std::max(grace_, time_.value_or(grace_) / 10), grace_); }};
}

std::function<bool()> Deadline::signal_for_next_stage() const {
  return [time = time_, grace = grace_, start = Clock::now()] {
    return interrupted_at() || (time && Clock::now() - start > std::max(*time, grace));
  };
}

}  // namespace kernfuzz
