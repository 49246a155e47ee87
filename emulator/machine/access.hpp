// Turns a warp's addresses into memory, checking bounds and alignment.
#pragma once

#include <utility>

#include "emulator/machine/registers.hpp"

namespace kernfuzz::emulator {

enum class Verb : uint8_t { read, write, update };

/// For an access that is not each lane's own. Its lanes are then only the parts of a larger one.
struct Issuer {
  int lane = -1;           ///< Of the one thread that asked for all of it, if one did.
  uint32_t operation = 0;  ///< If it is asynchronous.
};

/// Walks through a warp's access, one allocation at a time. Nearly always there is just one.
class Access {
 public:
  /// `addresses` are generic. Each lane reaches `bytes`, aligned to `alignment`.
  Access(Warp& warp, const Instruction& at, const Lanes<uint64_t>& addresses, Mask active,
         Verb verb, uint32_t bytes, uint32_t alignment, Issuer issuer = {});
  /// For an instruction whose first source is its address.
  Access(Warp& warp, const Instruction& at, Mask active, Verb verb, uint32_t bytes);

  /// Moves to the next allocation, and the first at the first call. Throws Stop.
  bool next() {
    if (std::exchange(is_selected_, false)) return true;
    if (pending_ == 0) return false;
    select_next();
    return true;
  }

  Mask lanes() const { return lanes_; }
  uint32_t bytes() const { return bytes_; }
  bool is_shared() const { return variable_ != nullptr; }
  bool is_global() const { return region_ != nullptr; }
  /// Which of the kernel's shared variables it is, if it is one.
  size_t variable_index() const { return variable_ - warp_.grid->kernel.shared.data(); }
  /// The lane of the thread that asked for this lane's part.
  int thread_lane(int lane) const { return issuer_.lane < 0 ? lane : issuer_.lane; }
  /// What a `Touch` of it has.
  uint32_t clock() const { return issuer_.operation != 0 ? issuer_.operation : warp_.clock(); }
  /// Whose shared memory it is, if it is that.
  Block& block() const { return *block_; }
  /// In that block's shared memory, as the next.
  const SharedPlaces& places() const { return places_; }
  uint64_t position(int lane) const { return positions_[lane]; }
  std::byte* data(int lane) const { return data_ + static_cast<int64_t>(positions_[lane]); }
  bool has_shadow() const { return shadow_ != nullptr; }
  Origin* shadow(int lane) const { return shadow_ + static_cast<int64_t>(positions_[lane]); }
  std::string name() const;
  /// The name, for a sentence.
  std::string described() const;

  /// For an access of 16 bytes: copies each lane's to its place in `to`, and returns their taint.
  Taint read_vectors(std::byte* to) const;
  /// The reverse. Returns the lanes that changed a byte.
  Mask write_vectors(const std::byte* from, Taint taint) const;
  /// Whether each lane finds its part of `vectors`.
  bool holds_vectors(const std::byte* vectors) const;

  /// The taint that each lane finds in `count` bytes from its `first`.
  Taint taint_read(uint32_t first, uint32_t count) const;
  /// Records in shadow memory that those bytes now hold data, or this taint.
  void mark_written(uint32_t first, uint32_t count, Taint taint) const;

  /// Before an atomic flips these bits. Stops if one is in a part of its word that is out of
  /// bounds.
  void check_change(int lane, uint64_t changed_bits) const;

 private:
  template <typename Word>
  bool select_all_shared(const Lanes<Word>& bases, uint32_t offset, uint32_t alignment);
  void select_next();
  void select_shared(int lane);
  void note_visit(int lane) const;
  Region* region_at(uint64_t address) const;
  bool select_partial_word(uint64_t first, uint64_t bytes, int64_t start);
  void select(uint64_t first, uint64_t bytes, int64_t start);
  void log_for_undoing(UndoLog& log) const;
  Taint stored_taint(uint32_t first, uint32_t count) const;
  [[noreturn]] void stop_out_of_bounds(int lane) const;
  void check_alignment(uint32_t alignment) const;
  [[noreturn]] void misaligned(int lane, uint32_t alignment) const;
  std::string deed() const;

  Warp& warp_;
  const Instruction& at_;
  Lanes<uint64_t> addresses_;  ///< Not set if `select_all_shared` took the lanes.
  alignas(32) Lanes<uint64_t> positions_;
  SharedPlaces places_;
  bool is_selected_ = false;  ///< The constructor has done the first call of `next`.
  Mask pending_;
  Mask lanes_ = 0;
  uint32_t outside_ = 0;  ///< A bit for each byte of a swapped word that is out of bounds.
  Verb verb_;
  uint32_t bytes_;
  Issuer issuer_;
  Block* block_ = nullptr;
  std::byte* data_ = nullptr;
  Origin* shadow_ = nullptr;
  Region* region_ = nullptr;
  const SharedVariable* variable_ = nullptr;
};

inline uint64_t shared_bytes_of(const Grid& grid, const SharedVariable& variable) {
  return variable.dynamic ? grid.launch.shared_bytes : variable.bytes;
}

/// The part of a generic shared address that names another block of the cluster; 0 if it does not.
inline uint64_t rank_part_of(const Grid& grid, uint64_t address) {
  return grid.blocks_per_cluster == 1 ? 0 : address % kWindowBytes / kRankSpacing * kRankSpacing;
}

/// Null if there is none, or if the cluster has no such block.
inline const SharedVariable* shared_variable_near(const Grid& grid, uint64_t address) {
  const uint64_t rank_part = rank_part_of(grid, address);
  const uint64_t index = (address - kSharedWindow - rank_part) / kVariableSpacing;
  const bool exists =
      index < grid.kernel.shared.size() && rank_part <= grid.blocks_per_cluster * kRankSpacing;
  return exists ? &grid.kernel.shared[index] : nullptr;
}

/// The same place in the block of that rank, for a shared or generic address.
inline uint64_t address_in_block(const Warp& warp, uint64_t address, uint32_t rank) {
  const uint64_t own = address - rank_part_of(*warp.grid, address);
  if (rank == warp.block->rank) return own;
  return own + (std::min(rank, kMaxClusterBlocks) + 1) * kRankSpacing;
}

/// The generic addresses of a register's lanes plus `offset`, in `space`.
Lanes<uint64_t> generic_addresses(const Warp& warp, Slot base, bool narrow, int64_t offset,
                                  Space space);

}  // namespace kernfuzz::emulator
