#include "emulator/machine/shared_history.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr size_t kMostListedReads = 1024;

}  // namespace

void SharedHistory::reset(size_t bytes, bool is_in_cluster) {
  vectors_.resize((bytes + kVectorBytes - 1) / kVectorBytes);
  if (bytes > 0) std::memset(vectors_.data(), 0, vectors_.size() * sizeof(WordHistory));
  if (words_.size() < word_count()) words_.resize(word_count());
  listed_.clear();
  written_.reset(bytes);
  read_.reset(bytes);
  can_settle_ = !is_in_cluster;
}

void SharedHistory::settle() {
  if (!can_settle_) return;
  listed_.clear();
  written_.clear();
  read_.clear();
}

void SharedHistory::record_read(const SharedPlaces& places, Touches touches) {
  const uint32_t warp = warp_of(touches.of_lane_0);
  // A warp's read does not stand for an earlier one that may still be in flight.
  const uint32_t last_replaced = is_of_operation(touches.of_lane_0) ? kUnderWay : kLastClock;
  for_each(places, touches, [=](WordHistory& word, Touch now, int) {
    const Touch latest = word.reads[0];
    if (warp_of(latest) != warp || latest.clock > last_replaced) word.reads[1] = latest;
    record(word.reads[0], now);
  });
}

void SharedHistory::record_listed_reads() {
  for (const Read& read : listed_) record_read(read.places, read.touches);
  listed_.clear();
}

// No barrier ends one of `Operations`, so nothing is settled once the block has had one.
void SharedHistory::add_read(const SharedPlaces& places, Touches touches) {
  can_settle_ = can_settle_ && !is_of_operation(touches.of_lane_0);
  read_.mark(places);
  if (!can_settle_ || listed_.size() == kMostListedReads) record_listed_reads();
  can_settle_ ? listed_.push_back({places, touches}) : record_read(places, touches);
}

bool SharedHistory::begin_write(const SharedPlaces& places, Touches touches) {
  can_settle_ = can_settle_ && !is_of_operation(touches.of_lane_0);
  const bool was_read = read_.has_any(places);
  const bool was_written = written_.has_any(places);
  if (was_read) record_listed_reads();
  written_.mark(places);
  return !was_read && !was_written;
}

}  // namespace kernfuzz::emulator
