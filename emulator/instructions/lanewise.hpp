// Makes an instruction of a plain function. It runs on all 32 lanes, so that the compiler can use
// vector code, and must therefore be safe on any operands. Only the active lanes' results are kept.
#pragma once

#include <utility>

#include "emulator/instructions/families.hpp"
#include "emulator/instructions/wide_vectors.hpp"
#include "emulator/machine/registers.hpp"

namespace kernfuzz::emulator {

template <typename T>
Stored<T> to_stored(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Stored<T>>(value);
  } else {
    return static_cast<Stored<T>>(value);
  }
}

/// The bits of a register above its type's are not defined.
template <typename T>
class Source {
 public:
  Source(const Warp& warp, const Instruction& at, int index)
      : lanes_(lanes_of<Stored<T>>(warp, at.s(index))) {}
  T operator[](uint32_t lane) const {
    if constexpr (std::is_floating_point_v<T>) {
      return std::bit_cast<T>(lanes_[lane]);
    } else {
      return static_cast<T>(lanes_[lane]);
    }
  }

 private:
  const Lanes<Stored<T>>& lanes_;
};

template <>
class Source<bool> {
 public:
  Source(const Warp& warp, const Instruction& at, int index)
      : lanes_(predicate_of(warp, at.s(index))) {}
  bool operator[](uint32_t lane) const { return (lanes_ & kLaneBits[lane]) != 0; }

 private:
  Mask lanes_;
};

/// A function may take the instruction's modifiers, last.
template <>
class Source<const Mode&> {
 public:
  Source(const Warp& /*warp*/, const Instruction& at, int /*index*/) : mode_(at.mode) {}
  const Mode& operator[](uint32_t /*lane*/) const { return mode_; }

 private:
  Mode mode_;
};

template <auto kFunction, typename = decltype(kFunction)>
struct Lanewise;

template <auto kFunction, typename Result, typename... Arguments>
struct Lanewise<kFunction, Result (*)(Arguments...)> {
  [[gnu::flatten]] static void run(Warp& warp, const Instruction& at, Mask active) {
    gather(warp, at, active, std::index_sequence_for<Arguments...>());
  }

  [[KFEMU_AVX512]] static void run_widely(Warp& warp, const Instruction& at, Mask active) {
    gather(warp, at, active, std::index_sequence_for<Arguments...>());
  }

  template <size_t... kIndex>
  [[gnu::always_inline]] static void gather(Warp& warp, const Instruction& at, Mask active,
                                            std::index_sequence<kIndex...> /*sources*/) {
    apply(warp, at.d(), active, Source<Arguments>(warp, at, kIndex)...);
  }

  [[gnu::always_inline]] static void apply(Warp& warp, Slot to, Mask active,
                                           const Source<Arguments>&... sources) {
    if constexpr (std::is_same_v<Result, bool>) {
      Mask holds = 0;
      for (uint32_t lane = 0; lane < kWarpSize; ++lane)
        holds |= kLaneBits[lane] & (kFunction(sources[lane]...) ? kAllLanes : 0);
      write_predicate(warp, to, holds, active);
    } else {
      auto& held = *reinterpret_cast<Lanes<Stored<Result>>*>(warp.cell_to_write(to));
      Lanes<Stored<Result>> spare;
      Stored<Result>* results = active == kAllLanes ? held.data() : spare.data();
      // A source may be the destination, but no lane reads another's.
#pragma omp simd
      for (uint32_t lane = 0; lane < kWarpSize; ++lane)
        results[lane] = to_stored(kFunction(sources[lane]...));
      if (active != kAllLanes) blend(held, spare, active);
    }
  }
};

template <auto kFunction>
inline constexpr Handler lanewise = Lanewise<kFunction>::run;

/// The same, with AVX-512 if the CPU has it. It doubles the code, so it is for the usual
/// instructions.
template <auto kFunction>
Handler widely() {
  return has_avx512() ? Lanewise<kFunction>::run_widely : lanewise<kFunction>;
}

// For integers and floats alike.
struct Add {
  template <typename T>
  static T of(T a, T b) {
    return a + b;
  }
};
struct Subtract {
  template <typename T>
  static T of(T a, T b) {
    return a - b;
  }
};
struct Multiply {
  template <typename T>
  static T of(T a, T b) {
    return a * b;
  }
};
/// `Op::of<T>`, where only the low bits of its operands count, and so their sign does not.
template <typename Op>
Handler for_width(Type type) {
  return type.width() == 64 ? widely<&Op::template of<uint64_t>>()
                            : widely<&Op::template of<uint32_t>>();
}

/// `Op::of<T>` for an integer type of 16 to 64 bits; else null.
template <typename Op>
Handler for_integer(Type type) {
  if (type.is_float()) return nullptr;
  const bool sign = type.is_signed();
  if (type.bits == 16)
    return sign ? lanewise<&Op::template of<int16_t>> : lanewise<&Op::template of<uint16_t>>;
  if (type.bits == 32)
    return sign ? widely<&Op::template of<int32_t>>() : widely<&Op::template of<uint32_t>>();
  if (type.bits == 64)
    return sign ? lanewise<&Op::template of<int64_t>> : lanewise<&Op::template of<uint64_t>>;
  return nullptr;
}

/// The low `bits` of `value`, extended by their sign or with zeros.
inline uint32_t extended(uint32_t value, uint32_t bits, bool is_signed) {
  const uint32_t top = value << (32 - bits);
  return is_signed ? static_cast<uint32_t>(static_cast<int32_t>(top) >> (32 - bits))
                   : top >> (32 - bits);
}

}  // namespace kernfuzz::emulator
