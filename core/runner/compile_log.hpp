#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <string>

#include "core/base/json_reader.hpp"

namespace kernfuzz {

/// What one target has compiled as it ran, in all its workers. Any thread may call it.
class CompileLog {
 public:
  /// Takes a reply's "specialisations": the names of all that the call launched, and the seconds
  /// that it took to get those that its worker did not have.
  void add(const Node& specialisations) {
    const std::scoped_lock lock(mutex_);
    for (std::string& name : specialisations.at("names").texts()) names_.insert(std::move(name));
    seconds_ += specialisations.at("seconds").number();
  }

  /// It depends on the calls alone: not on their order, their workers or any cache.
  int64_t count() const {
    const std::scoped_lock lock(mutex_);
    return std::ssize(names_);
  }

  double seconds() const {
    const std::scoped_lock lock(mutex_);
    return seconds_;
  }

 private:
  mutable std::mutex mutex_;
  std::set<std::string> names_;
  double seconds_ = 0;
};

}  // namespace kernfuzz
