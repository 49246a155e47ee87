#include "emulator/machine/racy_values.hpp"

#include <algorithm>
#include <cstring>

#include "emulator/machine/faults.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

/// A bit for each, as in `Touch`.
uint32_t differing_bytes(uint32_t a, uint32_t b) {
  uint32_t bytes = 0;
  for (uint32_t i = 0; i < kWordBytes; ++i)
    bytes |= ((a ^ b) >> (8 * i) & 0xffU) != 0 ? 1U << i : 0;
  return bytes;
}

}  // namespace

template <typename Describe>
Origin RacyValues::origin_for(const Warp& warp, uint32_t pc, uint32_t other_pc, Describe describe) {
  const std::vector<Instruction>& code = warp.grid->kernel.code;
  const std::pair lines(code[pc].site, code[other_pc].site);
  if (const auto found = origins_.find(lines); found != origins_.end()) return found->second;
  // Once the origins have run out, a new race gets the last, which is on the same variable.
  if (races_.size() + 1 < kNeverWritten) races_.push_back(describe());
  return origins_[lines] = races_.size();
}

// Returns 0 if there is none.
Origin RacyValues::race_of_read(const Warp& warp, const Access& access, uint64_t word, Touch now) {
  const std::vector<RacingWrites>* writers = log_.find(access.block(), word);
  if (writers == nullptr) return 0;
  for (const VisibleWrite& write : visible_[word_key(access.block(), word)]) {
    if ((write.contested & write.touch.bytes & now.bytes) != 0) return write.race;
    if (!write.changed || !clashes_with_read(warp, write.touch, now)) continue;
    return origin_for(warp, write.touch.pc, now.pc,
                      [&] { return race_between(warp, access, now, false, write.touch, true); });
  }
  // If a thread's next write is ordered after this read, so are its later ones.
  for (const auto& [touch, writes] : *writers) {
    const auto next = std::ranges::upper_bound(writes, warp.grid->counts.shared_accesses, {},
                                               &RacingWrites::Write::time);
    if (next == writes.end() || !clashes(log_.viewpoints[next->viewpoint], now, touch)) continue;
    Touch later = touch;
    later.pc = next->pc;
    const Touch earlier = now;
    return origin_for(warp, later.pc, now.pc,
                      [&] { return race_between(warp, access, later, true, earlier, false); });
  }
  return 0;
}

Taint RacyValues::read_global(const Warp& warp, const Access& access, uint32_t first,
                              uint32_t count) const {
  if (global_reads_ == nullptr) return {};
  const auto read = global_reads_->by_time.find(warp.grid->counts.global_accesses);
  if (read == global_reads_->by_time.end()) return {};
  Taint taint{0, read->second.race};
  for_each_lane(access.lanes(), [&](int lane) {
    const auto start = reinterpret_cast<uint64_t>(access.data(lane)) + first;
    for (uint64_t address = start; address < start + count; ++address) {
      const auto word = read->second.bytes.find(address / kWordBytes * kWordBytes);
      if (word != read->second.bytes.end() && has_lane(word->second, address % kWordBytes))
        taint.lanes |= kLaneBits[lane];
    }
  });
  return taint;
}

Taint RacyValues::read(const Warp& warp, const Instruction& at, const Access& access,
                       uint32_t first, uint32_t count) {
  if (access.is_global()) return read_global(warp, access, first, count);
  Taint taint;
  if (harmful_ || access.variable_index() != variable_) return taint;
  for_each_lane(access.lanes(), [&](int lane) {
    for_each_touch(warp, at, access, lane, first, count, [&](uint64_t word, Touch now) {
      if (has_lane(taint.lanes, lane)) return;
      if (const Origin origin = race_of_read(warp, access, word, now); origin != 0)
        taint = taint | Taint{kLaneBits[lane], origin};
    });
  });
  return taint;
}

// The exceptions are those of `check_shared_write`, which gives their reasons.
void RacyValues::add_write(const Warp& warp, const Access& access, uint64_t word,
                           const VisibleWrite& now) {
  std::vector<VisibleWrite>& writes = visible_[word_key(access.block(), word)];
  for (VisibleWrite& old : writes) {
    const uint32_t overlap = old.touch.bytes & now.touch.bytes;
    const uint32_t differing = overlap & differing_bytes(old.value, now.value);
    if (!clashes(warp, old.touch, now.touch)) {
      // A write that changes nothing leaves the one that did change the word to race with reads.
      const bool repeats = !now.changed && old.changed && differing == 0;
      if (repeats) old.contested &= ~overlap;
      if (!repeats && !would_hide(warp, old.touch, now.touch)) old.touch.bytes &= ~overlap;
    } else if (differing != 0) {
      old.contested |= differing;
      old.race = origin_for(warp, now.touch.pc, old.touch.pc, [&] {
        return race_between(warp, access, now.touch, true, old.touch, true);
      });
    } else if (!now.changed && overlap == old.touch.bytes && !is_own_copy(warp, old.touch)) {
      old.changed = false;
    }
  }
  std::erase_if(writes, [](const VisibleWrite& old) { return old.touch.bytes == 0; });
  writes.push_back(now);
}

void RacyValues::write(const Warp& warp, const Instruction& at, const Access& access, Mask changing,
                       bool asynchronous) {
  if (harmful_ || access.variable_index() != variable_) return;
  for_each_lane(access.lanes(), [&](int lane) {
    for_each_touch(warp, at, access, lane, 0, access.bytes(), [&](uint64_t word, Touch touch) {
      if (log_.find(access.block(), word) == nullptr) return;
      if (asynchronous) touch.clock = kUnderWay;
      uint32_t value = 0;
      std::memcpy(&value, &access.block().shared[word * kWordBytes], kWordBytes);
      add_write(warp, access, word, {touch, value, warp.committed[lane], has_lane(changing, lane)});
    });
  });
}

Taint RacyValues::clash_of_lanes(const Warp& warp, const Instruction& at, const Access& access,
                                 int lane) {
  if (access.variable_index() != variable_) return {};
  return {kLaneBits[lane], origin_for(warp, warp.pc_of(at), warp.pc_of(at),
                                      [&] { return race_of_lanes(warp, at, access, lane); })};
}

void RacyValues::finish_copy(const Warp& warp, const AsyncCopy& copy) {
  for (uint32_t at = copy.start; at < copy.start + copy.bytes; at += kWordBytes) {
    if (log_.find(*warp.block, at / kWordBytes) == nullptr) continue;
    for (VisibleWrite& write : visible_[word_key(*warp.block, at / kWordBytes)]) {
      if (is_own_copy(warp, write.touch) && write.touch.thread % kWarpSize == copy.lane &&
          write.copy_group == copy.group)
        write.touch.clock = warp.clock();
    }
  }
}

void RacyValues::reach(const Warp& warp, const Instruction& at, Taint taint, std::string_view use) {
  if (taint.lanes == 0 || harmful_) return;
  harmful_ = races_.at(taint.origin - 1);
  const std::string line = line_text(warp.grid->kernel, at);
  harmful_->message += text("; the racy value reaches ", use, line.empty() ? "" : " at ", line);
}

}  // namespace kernfuzz::emulator
