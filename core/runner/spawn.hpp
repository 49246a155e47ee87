// Starting a child process, waiting for it, and saying how it ended. `Process` (a worker) and
// `run_program` (a tool) are both built on this.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "core/runner/channel.hpp"

namespace kernfuzz {

struct SpawnOptions {
  /// For each descriptor of the child, the one of ours that it is a copy of.
  std::map<int, int> descriptors;
  /// Changes to our environment: "NAME=value" sets a variable, and "NAME" unsets it.
  std::vector<std::string> settings;
  bool own_process_group = false;
};

/// Looks for the program on PATH. Throws std::system_error if it cannot be started.
pid_t spawn(std::vector<std::string> command, const SpawnOptions& options);

/// Does not block, and leaves the child to be waited for.
bool has_ended(pid_t pid);
/// Blocks until the child has ended, and returns its status. Empty if there is no such child.
std::optional<int> wait_for(pid_t pid);
/// "exited with status 1", for a status from `wait_for`.
std::string ending_text(int status);

/// As `exec` takes it; it points into `command`.
std::vector<char*> argument_vector(std::vector<std::string>& command);

/// Both ends are closed on exec.
struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

/// Throws std::system_error.
Pipe open_pipe();

}  // namespace kernfuzz
