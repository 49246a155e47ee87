// In the worker: a request, as it has been read.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "cases/json_reader.hpp"
#include "runner/channel.hpp"

namespace kernfuzz {

class Request {
 public:
  void read(std::string_view frame) {
    const std::string_view line = frame.substr(0, frame.find('\n'));
    // Often only the tensors differ from those of an earlier call.
    auto found = parsed_.find(line);
    if (found == parsed_.end()) {
      if (parsed_.size() == kMostLines) parsed_.clear();
      found = parsed_.emplace(line, Json::parse(line)).first;
    }
    json_ = &found->second;
    frame.remove_prefix(std::min(line.size() + 1, frame.size()));
    slots_.resize(frame.size() / sizeof(WireSlot));
    frame.copy(reinterpret_cast<char*>(slots_.data()), slots_.size() * sizeof(WireSlot));
  }

  const Json& json() const { return *json_; }
  const std::vector<WireSlot>& slots() const { return slots_; }

 private:
  static constexpr size_t kMostLines = 256;

  std::map<std::string, Json, std::less<>> parsed_;
  const Json* json_ = nullptr;
  std::vector<WireSlot> slots_;
};

}  // namespace kernfuzz
