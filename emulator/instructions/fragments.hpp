// How a matrix is spread over the registers of a warp.
#pragma once

#include "emulator/instructions/lanewise.hpp"

namespace kernfuzz::emulator {

/// D = A B + C, where A is m x k and B is k x n.
struct MatrixShape {
  uint32_t m = 0;
  uint32_t n = 0;
  uint32_t k = 0;
};

enum class Matrix : uint8_t { a, b, accumulator };

inline constexpr size_t kMostMatrixElements = 512;

inline constexpr size_t kMostFragmentRegisters = 8;

/// For each row of a matrix, or each column, the lanes in which one register holds a part of it.
struct Lines {
  std::array<Mask, 32> holders{};

  /// A bit for each line that these lanes hold a part of.
  uint32_t held_by(Mask lanes) const {
    uint32_t lines = 0;
    for (size_t i = 0; i < holders.size(); ++i)
      lines |= kLaneBits[i] & ((holders[i] & lanes) != 0 ? ~0U : 0);
    return lines;
  }

  Mask holding(uint32_t lines) const {
    Mask lanes = 0;
    for (size_t i = 0; i < holders.size(); ++i)
      lanes |= holders[i] & ((lines & kLaneBits[i]) != 0 ? kAllLanes : 0);
    return lanes;
  }
};

struct Fragment {
  Type type;
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t registers = 0;
  uint32_t per_register = 0;
  /// For each of a lane's elements, its row-major place in the matrix. wmma's FP16 operands repeat
  /// these to fill eight registers.
  std::vector<Lanes<uint16_t>> places;
  std::vector<Lines> row_lines;  ///< For each register that is no repeat.
  std::vector<Lines> column_lines;

  Type register_type() const { return type == kF64 ? kB64 : kB32; }
};

/// Takes the modifier, such as m16n8k16.
MatrixShape take_shape(Decoder& d);
/// A fragment's number. Throws Unsupported unless whole registers hold it.
uint32_t fragment_number(Matrix matrix, MatrixShape shape, Type type, bool is_wmma);
const Fragment& fragment_numbered(uint32_t number);

/// Of 8 x 8 halves, each row of which is in four lanes.
inline Lanes<uint32_t> transposed(const Lanes<uint32_t>& tile) {
  using Row [[gnu::vector_size(16)]] = uint16_t;
  struct Rows {
    Row at[8];
  };
  auto rows = std::bit_cast<Rows>(tile);
  // Each round rotates the six bits of an element's place by one.
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    const Rows old = rows;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const Row a = old.at[i];
      const Row b = old.at[i + 4];
      rows.at[2 * i] = Row{a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]};
      rows.at[2 * i + 1] = Row{a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
    }
  }
  return std::bit_cast<Lanes<uint32_t>>(rows);
}

/// Makes the last step wait for the whole warp.
void gather_whole_warp(Decoder& d);
/// Throws Stop if some lanes have exited, or never were.
void require_whole_warp(const Warp& warp, const Instruction& at, Mask active);

}  // namespace kernfuzz::emulator
