#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/runner/call_clock.hpp"
#include "core/runner/channel.hpp"
#include "core/runner/memory_watch.hpp"
#include "core/runner/spawn.hpp"

namespace kernfuzz {

/// An environment variable; empty if it is not set.
std::string variable(const char* name);
/// Handing each case's memory back to the system, and faulting it in again, costs a sixth of a run.
void keep_freed_memory();
/// A write beyond `ulimit -f` then fails with an error, here and in all that is started from here.
void survive_file_size_limit();
/// "MESSAGE, after printing: OUTPUT"
std::string with_output(std::string message, const std::string& output);

/// A worker process, with a socket to it. It has a process group of its own, so that Ctrl-C reaches
/// only the harness, and so that whatever it starts ends with it.
class Process {
 public:
  Process(const std::vector<std::string>& command, int arena_fd);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  bool send(std::string_view frame) const { return send_frame(socket_.get(), frame); }
  /// Empty if the process ended or took too long; `timed_out` tells which.
  std::optional<std::string> receive(Seconds timeout);
  bool timed_out() const { return timed_out_; }
  /// Whether it timed out only because the machine hardly let it run.
  bool starved() const { return starved_; }
  /// Whether a frame since the last call of this came late for that reason.
  bool take_stall() { return std::exchange(stalled_, false); }
  bool has_leaked() { return memory_.has_leaked(); }

  bool is_over_memory() const { return memory_.ending().has_value(); }

  /// Sends SIGABRT to it and to all that it has started.
  void abort() const;
  /// Stops the process, and says how it ended.
  std::string finish();
  /// As `finish`, but first asks the process to end by itself, and waits for that.
  std::string dismiss(Seconds timeout);
  /// After either of those.
  bool exited_with(int code) const;
  /// The end of what it printed since the last call of this.
  std::string take_output();
  /// From now on, what it prints goes to stderr too.
  void echo_output() { echoes_ = true; }

 private:
  void kill_group();
  bool drain_output();
  void catch_up_with_output();

  Descriptor socket_;
  Descriptor output_pipe_;
  pid_t pid_ = -1;
  int status_ = 0;  ///< From `wait_for`, once it has ended.
  MemoryWatch memory_;
  std::vector<pid_t> first_family_;  ///< As it was at the first frame.
  bool timed_out_ = false;
  bool starved_ = false;
  bool stalled_ = false;
  bool output_open_ = true;
  bool echoes_ = false;
  std::string output_;
};

}  // namespace kernfuzz
