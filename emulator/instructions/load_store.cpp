// ld, ldu and st, in every state space.
#include <cstring>

#include "emulator/instructions/lanewise.hpp"
#include "emulator/machine/races.hpp"

namespace kernfuzz::emulator {
namespace {

template <typename T>
T element_at(const std::byte* bytes, size_t index) {
  T element;
  std::memcpy(&element, bytes + index * sizeof(T), sizeof(T));
  return element;
}

/// Each lane's 16 bytes.
struct alignas(Cell) LaneVectors {
  std::array<std::byte, size_t{kWarpSize} * kVectorBytes> bytes{};
};

template <typename T>
constexpr uint32_t kVectorElements = kVectorBytes / sizeof(T);

/// Whether a whole warp moves 16 bytes a lane, in elements that fill their registers.
template <typename T>
bool moves_vectors(const Access& access) {
  return sizeof(T) >= kWordBytes && access.bytes() == kVectorBytes && access.lanes() == kAllLanes;
}

struct Load {
  // Each of these two returns the taint of what it has read.
  template <typename T>
  static Taint get_elements(Warp& warp, const Instruction& at, const Access& access) {
    for (int i = 0; i < at.destinations; ++i) {
      auto& to = *reinterpret_cast<Lanes<Stored<T>>*>(warp.cell_to_write(at.d(i)));
      for_each_lane(access.lanes(),
                    [&](int lane) { to[lane] = element_at<T>(access.data(lane), i); });
    }
    return access.taint_read(0, access.bytes());
  }

  template <typename T>
  static Taint get_vectors(Warp& warp, const Instruction& at, const Access& access) {
    LaneVectors vectors;
    const Taint taint = access.read_vectors(vectors.bytes.data());
    std::array<Lanes<Stored<T>>, kVectorElements<T>> elements;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
#pragma GCC unroll 4
      for (uint32_t i = 0; i < elements.size(); ++i)
        elements[i][lane] = element_at<T>(vectors.bytes.data(), lane * elements.size() + i);
    }
    for (uint32_t i = 0; i < elements.size(); ++i)
      write_lanes(warp, at.d(i), elements[i], kAllLanes);
    return taint;
  }

  template <typename T>
  static void run(Warp& warp, const Instruction& at, Mask active) {
    for (Access access(warp, at, active, Verb::read, sizeof(T) * at.destinations); access.next();) {
      if (at.mode.strong) poll(warp, access);
      if (access.is_shared()) check_shared_read(warp, at, access);
      const Taint any = moves_vectors<T>(access) ? get_vectors<T>(warp, at, access)
                                                 : get_elements<T>(warp, at, access);
      for (int i = 0; i < at.destinations; ++i) {
        set_taint(warp, at.d(i),
                  any.lanes != 0 ? access.taint_read(i * sizeof(T), sizeof(T)) : Taint{},
                  access.lanes());
      }
    }
  }
};

// Of a kernel's own parameter, by its name: every lane gets the same, and it needs no check.
struct LoadParameter {
  template <typename T>
  static void run(Warp& warp, const Instruction& at, Mask active) {
    for (int i = 0; i < at.destinations; ++i)
      broadcast<Stored<T>>(warp, at.d(i), element_at<T>(warp.grid->kernel.arguments + at.offset, i),
                           active);
  }
};

struct Store {
  template <typename T>
  static Mask put(const Access& access, const Lanes<Stored<T>>& values, size_t index) {
    Mask changing = 0;
    for_each_lane(access.lanes(), [&](int lane) {
      const auto value = static_cast<T>(values[lane]);
      changing |= (element_at<T>(access.data(lane), index) != value ? Mask{1} : 0) << lane;
      std::memcpy(access.data(lane) + index * sizeof(T), &value, sizeof(T));
    });
    return changing;
  }

  /// Where lanes write to one place, only the value that stays there counts as a change.
  template <typename T>
  static Mask put_total(const Access& access, const Lanes<Stored<T>>& values, size_t index) {
    Lanes<T> before{};
    for_each_lane(access.lanes(),
                  [&](int lane) { before[lane] = element_at<T>(access.data(lane), index); });
    put<T>(access, values, index);
    Mask changing = 0;
    for_each_lane(access.lanes(), [&](int lane) {
      changing |= (element_at<T>(access.data(lane), index) != before[lane] ? Mask{1} : 0) << lane;
    });
    return changing;
  }

  template <typename T>
  static void check_lanes_agree(Warp& warp, const Instruction& at, const Access& access,
                                int index) {
    const auto& values = lanes_of<Stored<T>>(warp, at.s(1 + index));
    for_each_lane(access.lanes(), [&](int lane) {
      if (element_at<T>(access.data(lane), index) != static_cast<T>(values[lane]))
        report_clashing_lanes(warp, at, access, lane, index * sizeof(T), sizeof(T));
    });
  }

  static bool lanes_must_agree(const Instruction& at, const Access& access) {
    return access.is_shared() && !at.mode.strong && !at.mode.stores_total;
  }

  // Each of these two returns the lanes that change a byte.
  template <typename T>
  static Mask put_elements(Warp& warp, const Instruction& at, const Access& access) {
    const bool shared_total = access.is_shared() && at.mode.stores_total;
    Mask changing = 0;
    access.mark_written(0, access.bytes(), {});
    for (int i = 0; i < at.sources - 1; ++i) {
      const auto& values = lanes_of<Stored<T>>(warp, at.s(1 + i));
      changing |= shared_total ? put_total<T>(access, values, i) : put<T>(access, values, i);
      if (const Taint taint = taint_in(warp, at, at.s(1 + i), access.lanes()); taint.lanes != 0)
        access.mark_written(i * sizeof(T), sizeof(T), taint);
      if (lanes_must_agree(at, access)) check_lanes_agree<T>(warp, at, access, i);
    }
    return changing;
  }

  template <typename T>
  static Mask put_vectors(Warp& warp, const Instruction& at, const Access& access) {
    std::array<Lanes<Stored<T>>, kVectorElements<T>> elements;
    for (uint32_t i = 0; i < elements.size(); ++i)
      elements[i] = lanes_of<Stored<T>>(warp, at.s(1 + i));
    LaneVectors vectors;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
#pragma GCC unroll 4
      for (uint32_t i = 0; i < elements.size(); ++i)
        std::memcpy(&vectors.bytes[lane * kVectorBytes + i * sizeof(T)], &elements[i][lane],
                    sizeof(T));
    }
    const Mask changing = access.write_vectors(vectors.bytes.data(), {});
    if (lanes_must_agree(at, access) && !access.holds_vectors(vectors.bytes.data())) {
      for (uint32_t i = 0; i < elements.size(); ++i) check_lanes_agree<T>(warp, at, access, i);
    }
    return changing;
  }

  template <typename T>
  static void run(Warp& warp, const Instruction& at, Mask active) {
    const uint32_t bytes = sizeof(T) * (at.sources - 1);
    for (Access access(warp, at, active, Verb::write, bytes); access.next();) {
      const bool is_plain =
          moves_vectors<T>(access) && !at.mode.stores_total && !has_tainted_operand(warp, at);
      const Mask changing =
          is_plain ? put_vectors<T>(warp, at, access) : put_elements<T>(warp, at, access);
      if (access.is_shared()) check_shared_write(warp, at, access, changing, false);
      if (access.is_shared() && at.mode.strong) release(warp);
    }
  }
};

template <typename Op>
Handler for_size(Type type) {
  if (type.width() == 8) return Op::template run<uint8_t>;
  if (type.width() == 16) return Op::template run<uint16_t>;
  if (type.width() == 32) return Op::template run<uint32_t>;
  return Op::template run<uint64_t>;
}

uint32_t extend_sign(uint32_t x, const Mode& mode) { return extended(x, mode.type.bits, true); }

void decode_load(Decoder& d, const Mode& mode, size_t count) {
  const Address address = d.address(1, mode.space);
  const Values to = d.destinations(0, count, mode.type);
  const int64_t bytes = mode.type.bytes() * static_cast<int64_t>(count);
  if (address.parameter_room >= bytes) {
    d.emit(for_size<LoadParameter>(mode.type), to, {}).instruction.offset =
        address.offset - reinterpret_cast<int64_t>(d.translator().kernel().arguments);
  } else {
    d.emit_access(for_size<Load>(mode.type), to, address, {}, mode);
  }
  if (!mode.type.is_signed() || mode.type.bits >= 32) return;
  for (const Value value : to) d.emit(lanewise<extend_sign>, {value}, {value}, mode);
}

}  // namespace

void decode_load_store(Decoder& d) {
  if (d.is("st") && d.take("async")) return decode_async_store(d);
  Mode mode{.strong = d.take_strength(),
            .bypasses_l1 = d.has("cg") || d.has("wt"),
            .space = d.take_space()};
  d.take_hints();
  if (!d.is("ld") && !d.is("ldu") && !d.is("st")) {  // a prefetch never faults
    d.take_one({"L1", "L2", "tensormap"});
    return;
  }
  const size_t count = d.take_vector();
  mode.type = d.take_type();
  if (mode.type == kPred) d.unsupported();
  if (!d.is("st")) return decode_load(d, mode, count);
  Step& store = d.emit_access(for_size<Store>(mode.type), {}, d.address(0, mode.space),
                              d.sources(1, count, mode.type), mode);
  store.in_reduction = InReduction::store;
}

}  // namespace kernfuzz::emulator
