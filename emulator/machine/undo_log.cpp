#include "emulator/machine/undo_log.hpp"

#include <cstring>

namespace kernfuzz::emulator {
namespace {

constexpr size_t kMostUndoBytes = size_t{1} << 28U;

}  // namespace

void UndoLog::clear() {
  read_.clear();
  places_.clear();
  old_bytes_.clear();
}

bool UndoLog::is_complete() const {
  return old_bytes_.size() + std::span(places_).size_bytes() < kMostUndoBytes;
}

void UndoLog::save(std::byte* first, size_t bytes) {
  if (!is_complete()) return;
  places_.emplace_back(first, bytes);
  old_bytes_.insert(old_bytes_.end(), first, first + bytes);
}

void UndoLog::undo() const {
  size_t end = old_bytes_.size();
  for (size_t i = places_.size(); i-- > 0;) {
    end -= places_[i].size();
    std::memcpy(places_[i].data(), &old_bytes_[end], places_[i].size());
  }
}

}  // namespace kernfuzz::emulator
