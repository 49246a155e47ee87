#include "cases/safetensors.hpp"

#include <algorithm>
#include <array>

#include "readers/formats.hpp"

namespace kernfuzz {

bool is_safetensors(std::string_view bytes) {
  return bytes.size() > 8 && little_endian(bytes.substr(4, 4)) == 0 && bytes[8] == '{';
}

Contents read_safetensors_file(const Held& file) {
  // In the order of Element.
  static constexpr std::array<std::string_view, 13> kNames{
      "BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64"};
  Contents contents{"safetensors"};
  for (const StoredTensor& stored : list_safetensors(file.bytes)) {
    const auto* const found = std::ranges::find(kNames, stored.dtype);
    if (found == kNames.end()) {
      contents.add({.name = stored.name,
                    .refusal = fmt::format("its dtype {} is not one that is read; save it as FP32",
                                           excerpt(stored.dtype))});
      continue;
    }
    const auto element = static_cast<Element>(found - kNames.begin());
    contents.add({stored.name, [file, stored, element] {
                    expect_sane_shape(stored.shape);
                    expect_whole(stored, bytes_of(element));
                    return view_of(file.part(stored.bytes), element, stored.shape,
                                   contiguous_strides(stored.shape));
                  }});
  }
  return contents;
}

}  // namespace kernfuzz
