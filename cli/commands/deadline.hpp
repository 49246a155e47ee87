#pragma once

#include <optional>

#include "fuzz/campaign/campaign_options.hpp"

namespace kernfuzz {

/// When a run with `--time` ends, or one that is interrupted.
class Deadline {
 public:
  /// Failures that are in hand at the end get `grace` to shrink.
  Deadline(std::optional<Seconds> time, Seconds grace) : time_(time), grace_(grace) {}

  Seconds elapsed() const { return Clock::now() - start_; }
  bool is_over() const { return is_past(Seconds(0), Seconds(0)); }
  /// They refer to this.
  StopSignals signals() const;
  /// For a stage that comes after the cases, such as explaining: true once it has had as long as
  /// the run itself, or `grace` if that is longer. At an interrupt it is true at once.
  std::function<bool()> signal_for_next_stage() const;

 private:
  bool is_past(Seconds overtime, Seconds after_interrupt) const;

  std::optional<Seconds> time_;
  Seconds grace_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace kernfuzz
