// CUtensorMap. CUDA calls it opaque, but CuTe DSL's host code writes one without the driver, so
// this has the layout that the DSL's code shows. Sizes are stored less one, and strides in chunks.
#pragma once

#include <array>
#include <cstdint>

namespace kernfuzz::emulator {

/// Bulk copies, swizzles and wgmma's tiles are made of pieces of this size.
inline constexpr uint32_t kChunkBytes = 16;

/// Within each 128 bytes, chunks change places by the bits of the address above those. `span` is
/// the swizzle's size in bytes, and kChunkBytes for none.
constexpr uint64_t swizzled(uint64_t address, uint32_t span, uint32_t first_row = 0) {
  return address ^ (((address >> 7U) - first_row) * kChunkBytes & (span - 1));
}

/// In the order of tensormap.replace.
enum class MapElement : uint8_t {
  u8,
  u16,
  u32,
  s32,
  u64,
  s64,
  f16,
  f32,
  f32_ftz,
  f64,
  bf16,
  tf32,
  tf32_ftz
};

inline constexpr std::array<uint8_t, 13> kMapElementBytes{1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4};

struct TensorMap {
  static constexpr uint32_t kMaxRank = 5;
  static constexpr uint32_t kAlignment = 64;

  uint64_t address;
  uint32_t is_im2col : 1;
  uint32_t version : 3;
  uint32_t last_axis : 3;
  uint32_t element : 4;
  uint32_t interleave : 2;
  uint32_t swizzle : 2;
  uint32_t fills_with_nan : 1;
  uint32_t rounds_to_tf32 : 1;
  uint32_t hints : 15;
  std::array<uint32_t, kMaxRank - 1> low_strides;  ///< From axis 1.
  uint32_t high_strides;                           ///< 4 bits for each.
  std::array<uint32_t, kMaxRank> last_indices;
  uint16_t steps;  ///< 3 bits for each axis.
  uint8_t unused;
  std::array<uint8_t, kMaxRank> last_box_indices;
  std::array<uint8_t, 68> rest;

  uint32_t rank() const { return last_axis + 1; }
  uint32_t element_bytes() const { return kMapElementBytes.at(element); }
  uint32_t swizzle_bytes() const { return kChunkBytes << swizzle; }
  int64_t size(uint32_t axis) const { return int64_t{last_indices.at(axis)} + 1; }
  uint32_t box(uint32_t axis) const { return last_box_indices.at(axis) + 1; }
  uint32_t step(uint32_t axis) const { return (steps >> (3 * axis) & 7U) + 1; }

  /// In bytes, for an axis after the first.
  uint64_t stride(uint32_t axis) const {
    const uint64_t high = high_strides >> (4 * (axis - 1)) & 15U;
    return (high << 32U | low_strides.at(axis - 1)) * kChunkBytes;
  }

  void set_stride(uint32_t axis, uint64_t bytes) {
    const uint32_t shift = 4 * (axis - 1);
    low_strides.at(axis - 1) = bytes / kChunkBytes;
    high_strides = (high_strides & ~(15U << shift)) | (bytes / kChunkBytes >> 32U & 15U) << shift;
  }

  void set_step(uint32_t axis, uint32_t step) {
    steps = (steps & ~(7U << (3 * axis))) | ((step - 1) & 7U) << (3 * axis);
  }
};

static_assert(sizeof(TensorMap) == 128);

}  // namespace kernfuzz::emulator
