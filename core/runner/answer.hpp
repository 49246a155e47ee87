// A worker's reply, as the harness reads it.
#pragma once

#include <string_view>

#include "core/cases/outputs.hpp"
#include "core/runner/order.hpp"

namespace kernfuzz {

enum class ReplyStatus : uint8_t { ok, refused, failed, died, unusable };

struct Answer {
  Reply reply;  ///< Without the outputs, which are in the arena.
  ReplyStatus status = ReplyStatus::failed;
  bool ends = true;        ///< The worker serves no more.
  std::string substitute;  ///< Not empty: how the host took the place of an emulated kernel.
};

/// A frame that cannot be read is a crash.
Answer answer_in(std::string_view frame, const CallOptions& options = {});

/// A result that the host computed says nothing of a GPU's kernel, so its call is not judged.
void leave_out_substitute(Answer& answer, const Order& order);

}  // namespace kernfuzz
