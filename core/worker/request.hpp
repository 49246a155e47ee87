// In the worker: a request, as it has been read.
#pragma once

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/base/json_reader.hpp"
#include "core/runner/channel.hpp"

namespace kernfuzz {

class Request {
 public:
  /// Reads the first request of `frame`, and removes it.
  void take_from(std::string_view& frame) {
    take(frame, &call_, sizeof call_);
    const std::string_view line = frame.substr(0, call_.json_bytes);
    // Often only the tensors differ from those of an earlier call.
    auto found = parsed_.find(line);
    if (found == parsed_.end()) {
      if (parsed_.size() == kMostLines) parsed_.clear();
      found = parsed_.emplace(line, Json::parse(line)).first;
    }
    json_ = &found->second;
    frame.remove_prefix(line.size());
    slots_.resize(call_.slots);
    take(frame, slots_.data(), slots_.size() * sizeof(WireSlot));
  }

  int64_t queued_at() const { return call_.queued_at; }
  const Json& json() const { return *json_; }
  const std::vector<WireSlot>& slots() const { return slots_; }

  /// The index of the first slot with the memory of this one. It is another only for an output
  /// that is written in place.
  size_t owner_of(size_t slot) const {
    return std::ranges::find(slots_, slots_[slot].first_page, &WireSlot::first_page) -
           slots_.begin();
  }

 private:
  static constexpr size_t kMostLines = 256;

  static void take(std::string_view& frame, void* to, size_t bytes) {
    frame.remove_prefix(frame.copy(static_cast<char*>(to), bytes));
  }

  WireCall call_;
  std::map<std::string, Json, std::less<>> parsed_;
  const Json* json_ = nullptr;
  std::vector<WireSlot> slots_;
};

}  // namespace kernfuzz
