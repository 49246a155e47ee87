#include "properties/generate/tight_values.hpp"

#include <algorithm>
#include <bit>

#include "core/cases/fill.hpp"

namespace kernfuzz {

TightValues::TightValues(Recipe& recipe)
    : seed_(recipe.bits()),
      marks_per_line_(recipe.one_of<int64_t>({0, 0, 0, 1, 4, 16})),
      runs_(recipe.one_of<int64_t>({0, 0, 2, 2, 16})),
      noise_(recipe.one_of({0.0, 1.0 / 64, 1.0 / 8})),
      gain_(recipe.chance(0.3) ? std::ldexp(1, static_cast<int>(recipe.between(4, 12))) : 1) {}

std::vector<int64_t> TightValues::few_marks(int64_t line, int64_t length) const {
  std::vector<int64_t> marks;
  for (int64_t mark = 0; mark < std::min(marks_per_line_, (length + 1) / 2); ++mark) {
    const uint64_t bits = split_mix(seed_, line * marks_per_line_ + mark);
    auto position = static_cast<int64_t>((bits >> 16U) % length);
    if (bits % 2 == 0) {
      const uint64_t doublings = std::bit_width(static_cast<uint64_t>(length)) + 1;
      const int64_t tile = int64_t{1} << (bits >> 2U) % doublings;
      position = position / tile * tile + (bits % 4 == 0 ? tile - 1 : 0);
    }
    marks.push_back(std::min(position, length - 1));
  }
  return marks;
}

Tensor TightValues::fill(DType dtype, const Shape& shape, const Rows& lines, double low,
                         double high) const {
  Tensor tensor = filled(dtype, shape, 0);
  if (tensor.values.empty()) return tensor;
  // Tensors differ in their noise, or they could be equal, which is another kind of case.
  const uint64_t noise_seed = split_mix(seed_, std::bit_cast<uint64_t>(high + 3 * low));
  const auto set = [&, format = format_of(dtype)](int64_t i, double level) {
    tensor.values[i] = saturate(format, level * (1 + noise_ * bell(split_mix(noise_seed, i))));
  };
  std::vector<double> levels(lines.width, low);
  for (int64_t j = 0; j < lines.width && !is_sparse(); ++j) {
    if ((runs_ > 0 ? j * runs_ / lines.width : split_mix(seed_, j)) % 2 == 0) levels[j] = high;
  }
  for (int64_t line = 0; line < lines.count; ++line) {
    const int64_t first = lines.at(line, 0);
    for (int64_t j = 0; j < lines.width; ++j) {
      if (levels[j] != 0) set(first + j * lines.step, levels[j]);
    }
    for (const int64_t j : few_marks(line, lines.width)) set(first + j * lines.step, high);
  }
  return tensor;
}

Rows lines_along(const Shape& shape, size_t dim) {
  const int64_t step = element_count(std::span(shape).subspan(dim + 1));
  return {element_count(std::span(shape).first(dim)) * step, shape[dim], step};
}

}  // namespace kernfuzz
