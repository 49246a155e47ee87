#pragma once

#include <string>

#include "core/worker/plugin_load.hpp"
#include "core/worker/request.hpp"

namespace kernfuzz {

/// What a process exits with when it has sent its last reply. A kernel is unlikely to use it.
inline constexpr int kReplied = 117;

struct PluginReply {
  std::string frame;
  bool refused;
};

/// In the worker: makes the call that `request` describes, on tensors in `arena`, through the C
/// ABI. If a `risky` call is not refused, the reply asks for this worker to be replaced.
PluginReply call_plugin(const PlacedTarget& placed, const Request& request, char* arena,
                        bool risky);

/// The frame of a reply that the call failed.
std::string failure_frame(const std::string& message);

}  // namespace kernfuzz
