#include "core/cases/safetensors.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/base/json_reader.hpp"

namespace kernfuzz {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<std::string_view, kDTypeNames.size()> kStoredTypes{
    "F32", "F16", "BF16", "BOOL", "I32", "F4", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0"};
constexpr size_t kLengthBytes = 8;
constexpr size_t kMaxHeaderBytes = 100'000'000;

void append(std::string& bytes, uint64_t value, size_t size) {
  bytes.append(reinterpret_cast<const char*>(&value), size);
}

uint64_t load(std::string_view bytes, size_t position, size_t size) {
  uint64_t value = 0;
  std::memcpy(&value, &bytes[position], size);
  return value;
}

}  // namespace

void SafetensorsWriter::add(const std::string& name, const Tensor& tensor) {
  entries_.emplace(bytes_of(tensor.dtype),
                   Entry{name, kStoredTypes[static_cast<size_t>(tensor.dtype)], tensor.shape,
                         packed_bytes(tensor)});
}

void SafetensorsWriter::add(const std::string& name, const Shape& shape,
                            const std::vector<int32_t>& values) {
  Entry entry{name, "I32", shape};
  for (const int32_t value : values) append(entry.data, value, sizeof(value));
  entries_.emplace(sizeof(int32_t), std::move(entry));
}

void SafetensorsWriter::add(const std::string& name, const Shape& shape,
                            const std::vector<double>& values) {
  Entry entry{name, "F64", shape};
  for (const double value : values)
    append(entry.data, std::bit_cast<uint64_t>(value), sizeof(value));
  entries_.emplace(sizeof(double), std::move(entry));
}

std::string SafetensorsWriter::bytes(const std::map<std::string, std::string>& metadata) const {
  Json header = Json::object();
  if (!metadata.empty()) header["__metadata__"] = metadata;
  std::string data;
  for (const auto& [size, entry] : entries_) {
    header[entry.name] = {{"dtype", entry.dtype},
                          {"shape", entry.shape},
                          {"data_offsets", {data.size(), data.size() + entry.data.size()}}};
    data += entry.data;
  }
  std::string text = json_text(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  std::string bytes;
  append(bytes, text.size(), kLengthBytes);
  return bytes + text + data;
}

std::string write_safetensors(const Tensors& tensors) {
  SafetensorsWriter writer;
  for (const auto& [name, tensor] : tensors) writer.add(name, tensor);
  return writer.bytes();
}

std::vector<StoredTensor> list_safetensors(std::string_view bytes) {
  if (bytes.size() < kLengthBytes || load(bytes, 0, kLengthBytes) > bytes.size() - kLengthBytes) {
    throw InputError("it is cut short, or is not a safetensors file");
  }
  const size_t header_bytes = load(bytes, 0, kLengthBytes);
  if (header_bytes > kMaxHeaderBytes) throw InputError("its header is over 100 MB");
  const Json header = parse_json(bytes.substr(kLengthBytes, header_bytes));
  const std::string_view data = bytes.substr(kLengthBytes + header_bytes);

  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : Node(header, "header").members()) {
    if (name == "__metadata__") continue;
    const Shape range = entry.at("data_offsets").integers();
    if (range.size() != 2 || range[0] < 0 || range[0] > range[1] || range[1] > std::ssize(data)) {
      reject(entry.place(), "its bytes {} are not in the file, which may be cut short", range);
    }
    tensors.push_back({name, entry.at("dtype").text(), entry.at("shape").integers(),
                       data.substr(range[0], range[1] - range[0])});
  }
  return tensors;
}

void expect_whole(const StoredTensor& stored, double element_bytes) {
  double needed = element_bytes;
  for (const int64_t length : stored.shape)
    needed *= length < 0 ? NAN : static_cast<double>(length);
  if (std::ceil(needed) != static_cast<double>(stored.bytes.size())) {
    reject("header." + stored.name, "{} bytes do not make shape {}", stored.bytes.size(),
           stored.shape);
  }
}

Tensor read_safetensor(std::string_view bytes, std::string_view name) {
  const std::vector<StoredTensor> tensors = list_safetensors(bytes);
  const auto stored = std::ranges::find(tensors, name, &StoredTensor::name);
  if (stored == tensors.end()) reject("header", "the key \"{}\" is missing", name);

  const Json dtype = stored->dtype;
  const auto own = Node(dtype, fmt::format("header.{}.dtype", name)).as<DType>(kStoredTypes);
  expect_whole(*stored, format_of(own).bits / 8.0);
  return unpacked_tensor(own, stored->shape, stored->bytes);
}

}  // namespace kernfuzz
