// A worker's reply, as the harness reads it.
#pragma once

#include <string_view>

#include "core/cases/outputs.hpp"
#include "core/runner/call_request.hpp"

namespace kernfuzz {

enum class ReplyStatus : uint8_t { ok, refused, failed, died, unusable };

/// A `Reply`, and what only the runner needs to know about it.
struct CallResponse {
  Reply reply;  ///< Without the outputs, which are in the arena.
  ReplyStatus status = ReplyStatus::failed;
  bool ends = true;        ///< The worker serves no more.
  std::string substitute;  ///< Not empty: how the host took the place of an emulated kernel.
};

/// A frame that cannot be read is a crash.
CallResponse read_response(std::string_view frame, const CallOptions& options = {});

/// A result that the host computed says nothing of a GPU's kernel, so its call is not judged.
void leave_out_substitute(CallResponse& response, const CallRequest& request);

}  // namespace kernfuzz
