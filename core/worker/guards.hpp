#pragma once

#include "core/worker/request.hpp"

namespace kernfuzz {

/// The worker's view of the arena. All but the pages of the current call's tensors are guard pages,
/// and a fault on one is recorded in the header before the process dies. A process has only one.
class GuardedArena {
 public:
  GuardedArena();

  /// Opens the pages that the request lists, fills them if it is queued, and returns the start of
  /// the arena; or null if it cannot be mapped.
  char* open(const Request& request);
  /// After the call: returns the pages of a queued request to the queue.
  void close(const Request& request);
  /// Counts a call that went well, in place of its reply.
  void count_finished();

 private:
  void move_guards(const Request& request);

  Mapping mapping_;
  Mapping queue_;
  std::map<int64_t, int64_t> open_;  ///< From the start of each run of open pages to its end.
};

}  // namespace kernfuzz
