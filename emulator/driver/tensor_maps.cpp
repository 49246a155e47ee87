// The driver's tensor maps, with the rules that cuda.h gives for them.
#include <cstring>

#include "emulator/driver/driver.hpp"
#include "emulator/tensor_map.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

/// By CUtensorMapDataType.
constexpr std::array kDriverElements{
    MapElement::u8,      MapElement::u16,  MapElement::u32,     MapElement::s32, MapElement::u64,
    MapElement::s64,     MapElement::f16,  MapElement::f32,     MapElement::f64, MapElement::bf16,
    MapElement::f32_ftz, MapElement::tf32, MapElement::tf32_ftz};
constexpr uint32_t kLastSwizzle = 3;

bool is_multiple(const void* address, uint64_t alignment) {
  return reinterpret_cast<uint64_t>(address) % alignment == 0;
}

// Returns false if one is out of range.
bool set_axes(TensorMap& map, const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
              const uint32_t* steps) {
  for (uint32_t axis = 0; axis < map.rank(); ++axis) {
    if (sizes[axis] - 1 > UINT32_MAX || box[axis] - 1 > UINT8_MAX || steps[axis] - 1 >= 8)
      return false;
    map.last_indices.at(axis) = sizes[axis] - 1;
    map.last_box_indices.at(axis) = box[axis] - 1;
    map.set_step(axis, steps[axis]);
    if (axis == 0) continue;
    if (strides[axis - 1] % kChunkBytes != 0 || strides[axis - 1] >> 40U != 0) return false;
    map.set_stride(axis, strides[axis - 1]);
  }
  const uint32_t row_bytes = map.box(0) * map.element_bytes();
  return row_bytes % kChunkBytes == 0 && (map.swizzle == 0 || row_bytes <= map.swizzle_bytes());
}

}  // namespace

KFEMU_ENTRY Error cuTensorMapEncodeTiled(void* result, uint32_t type, uint32_t rank, void* address,
                                         const uint64_t* sizes, const uint64_t* strides,
                                         const uint32_t* box, const uint32_t* steps,
                                         uint32_t interleave, uint32_t swizzle,
                                         uint32_t /*promotion*/, uint32_t fill) {
  return driver_call([&] {
    if (device_model().capability < kHopper)
      return stop_unsupported(
          text("a tensor map on ", device_model().arch, " (it needs --arch sm_90)"));
    if (type >= kDriverElements.size() || interleave != 0 || swizzle > kLastSwizzle)
      return stop_unsupported(
          "a tensor map that is interleaved, or has a type or swizzle of sm_100's");
    if (result == nullptr || !is_multiple(result, TensorMap::kAlignment) ||
        !is_multiple(address, kChunkBytes) || rank - 1 >= TensorMap::kMaxRank || sizes == nullptr ||
        (rank > 1 && strides == nullptr) || box == nullptr || steps == nullptr ||
        fill > (kDriverElements[type] >= MapElement::f16 ? 1 : 0))
      return Error::invalid_value;
    TensorMap map{.address = reinterpret_cast<uint64_t>(address),
                  .version = 1,
                  .last_axis = rank - 1,
                  .element = static_cast<uint32_t>(kDriverElements[type]),
                  .swizzle = swizzle,
                  .fills_with_nan = fill};
    if (!set_axes(map, sizes, strides, box, steps)) return Error::invalid_value;
    std::memcpy(result, &map, sizeof map);
    return Error::success;
  });
}

KFEMU_ENTRY Error cuTensorMapReplaceAddress(TensorMap* map, void* address) {
  if (map == nullptr || !is_multiple(address, kChunkBytes)) return Error::invalid_value;
  return give(&map->address, reinterpret_cast<uint64_t>(address));
}

}  // namespace kernfuzz::emulator
