#include "emulator/blas/lt_descriptors.hpp"

#include "emulator/text.hpp"

namespace kernfuzz::emulator::blas {
namespace {

using Field = std::span<std::byte>;

template <typename T>
Field field(T& value) {
  return {reinterpret_cast<std::byte*>(&value), sizeof(T)};
}

/// The attribute with this number in cublasLt.h, or nothing if it is not supported.
Field pick(int attribute, std::initializer_list<std::pair<int, Field>> fields) {
  const auto* found = std::ranges::find(fields, attribute, &std::pair<int, Field>::first);
  return found == fields.end() ? Field{} : found->second;
}

Field field_of(Layout& layout, int attribute) {
  return pick(attribute, {{0, field(layout.type)},
                          {1, field(layout.order)},
                          {2, field(layout.rows)},
                          {3, field(layout.columns)},
                          {4, field(layout.leading)},
                          {5, field(layout.batch_count)},
                          {6, field(layout.batch_stride)},
                          {8, field(layout.batch_mode)}});
}

Field field_of(MatmulDescriptor& matmul, int attribute) {
  return pick(attribute, {{0, field(matmul.compute)},
                          {1, field(matmul.scale_type)},
                          {2, field(matmul.pointer_mode)},
                          {3, field(matmul.a_operation)},
                          {4, field(matmul.b_operation)},
                          {5, field(matmul.c_operation)},
                          {7, field(matmul.epilogue)},
                          {8, field(matmul.bias)},
                          {10, field(matmul.bias_stride)},
                          {15, field(matmul.multiprocessor_target)},
                          {25, field(matmul.fast_accumulation)},
                          {26, field(matmul.bias_type)}});
}

Field field_of(Preference& preference, int attribute) {
  if (attribute >= 5 && attribute <= 8) return field(preference.alignments[attribute - 5]);
  return pick(attribute, {{0, field(preference.search_mode)},
                          {1, field(preference.workspace_bytes)},
                          {3, field(preference.reduction_schemes)},
                          {9, field(preference.waves)},
                          {12, field(preference.implementations)}});
}

Field field_of(Algorithm& algorithm, int attribute) {
  if (attribute >= 0 && attribute <= 6) return field(algorithm.settings[attribute]);
  return pick(attribute, {{7, field(algorithm.shapes[0])}, {8, field(algorithm.shapes[1])}});
}

template <typename Descriptor>
Status set_attribute(const char* caller, Descriptor* descriptor, int attribute, const void* value,
                     size_t bytes) {
  return call([&] {
    if (descriptor == nullptr || value == nullptr) return Status::invalid_value;
    const Field place = field_of(*descriptor, attribute);
    if (place.empty()) {
      // The attributes that are not kept turn features on, and zero or a null pointer leaves those
      // off. Libraries set them all whatever the product.
      const std::span given(static_cast<const char*>(value), bytes);
      if (std::ranges::count(given, 0) == std::ssize(given)) return Status::success;
      throw Unsupported(text(caller, " with the attribute ", attribute));
    }
    if (bytes != place.size()) return Status::invalid_value;
    std::memcpy(place.data(), value, bytes);
    return Status::success;
  });
}

/// With no room for the value, it gives the size that is needed.
template <typename Descriptor>
Status get_attribute(const char* caller, Descriptor* descriptor, int attribute, void* value,
                     size_t bytes, size_t* written) {
  return call([&] {
    if (descriptor == nullptr) return Status::invalid_value;
    const Field place = field_of(*descriptor, attribute);
    if (place.empty()) throw Unsupported(text(caller, " with the attribute ", attribute));
    if (bytes == 0) return answer(written, place.size());
    if (value == nullptr || bytes != place.size()) return Status::invalid_value;
    std::memcpy(value, place.data(), bytes);
    answer(written, bytes);
    return Status::success;
  });
}

template <typename Descriptor>
Status create(Descriptor** handle, const Descriptor& value) {
  if (handle == nullptr) return Status::invalid_value;
  *handle = new Descriptor(value);
  return Status::success;
}

template <typename Descriptor>
Status destroy(Descriptor* descriptor) {
  delete descriptor;
  return Status::success;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KFEMU_ATTRIBUTES(name, Descriptor)                                                        \
  KFEMU_ENTRY Status name##SetAttribute(Descriptor* descriptor, int attribute, const void* value, \
                                        size_t bytes) {                                           \
    return set_attribute(#name "SetAttribute", descriptor, attribute, value, bytes);              \
  }                                                                                               \
  KFEMU_ENTRY Status name##GetAttribute(Descriptor* descriptor, int attribute, void* value,       \
                                        size_t bytes, size_t* written) {                          \
    return get_attribute(#name "GetAttribute", descriptor, attribute, value, bytes, written);     \
  }
// NOLINTEND(bugprone-macro-parentheses)

KFEMU_ATTRIBUTES(cublasLtMatrixLayout, Layout)
KFEMU_ATTRIBUTES(cublasLtMatmulDesc, MatmulDescriptor)
KFEMU_ATTRIBUTES(cublasLtMatmulPreference, Preference)
KFEMU_ATTRIBUTES(cublasLtMatmulAlgoConfig, Algorithm)

KFEMU_ENTRY Status cublasLtMatrixLayoutCreate(Layout** layout, DataType type, int64_t rows,
                                              int64_t columns, int64_t leading) {
  return create(layout, {.type = type, .rows = rows, .columns = columns, .leading = leading});
}

KFEMU_ENTRY Status cublasLtMatrixLayoutInit_internal(Layout* layout, size_t /*bytes*/,
                                                     DataType type, int64_t rows, int64_t columns,
                                                     int64_t leading) {
  return answer(layout, {.type = type, .rows = rows, .columns = columns, .leading = leading});
}

KFEMU_ENTRY Status cublasLtMatrixLayoutDestroy(Layout* layout) { return destroy(layout); }

KFEMU_ENTRY Status cublasLtMatmulDescCreate(MatmulDescriptor** matmul, ComputeType compute,
                                            DataType scale_type) {
  return create(matmul, {compute, scale_type});
}

KFEMU_ENTRY Status cublasLtMatmulDescInit_internal(MatmulDescriptor* matmul, size_t /*bytes*/,
                                                   ComputeType compute, DataType scale_type) {
  return answer(matmul, {compute, scale_type});
}

KFEMU_ENTRY Status cublasLtMatmulDescDestroy(MatmulDescriptor* matmul) { return destroy(matmul); }

KFEMU_ENTRY Status cublasLtMatmulPreferenceCreate(Preference** preference) {
  return create(preference, {});
}

KFEMU_ENTRY Status cublasLtMatmulPreferenceInit_internal(Preference* preference, size_t /*bytes*/) {
  return answer(preference, {});
}

KFEMU_ENTRY Status cublasLtMatmulPreferenceDestroy(Preference* preference) {
  return destroy(preference);
}

}  // namespace kernfuzz::emulator::blas
