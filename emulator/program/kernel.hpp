// A kernel that is ready to run: calls inlined, registers allocated, and each instruction a
// function over the 32 lanes of a warp.
#pragma once

#include <string>
#include <vector>

#include "emulator/limits.hpp"
#include "emulator/ptx/types.hpp"

namespace kernfuzz::emulator {

using Mask = uint32_t;  ///< A bit for each lane.
inline constexpr Mask kAllLanes = ~Mask{0};

template <typename T>
using Lanes = std::array<T, kWarpSize>;

/// A register of up to 32 bits fills one cell, and a 64-bit one two. A predicate is the Mask at the
/// start of a cell.
struct alignas(64) Cell {
  Lanes<uint32_t> words;
};
/// The number of a register's first cell. Constants come first.
using Slot = uint32_t;
enum class Width : uint8_t { narrow, wide, predicate };

/// Generic addresses of shared and local memory lie where the host has none.
inline constexpr uint64_t kSharedWindow = uint64_t{0x51} << 56U;
inline constexpr uint64_t kLocalWindow = uint64_t{0x52} << 56U;
inline constexpr uint64_t kWindowBytes = uint64_t{1} << 32U;
/// Each shared variable lies in the middle of this much address space, so that an overrun of one
/// does not land in the next. So does a thread's local memory.
inline constexpr uint64_t kVariableSpacing = uint64_t{1} << 20U;

/// The low bits of a shared address are its place in the block's memory, as on a GPU. A wgmma's
/// descriptor holds only these.
inline constexpr uint32_t kSharedOffsetBytes = 1U << 18U;
/// An address in another block of the cluster has that block's rank, plus 1, times this added.
inline constexpr uint64_t kRankSpacing = uint64_t{1} << 27U;

inline bool in_window(uint64_t address, uint64_t window) { return address - window < kWindowBytes; }

inline uint64_t aligned(uint64_t bytes, uint64_t alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

enum class Rounding : uint8_t { nearest, zero, down, up };

/// An instruction's modifiers. Each family uses those that it needs.
struct Mode {
  uint8_t op = 0;  ///< Which of its family.
  Rounding rounding = Rounding::nearest;
  bool ftz = false;
  bool sat = false;
  bool relu = false;
  bool negate_product = false;
  bool negate_addend = false;
  bool strong = false;          ///< A volatile or atomic access, which does not race with another.
  bool narrow_address = false;  ///< Its address is in a 32-bit register.
  bool stores_total = false;    ///< Lanes that store to one place may differ by rounding.
  /// A 32-bit compare-and-swap, or the load of what it compares. The word may be partly outside.
  bool swaps_word = false;
  bool is_cp_async = false;
  bool is_sum = false;       ///< An atomic add.
  bool bypasses_l1 = false;  ///< .cg or .wt, with which older code passes flags between blocks.
  Space space = Space::generic;
  Type type;
  Type from;

  bool operator==(const Mode&) const = default;
};

enum class Flow : uint8_t {
  next,
  enter,   ///< Starts basic block `target`, of `offset` PTX instructions.
  branch,  ///< To `target`.
  exit,
  /// Waits for the lanes that its last source names, which may come to another like it.
  gather,
  gather_here,  ///< As that, but they must come to this very instruction.
};

/// The value of one source that decides an instruction's result, whatever the other holds.
enum class Masking : uint8_t { none, by_zeros, by_ones };

struct Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&, Mask active);

inline constexpr Slot kNoGuard = ~Slot{0};

struct Instruction {
  Handler run = nullptr;
  const Slot* operands = nullptr;  ///< Destinations, and then sources.
  Slot guard = kNoGuard;
  bool guard_negated = false;
  Flow flow = Flow::next;
  bool is_plain = false;  ///< It has no guard, and its flow is `next`.
  uint8_t destinations = 0;
  uint8_t sources = 0;
  /// If not, taint in a lane of any source goes to that lane of each result.
  bool tracks_taint = false;
  bool only_moves = false;       ///< Its results are its sources, perhaps packed or unpacked.
  bool accumulates = false;      ///< A wgmma, whose first sources are its destinations.
  bool accesses_memory = false;  ///< Its first source is an address.
  /// A bit for each source that says where it reads or writes, or whom it waits for.
  uint8_t steering = 0;
  Masking masking = Masking::none;
  Mode mode;
  uint32_t target = 0;
  uint32_t site = 0;
  int64_t offset = 0;
  Handler inner = nullptr;  ///< What `run` wraps.

  Slot d(int i = 0) const { return operands[i]; }
  Slot s(int i = 0) const { return operands[destinations + i]; }
};

/// A source line, and the call that it was reached by. Site 0 is nowhere.
struct Site {
  const std::string* file = nullptr;
  int line = 0;
  uint32_t caller = 0;
  bool calls_body = false;  ///< The function that it calls does the whole kernel's work.
};

struct SharedVariable {
  std::string name;
  uint32_t start = 0;  ///< In a block's memory.
  uint32_t bytes = 0;
  bool dynamic = false;  ///< It follows the others, and has the launch's size.
  uint32_t address = 0;  ///< In the shared space. It is aligned as it would be on a GPU.
};

struct Parameter {
  uint32_t start = 0;
  uint32_t bytes = 0;
};

/// Registers of each width that are kept for lanes that meet at different instructions.
inline constexpr uint32_t kSpareRegisters = 6;

struct Kernel {
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  std::string name;
  uint64_t serial = 0;  ///< No other kernel of this process has had it.
  uint64_t hash = 0;    ///< Of its name.
  std::vector<Instruction> code;
  std::vector<Slot> operands;
  std::vector<Cell> constants;
  std::vector<Width> widths;    ///< Of every slot.
  std::array<Slot, 3> spare{};  ///< The first spare register of each width.
  std::vector<Slot> unset;      ///< Registers that may be read before they are written.
  std::vector<Site> sites;
  std::vector<std::vector<uint32_t>> block_sites;
  std::vector<std::string> unsupported;  ///< For the instructions that cannot be run.
  uint32_t fused = 0;

  std::vector<Parameter> parameters;
  std::byte* arguments = nullptr;  ///< Device memory that holds the parameters of a launch.
  std::vector<SharedVariable> shared;
  uint32_t static_shared_bytes = 0;
  uint32_t local_bytes = 0;
  std::optional<Dim3> max_threads;
  std::optional<Dim3> required_threads;
  ClusterDirectives cluster;
  bool uses_async_proxy = false;
  bool is_debug = false;  ///< It was built with -G.
  /// Where the driver's own shared memory starts, if the kernel uses it. It holds zeros.
  std::optional<uint32_t> reserved_shared;

  uint32_t declared_shared_bytes() const {
    return static_shared_bytes - (reserved_shared ? kReservedSharedBytes : 0);
  }
};

}  // namespace kernfuzz::emulator
