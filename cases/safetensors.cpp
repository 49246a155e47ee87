#include "cases/safetensors.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "cases/json_reader.hpp"

namespace kernfuzz {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<std::string_view, 4> kStoredTypes{"F32", "F16", "BF16", "BOOL"};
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

std::string write_safetensors(const Tensors& tensors) {
  Json header = Json::object();
  std::string data;
  // Widest first, so that every tensor is aligned to its element size.
  for (const DType dtype : {DType::fp32, DType::fp16, DType::bf16, DType::boolean}) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.dtype != dtype) continue;
      const size_t begin = data.size();
      for (const float value : tensor.values) append(data, encode(dtype, value), bytes_of(dtype));
      header[name] = {{"dtype", kStoredTypes[static_cast<size_t>(dtype)]},
                      {"shape", tensor.shape},
                      {"data_offsets", {begin, data.size()}}};
    }
  }
  std::string text = json_text(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  std::string bytes;
  append(bytes, text.size(), kLengthBytes);
  return bytes + text + data;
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

void expect_whole(const StoredTensor& stored, int element_bytes) {
  double needed = element_bytes;
  for (const int64_t length : stored.shape)
    needed *= length < 0 ? NAN : static_cast<double>(length);
  if (needed != static_cast<double>(stored.bytes.size())) {
    reject("header." + stored.name, "{} bytes do not make shape {}", stored.bytes.size(),
           stored.shape);
  }
}

Tensor read_safetensor(std::string_view bytes, std::string_view name) {
  const std::vector<StoredTensor> tensors = list_safetensors(bytes);
  const auto stored = std::ranges::find(tensors, name, &StoredTensor::name);
  if (stored == tensors.end()) reject("header", "the key \"{}\" is missing", name);

  const Json dtype = stored->dtype;
  Tensor tensor{Node(dtype, fmt::format("header.{}.dtype", name)).as<DType>(kStoredTypes),
                stored->shape};
  const int size = bytes_of(tensor.dtype);
  expect_whole(*stored, size);
  for (size_t position = 0; position < stored->bytes.size(); position += size) {
    tensor.values.push_back(
        decode(tensor.dtype, static_cast<uint32_t>(load(stored->bytes, position, size))));
  }
  return tensor;
}

}  // namespace kernfuzz
