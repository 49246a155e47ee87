// For the tests of the readers: prints a line of JSON for each argument, a FILE[:name] or, after
// --typed, a typed list. With --count, values are only counted.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/base/json_reader.hpp"
#include "core/cases/case.hpp"
#include "core/readers/tensor_file.hpp"

namespace kernfuzz {
namespace {

std::string values_member(const Array& array, bool only_count) {
  // Of an odd length, so that most pieces start and end within a row.
  std::vector<double> piece(only_count ? 4099 : 7);
  const int64_t count = element_count(array.shape);
  Names values;
  int64_t nonzero = 0;
  for (int64_t first = 0; first < count; first += std::ssize(piece)) {
    piece.resize(std::min(std::ssize(piece), count - first));
    read_values(array, first, piece);
    nonzero += std::ranges::count_if(piece, [](double value) { return value != 0; });
    for (size_t i = 0; !only_count && i < piece.size(); ++i)
      values.push_back(fmt::format("\"{}\"", piece[i]));
  }
  return fmt::format(R"("nonzero": {}, "values": [{}])", nonzero, fmt::join(values, ","));
}

std::string dump(const TensorFile& file, bool only_count) {
  Names arrays;
  for (const Array& array : file.arrays) {
    arrays.push_back(fmt::format(R"({}: {{"shape": {}, "element": "{}", "typed": {}, {}}})",
                                 json_string(array.name), array.shape, name_of(array.element),
                                 array.typed, values_member(array, only_count)));
  }
  return fmt::format(R"({{"format": "{}", "notes": {}, "arrays": {{{}}}}})", file.format,
                     json_string(fmt::format("{}", fmt::join(file.notes, "\n"))),
                     fmt::join(arrays, ","));
}

}  // namespace
}  // namespace kernfuzz

int main(int argc, char** argv) try {
  using namespace kernfuzz;
  const Names arguments(argv + 1, argv + argc);
  int status = 0;
  for (const std::string& argument : arguments) {
    if (argument.starts_with("--")) continue;
    try {
      const TensorFile file = contains(arguments, "--typed")
                                  ? TensorFile{.arrays = {parse_typed_array(argument)}}
                                  : read_tensor_file(argument);
      fmt::print("{}\n", dump(file, contains(arguments, "--count")));
    } catch (const InputError& error) {
      fmt::print("{{\"error\": {}}}\n", json_string(error.what()));
      status = 2;
    }
  }
  return status;
} catch (...) {
  return 1;
}
