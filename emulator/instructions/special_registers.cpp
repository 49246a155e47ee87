// %tid and its kin.
#include "emulator/instructions/lanewise.hpp"

namespace kernfuzz::emulator {
namespace {

/// `axis` is 0 for a register that has no components.
using Reading = uint64_t (*)(const Warp& warp, int axis);

uint64_t block_number(const Warp& warp) {
  const Dim3& index = warp.block->index;
  const Dim3& sizes = warp.grid->launch.grid;
  return (uint64_t{index[2]} * sizes[1] + index[1]) * sizes[0] + index[0];
}

struct Uniform {
  std::string_view name;
  Reading read;
  bool wide = false;
};

// Time is counted in instructions, so that a run repeats.
constexpr Reading kClock = [](const Warp& w, int) { return w.grid->counts.warp_instructions; };

constexpr std::array kUniform{
    Uniform{"%ntid",
            [](const Warp& w, int axis) -> uint64_t { return w.grid->launch.block[axis]; }},
    Uniform{"%ctaid", [](const Warp& w, int axis) -> uint64_t { return w.block->index[axis]; }},
    Uniform{"%nctaid",
            [](const Warp& w, int axis) -> uint64_t { return w.grid->launch.grid[axis]; }},
    Uniform{"%warpid", [](const Warp& w, int) -> uint64_t { return w.index; }},
    Uniform{"%nwarpid",
            [](const Warp& w, int) -> uint64_t {
              return w.grid->model.threads_per_multiprocessor / kWarpSize;
            }},
    Uniform{"%smid",
            [](const Warp& w, int) { return block_number(w) % w.grid->model.multiprocessors; }},
    Uniform{"%nsmid", [](const Warp& w, int) -> uint64_t { return w.grid->model.multiprocessors; }},
    Uniform{"%gridid", [](const Warp& w, int) { return w.grid->counts.launches; }, true},
    Uniform{"%clock", kClock},
    Uniform{"%clock64", kClock, true},
    Uniform{"%globaltimer", kClock, true},
    Uniform{"%globaltimer_lo", kClock},
    Uniform{"%dynamic_smem_size",
            [](const Warp& w, int) -> uint64_t { return w.grid->launch.shared_bytes; }},
    Uniform{"%total_smem_size",
            [](const Warp& w, int) -> uint64_t {
              return w.grid->launch.shared_bytes + w.grid->kernel.declared_shared_bytes();
            }},
    Uniform{"%clusterid",
            [](const Warp& w, int axis) -> uint64_t { return w.block->cluster->index[axis]; }},
    Uniform{"%nclusterid",
            [](const Warp& w, int axis) -> uint64_t {
              return w.grid->launch.grid[axis] / w.grid->launch.cluster_sizes()[axis];
            }},
    Uniform{"%cluster_ctaid",
            [](const Warp& w, int axis) -> uint64_t {
              return w.block->index[axis] % w.grid->launch.cluster_sizes()[axis];
            }},
    Uniform{
        "%cluster_nctaid",
        [](const Warp& w, int axis) -> uint64_t { return w.grid->launch.cluster_sizes()[axis]; }},
    Uniform{"%cluster_ctarank", [](const Warp& w, int) -> uint64_t { return w.block->rank; }},
    Uniform{"%cluster_nctarank",
            [](const Warp& w, int) -> uint64_t { return w.grid->blocks_per_cluster; }},
    // Cooperative groups find the grid's barrier through these.
    Uniform{"%envreg1", [](const Warp& w, int) { return w.grid->workspace >> 32U; }},
    Uniform{"%envreg2", [](const Warp& w, int) { return w.grid->workspace; }},
};

void read_uniform(Warp& warp, const Instruction& at, Mask active) {
  const Uniform& uniform = kUniform[at.target];
  const uint64_t value = uniform.read(warp, at.mode.op);
  uniform.wide ? broadcast(warp, at.d(), value, active)
               : broadcast(warp, at.d(), static_cast<uint32_t>(value), active);
}

void read_thread_index(Warp& warp, const Instruction& at, Mask active) {
  write_lanes(warp, at.d(), warp.thread_indices[at.mode.op], active);
}

void read_has_clusters(Warp& warp, const Instruction& at, Mask active) {
  write_predicate(warp, at.d(), warp.grid->launch.cluster ? kAllLanes : 0, active);
}

constexpr std::array<std::string_view, 6> kOfLane{"%laneid",      "%lanemask_eq", "%lanemask_lt",
                                                  "%lanemask_le", "%lanemask_gt", "%lanemask_ge"};

void read_of_lane(Warp& warp, const Instruction& at, Mask active) {
  Lanes<uint32_t> values;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const Mask own = kLaneBits[lane];
    values[lane] =
        std::array{lane, own, own - 1, 2 * own - 1, ~(2 * own - 1), ~(own - 1)}[at.mode.op];
  }
  write_lanes(warp, at.d(), values, active);
}

}  // namespace

std::optional<Value> read_special_register(Decoder& d, const Operand& operand) {
  const size_t place = std::string_view("xyz").find(operand.component);
  if (place == std::string_view::npos) return std::nullopt;
  const auto axis = static_cast<uint8_t>(place);
  if (operand.name == "%tid") return d.compute(read_thread_index, kB32, {}, {axis});
  if (operand.name == "%is_explicit_cluster") return d.compute(read_has_clusters, kPred, {});
  if (operand.name == "%reserved_smem_offset_1")
    return d.constant(kB32, d.translator().reserved_shared_memory());
  for (size_t i = 0; i < kOfLane.size(); ++i) {
    if (kOfLane[i] == operand.name)
      return d.compute(read_of_lane, kB32, {}, {static_cast<uint8_t>(i)});
  }
  for (size_t i = 0; i < kUniform.size(); ++i) {
    if (kUniform[i].name != operand.name) continue;
    const Value value = d.temporary(kUniform[i].wide ? kB64 : kB32);
    d.emit(read_uniform, {value}, {}, {axis}).instruction.target = i;
    return value;
  }
  return std::nullopt;
}

}  // namespace kernfuzz::emulator
