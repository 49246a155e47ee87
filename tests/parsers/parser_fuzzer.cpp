// libFuzzer's target for each parser that the project wrote; --parser=NAME picks one. Any input
// must give a result that can be used, or an InputError. ci/fuzz-parsers runs it.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "core/base/json_reader.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/safetensors.hpp"
#include "core/readers/tensor_file.hpp"
#include "core/runner/compile.hpp"
#include "emulator/ptx/syntax.hpp"
#include "properties/declare/domain.hpp"

namespace kernfuzz {
namespace {

void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

/// Strides are not negative, so the first and the last element are the ends of its memory.
void read_both_ends(const Array& array) {
  require(array.strides.size() == array.shape.size(), "one stride for each dimension");
  require(memory_extent(array.shape, array.strides) * bytes_of(array.element) <=
              std::ssize(array.bytes),
          "every element lies within the bytes");
  const int64_t count = element_count(array.shape);
  std::vector<double> values(std::min<int64_t>(count, 256));
  read_values(array, 0, values);
  read_values(array, count - std::ssize(values), values);
}

void tensor_file(std::string_view bytes) {
  const TensorFile file = parse_tensor_file(std::string(bytes));
  require(!file.arrays.empty(), "at least one array");
  std::ranges::for_each(file.arrays, read_both_ends);
}

void typed_list(std::string_view text) { read_both_ends(parse_typed_array(text)); }

void stored_tensor(std::string_view bytes) {
  const Tensor tensor = read_safetensor(bytes, "x");
  require(tensor.values.empty() || std::ssize(tensor.values) == element_count(tensor.shape),
          "a value for each element");
}

void case_file(std::string_view text) {
  const Case c = parse_case_file(decode_text(std::string(text)), "/nonexistent").content;
  size_t values = 0;
  for (const auto& [name, tensor] : c.tensors) values += tensor.values.size();
  if (values > 1000) return;
  const std::string written = case_text(c);
  try {
    require(case_text(parse_case_file(written).content) == written,
            "a case reads back as it was written");
  } catch (const InputError& error) {
    throw std::logic_error(fmt::format("a written case is refused: {}", error.what()));
  }
}

void declaration(std::string_view text) { const Domain domain(parse_declaration(text)); }

void depfile(std::string_view text) {
  require(!contains(parse_depfile(text), ""), "no empty name");
}

void ptx(std::string_view text) {
  try {
    for (const auto& [name, function] : emulator::parse_module(text).functions) {
      if (!function.body.empty()) emulator::parse_body(function.body);
    }
  } catch (const emulator::Unsupported& error) {
    throw InputError(error.what());
  }
}

using Parser = void (*)(std::string_view);

std::vector<Parser> chosen_parsers;

}  // namespace
}  // namespace kernfuzz

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace kernfuzz;
  const std::map<std::string_view, std::vector<Parser>> parsers{
      {"--parser=binary_tensors", {tensor_file, stored_tensor}},
      {"--parser=text_tensors", {tensor_file, typed_list}},
      {"--parser=case_file", {case_file}},
      {"--parser=declaration", {declaration}},
      {"--parser=depfile", {depfile}},
      {"--parser=ptx", {ptx}}};
  for (const char* argument : std::span(*argv, *argc)) {
    if (parsers.contains(argument)) chosen_parsers = parsers.at(argument);
  }
  if (!chosen_parsers.empty()) return 0;
  for (const auto& [flag, functions] : parsers) fmt::print(stderr, "give one of: {}\n", flag);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const kernfuzz::Parser parse : kernfuzz::chosen_parsers) {
    try {
      parse({reinterpret_cast<const char*>(data), size});
    } catch (const kernfuzz::InputError&) {
      continue;
    }
  }
  return 0;
}
