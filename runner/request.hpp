// In the worker: a request, as it has been read.
#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "cases/json_reader.hpp"
#include "runner/channel.hpp"

namespace kernfuzz {

class Request {
 public:
  void read(std::string_view frame) {
    const std::string_view line = frame.substr(0, frame.find('\n'));
    // Often only the tensors differ from one call to the next.
    if (line != line_) {
      json_ = Json::parse(line);
      line_ = line;
    }
    frame.remove_prefix(std::min(line.size() + 1, frame.size()));
    slots_.resize(frame.size() / sizeof(WireSlot));
    frame.copy(reinterpret_cast<char*>(slots_.data()), slots_.size() * sizeof(WireSlot));
  }

  const Json& json() const { return json_; }
  const std::vector<WireSlot>& slots() const { return slots_; }

 private:
  std::string line_;
  Json json_;
  std::vector<WireSlot> slots_;
};

}  // namespace kernfuzz
