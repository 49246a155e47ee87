#pragma once

#include <atomic>
#include <thread>

#include "core/runner/process.hpp"

namespace kernfuzz {

/// While it lives, what a child process writes to our stderr has its CI commands escaped. A
/// compiler needs that, since its messages quote the target's source. A person's terminal is left
/// as it is, so that they keep their colours.
class EscapedStderr {
 public:
  EscapedStderr();
  EscapedStderr(const EscapedStderr&) = delete;
  EscapedStderr& operator=(const EscapedStderr&) = delete;
  ~EscapedStderr();

 private:
  void forward() const;

  Descriptor real_stderr_;
  Descriptor reader_;
  std::atomic<bool> ending_ = false;
  std::thread forwarder_;
};

}  // namespace kernfuzz
