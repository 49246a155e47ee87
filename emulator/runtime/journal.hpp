// Writes what goes wrong to a file at once, as lines of JSON. A program may abort on the error that
// it is given, and under `kernfuzz emulate` nobody asks for a report.
#pragma once

#include <set>

#include "emulator/device.hpp"

namespace kernfuzz::emulator {

class Journal {
 public:
  /// Under `kernfuzz emulate`, takes its file and returns its settings.
  std::optional<Options> follow_environment();
  void keep_in(int descriptor) { descriptor_ = descriptor; }
  void begin_call();
  /// Writes what is new in the device's report.
  void update(Device& device);
  /// With no worker to name the outputs, they are whatever the host copies from the device.
  void note_copy_to_host(const Device& device, const void* from, size_t bytes);

 private:
  struct Written {
    bool fault = false;
    bool unsupported = false;
    size_t races = 0;
    size_t harmless_races = 0;
    size_t launched = 0;
    size_t on_host = 0;
    std::set<std::string> taints;
  };

  void append(const std::string& json) const;

  int descriptor_ = -1;
  std::string path_;  ///< Under `kernfuzz emulate`, whose command may close any descriptor.
  Written written_;
};

}  // namespace kernfuzz::emulator
