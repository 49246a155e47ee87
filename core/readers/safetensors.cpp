#include "core/cases/safetensors.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/base/json_reader.hpp"
#include "core/readers/formats.hpp"

namespace kernfuzz {
namespace {

/// Metadata holds only strings, so several values are often saved as one string of JSON.
void add_metadata(std::string_view bytes, Contents& contents) {
  const Json header = parse_json(bytes.substr(8, little_endian(bytes.substr(0, 8))));
  const auto add = [&](const std::string& name, const Json& value) {
    if (value.is_null() || value.is_object()) return;
    contents.add_scalar(
        {name, excerpt(value.is_string() ? value.get<std::string>() : json_text(value))});
  };
  const auto metadata = header.find("__metadata__");
  if (metadata == header.end()) return;
  for (const auto& [key, value] : metadata->items()) {
    if (!value.is_string()) continue;
    try {
      const Json inner = parse_json(value.get<std::string>());
      add(key, inner);
      if (!inner.is_object()) continue;
      for (const auto& [name, member] : inner.items()) add(dotted(key, name), member);
    } catch (const InputError&) {
      add(key, value);
    }
  }
}

}  // namespace

bool is_safetensors(std::string_view bytes) {
  return bytes.size() > 8 && little_endian(bytes.substr(4, 4)) == 0 && bytes[8] == '{';
}

Contents read_safetensors_file(const Held& file) {
  // In the order of Element.
  static constexpr std::array<std::string_view, 16> kNames{
      "BOOL", "I8",  "I16",  "I32", "I64", "U8",      "U16",     "U32",
      "U64",  "F16", "BF16", "F32", "F64", "F8_E4M3", "F8_E5M2", "F8_E8M0"};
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
  add_metadata(file.bytes, contents);
  return contents;
}

}  // namespace kernfuzz
