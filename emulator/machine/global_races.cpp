#include "emulator/machine/global_races.hpp"

#include "emulator/machine/faults.hpp"
#include "emulator/machine/race_log.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr size_t kMostRecords = size_t{1} << 21U;
constexpr size_t kMostRacyWords = size_t{1} << 18U;

uint64_t cluster_number(const Warp& warp) {
  return warp.block->number / warp.grid->blocks_per_cluster;
}

// It adds to memory, and nothing looks at what was there. Any other strong access may be a flag's.
bool is_blind_sum(const Instruction& at) { return at.mode.is_sum && at.destinations == 0; }

/// Calls `visit(word, history, touch)` for each word that the access reaches.
template <typename Visit>
void for_each_global_word(GlobalHistory& history, const Access& access, const Region& region,
                          uint32_t number, Visit visit) {
  const uint32_t size = access.bytes();
  for_each_lane(access.lanes(), [&](int lane) {
    const auto address = reinterpret_cast<uint64_t>(access.data(lane));
    const uint64_t first = address / kWordBytes * kWordBytes;
    GlobalWord* words = history.words_at(region, address);  // being aligned, it is in one page
    for (uint32_t at = 0; at < size; at += kWordBytes) {
      const uint32_t bytes = ((1U << std::min(size - at, kWordBytes)) - 1) << address % kWordBytes;
      visit(first + at, words[at / kWordBytes],
            GlobalTouch{bytes, static_cast<uint32_t>(access.thread_lane(lane)), number});
    }
  });
}

}  // namespace

GlobalRaces::GlobalRaces(GlobalHistory& history) : history_(history) { history.clear(); }

void GlobalRaces::note_contact(const Warp& warp, bool signals, bool listens) {
  Contact& contact = contacts_[cluster_number(warp)];
  ++signals_;
  if (signals) contact.signalled = signals_;
  if (listens) contact.listened = signals_;
}

void GlobalRaces::note_fence(const Warp& warp) {
  if (is_complete_) note_contact(warp, true, true);
}

bool GlobalRaces::comes_before(const Warp& warp, GlobalTouch earlier) const {
  const Record& record = records_[earlier.access];
  Touch touch = record.touch;
  touch.thread += earlier.lane;
  const uint64_t own = records_.back().cluster;
  if (record.cluster == own && is_ordered(warp, touch)) return true;
  const auto listener = contacts_.find(own);
  const auto signaller = contacts_.find(record.cluster);
  return listener != contacts_.end() && listener->second.listened > record.signals &&
         signaller != contacts_.end() && signaller->second.signalled > record.signals;
}

const Instruction& GlobalRaces::instruction_of(GlobalTouch touch) const {
  return grid_->kernel.code[records_[touch.access].touch.pc];
}

Fault GlobalRaces::race_at(const Region& region, GlobalTouch write, GlobalTouch other,
                           bool other_writes) const {
  const auto thread_of = [&](GlobalTouch touch) {
    const uint32_t warp = warp_of(records_[touch.access].touch) % grid_->warps_per_block;
    return warp * kWarpSize + touch.lane;
  };
  const Dim3& block = records_[write.access].block;
  const Dim3& other_block = records_[other.access].block;
  std::string who = thread_text(*grid_, thread_of(other), instruction_of(other));
  if (other_block != block) who = text("block ", other_block, "'s ", who);
  return fault_in(
      *grid_, block, thread_of(write), instruction_of(write), FaultKind::race,
      text("it wrote a part of ", region.name, " which ", who, other_writes ? " wrote" : " read",
           other_block == block ? " with no barrier between" : " with no fence or flag between"),
      region.name);
}

void GlobalRaces::add_racy_read(const Region& region, uint64_t word, uint32_t bytes,
                                GlobalTouch write, GlobalTouch read) {
  if (bytes == 0 || ++racy_words_ > kMostRacyWords) return;
  Origin& origin = origins_[{&region, instruction_of(write).site, instruction_of(read).site}];
  std::vector<Fault>& races = racy_reads_.races;
  if (origin == 0 && races.size() + 1 < kNeverWritten) {
    races.push_back(race_at(region, write, read, false));
    origin = races.size();
  }
  if (origin == 0) return;
  RacyReads::Read& racy = racy_reads_.by_time[records_[read.access].time];
  if (racy.race == 0) racy.race = origin;
  racy.bytes[word] |= bytes;
}

// A read that nothing orders before this one stays, since a write would race with it first.
bool GlobalRaces::note_read(const Warp& warp, const Region& region, uint64_t word,
                            GlobalWord& history, GlobalTouch now) {
  const uint32_t common = history.write.bytes & now.bytes;
  if (common != 0 && !comes_before(warp, history.write))
    add_racy_read(region, word, common & history_.changed_bytes(region, word), history.write, now);
  if (history.read.bytes != 0 && !comes_before(warp, history.read)) return false;
  history.read = now;
  return true;
}

void GlobalRaces::suspect(const Region& region, uint64_t word, GlobalTouch now, GlobalTouch earlier,
                          bool earlier_writes) {
  Suspect one{&region, word,          static_cast<uint32_t>(now.bytes & earlier.bytes), {}, now,
              earlier, earlier_writes};
  for_each_lane(one.bytes, [&](int i) { one.before[i] = region.data[word + i - region.first()]; });
  suspects_.push_back(one);
}

// Sums do not race with each other. Nor does one hide the plain write that cleared their total.
void GlobalRaces::note_write(const Warp& warp, const Region& region, uint64_t word,
                             GlobalWord& history, GlobalTouch now) {
  if ((history.read.bytes & now.bytes) != 0 && !comes_before(warp, history.read))
    suspect(region, word, now, history.read, false);
  if (history.write.bytes != 0) {
    const bool sums = records_.back().touch.strong != 0;
    const bool summed = records_[history.write.access].touch.strong != 0;
    if ((history.write.bytes & now.bytes) != 0 && !(sums && summed) &&
        !comes_before(warp, history.write))
      suspect(region, word, now, history.write, true);
    if (sums && !summed) return;
  }
  history.write = now;
}

void GlobalRaces::note(const Warp& warp, const Instruction& at, const Access& access,
                       const Region& region, Verb verb) {
  if (!suspects_.empty()) settle();
  is_complete_ = is_complete_ && !history_.is_full() && records_.size() < kMostRecords;
  if (!is_complete_ || region.read_only) return;
  grid_ = warp.grid;
  const bool is_strong = at.mode.strong || at.mode.bypasses_l1;
  const bool is_flag = (is_strong && !is_blind_sum(at)) || at.mode.swaps_word;
  // Most reads are of inputs. They are kept only of memory that is an output, or has been written.
  const bool is_kept = verb != Verb::read || region.role == Role::output ||
                       region.role == Role::unknown || history_.has_page_of(region);
  const auto number = static_cast<uint32_t>(records_.size());
  const auto visit_words = [&](auto visit) {
    for_each_global_word(history_, access, region, number, visit);
  };
  if (is_kept && is_flag) {
    visit_words([](uint64_t, GlobalWord& history, GlobalTouch) { history = {}; });
  } else if (is_kept) {
    Touch touch = warp.moment(at, 0);
    touch.strong = is_strong ? 1 : 0;
    records_.push_back(
        {touch, cluster_number(warp), warp.block->index, signals_, grid_->counts.global_accesses});
    bool is_needed = verb != Verb::read;
    visit_words([&](uint64_t word, GlobalWord& history, GlobalTouch now) {
      if (verb == Verb::read) {
        is_needed = note_read(warp, region, word, history, now) || is_needed;
      } else if ((history.write.bytes | history.read.bytes) != 0) {
        note_write(warp, region, word, history, now);
      } else {
        history.write = now;
      }
    });
    // Where every block reads the same words, as in attention, few reads stay in the history.
    if (!is_needed) records_.pop_back();
  }
  if (is_strong) note_contact(warp, verb != Verb::read, at.destinations != 0);
}

void GlobalRaces::settle() {
  for (const Suspect& one : suspects_) {
    const Region& region = *one.region;
    uint32_t changed = 0;
    for_each_lane(one.bytes, [&](int i) {
      if (one.before[i] != region.data[one.word + i - region.first()]) changed |= 1U << i;
    });
    const bool is_total = instruction_of(one.write).mode.stores_total &&
                          instruction_of(one.earlier).mode.stores_total;
    if (!one.earlier_writes) {
      add_racy_read(region, one.word, changed, one.write, one.earlier);
    } else if (changed == 0 || is_total) {
      // Two that write one value may each go on to read it.
      if (!is_blind_sum(instruction_of(one.write))) *history_.words_at(region, one.word) = {};
    } else if (std::ranges::find(clashing_writes_, region.name, &Fault::memory) ==
               clashing_writes_.end()) {
      // Of a sum and a plain write, the plain one is at fault.
      const bool sums = is_blind_sum(instruction_of(one.write));
      clashing_writes_.push_back(
          race_at(region, sums ? one.earlier : one.write, sums ? one.write : one.earlier, true));
    }
  }
  suspects_.clear();
}

}  // namespace kernfuzz::emulator
