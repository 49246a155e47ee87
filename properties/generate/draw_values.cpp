#include "properties/generate/draw_values.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/vectorised.hpp"
#include "core/cases/fill.hpp"

namespace kernfuzz {
namespace {

enum class Pattern : uint8_t {
  normal,
  offset,
  constant,
  near_constant,
  outliers,
  integers,
  sparse,
  ramp,
  one_sign,
  zeros
};

struct Style {
  Pattern pattern = Pattern::normal;
  double scale = 1;
  double level = 0;      ///< What an offset or constant row sits at.
  double spread = 1;     ///< Of an offset row, as a share of its level.
  double rarity = 1;     ///< The share of entries that stand out.
  int32_t steps = 1;     ///< The most ulps by which they do in a near-constant row; a power of 2.
  bool leading = false;  ///< They are the row's first entries, and not scattered.
};

Style draw_style(Recipe& recipe, DType dtype, Exponents range, int64_t width) {
  if (recipe.extreme() && recipe.chance(0.5)) {
    range = {std::ilogb(underflow(dtype)), std::ilogb(largest(dtype)) - 1};
  }
  Style style{static_cast<Pattern>(recipe.weighted({4, 4, 2, 4, 2, 1, 1, 1, 1, 0.3}))};
  if (recipe.chance(0.6)) style.scale = recipe.magnitude(range.least, range.most);
  const double sign = recipe.sign();
  style.level = round_to(dtype, sign * recipe.magnitude(range.least / 2, range.most));
  if (style.pattern == Pattern::constant && recipe.chance(0.4)) style.level = 1;
  style.spread = recipe.magnitude(std::max(std::ilogb(unit_roundoff(dtype)), -14), 0);
  style.rarity = static_cast<double>(recipe.logarithmic(width)) / static_cast<double>(width);
  style.steps = recipe.one_of({1, 1, 2, 4, 32});
  style.leading = recipe.chance(0.3);
  return style;
}

/// `step` is one ulp at the style's level.
template <Pattern kPattern>
KERNFUZZ_INLINE double value_of(const Style& style, double step, double position, uint64_t bits) {
  const double noise = bell(bits);
  const double lot = static_cast<double>(static_cast<int64_t>(split_mix(bits, 0) >> 11U)) * 0x1p-53;
  const bool stands_out = (style.leading ? position : lot) < style.rarity;
  switch (kPattern) {
    case Pattern::normal:
      return style.scale * noise;
    case Pattern::offset:
      return style.level * (1 + style.spread * noise);
    case Pattern::constant:
      return style.level;
    case Pattern::near_constant: {
      const double steps = 1 + (static_cast<int32_t>(bits) & (style.steps - 1));
      return style.level + (stands_out ? std::copysign(steps, noise) * step : 0);
    }
    case Pattern::outliers:
      return style.scale * noise * (stands_out ? 1 : style.spread);
    case Pattern::integers:
      return static_cast<int32_t>(noise + std::copysign(0.5, noise));
    case Pattern::sparse:
      return stands_out ? style.scale * noise : 0;
    case Pattern::ramp:
      return std::copysign(style.scale, style.level) * (4 * position - 2 + noise / 16);
    case Pattern::one_sign:
      return std::copysign(style.scale * noise, style.level);
    case Pattern::zeros:
      break;
  }
  return 0;
}

/// A row whose elements have the flat indices `first`, `first + step` and so on.
struct RowPlace {
  int64_t first;
  int64_t step;
  int32_t width;
};

template <Pattern kPattern>
void fill_row(const Style& style, DType dtype, uint64_t seed, RowPlace row, float* values) {
  vectorised([=, format = format_of(dtype)](auto /*bytes*/) {
    const double step = ulp(format, style.level);
#pragma omp simd simdlen(8)
    for (int32_t j = 0; j < row.width; ++j) {
      const uint64_t bits = split_mix(seed, row.first + j * row.step);
      const double position = static_cast<double>(j) / row.width;
      values[j] = saturate(format, value_of<kPattern>(style, step, position, bits));
    }
  });
}

template <size_t... kPatterns>
constexpr auto row_fillers(std::index_sequence<kPatterns...> /*patterns*/) {
  return std::array{fill_row<static_cast<Pattern>(kPatterns)>...};
}

/// One rule of a mask. It blocks the columns of row i that the row may not see.
using Rule = std::function<void(int64_t i, std::span<float> row)>;

/// Blocks all but columns `first` to `last` - 1, which may lie outside the row.
void keep_columns(std::span<float> row, int64_t first, int64_t last) {
  std::fill_n(row.begin(), std::clamp<int64_t>(first, 0, std::ssize(row)), 0.0F);
  std::fill(row.begin() + std::clamp<int64_t>(last, 0, std::ssize(row)), row.end(), 0.0F);
}

std::pair<int64_t, int64_t> draw_unpadded(Recipe& recipe, int64_t length) {
  const size_t sides = recipe.weighted({4, 4, 1, 1});
  const int64_t first = sides == 1 || sides == 2 ? recipe.cut(length) : 0;
  return {first, sides == 0 || sides == 2 ? first + recipe.cut(length - first) : length};
}

Rule draw_documents(Recipe& recipe, int64_t rows, int64_t columns) {
  Indices ends(recipe.between(1, 4));
  for (int64_t& end : ends) end = recipe.cut(std::max(rows, columns));
  return [=](int64_t i, std::span<float> row) {
    for (const int64_t end : ends) keep_columns(row, i < end ? 0 : end, i < end ? end : columns);
  };
}

Rule draw_holes(Recipe& recipe, int64_t columns) {
  const uint64_t seed = recipe.bits();
  const auto kept = recipe.one_of<uint64_t>({1, 5, 9});
  const int64_t tile = recipe.chance(0.6) ? 1 : recipe.length(columns);
  return [=](int64_t i, std::span<float> row) {
    for (int64_t j = 0, index = i / tile * columns; j < columns; ++index) {
      const float factor = split_mix(seed, index) % 10 < kept ? 1 : 0;
      for (const int64_t end = std::min(j + tile, columns); j < end; ++j) row[j] *= factor;
    }
  };
}

Rule draw_rule(Recipe& recipe, int64_t rows, int64_t columns) {
  using Row = std::span<float>;
  const double square = rows > 1 ? 1 : 0;
  switch (recipe.weighted({4, 2, 3 * square, 2 * square, 2 * square, square})) {
    case 0:
      return [keys = draw_unpadded(recipe, columns)](int64_t, Row row) {
        keep_columns(row, keys.first, keys.second);
      };
    case 1:
      return draw_holes(recipe, columns);
    case 2: {
      const auto shift = recipe.one_of<int64_t>({0, 0, columns - rows, -1});
      return [=](int64_t i, Row row) { keep_columns(row, 0, i + shift + 1); };
    }
    case 3: {
      const int64_t reach = recipe.length(columns);
      return [=](int64_t i, Row row) { keep_columns(row, i - reach + 1, i + reach); };
    }
    case 4:
      return draw_documents(recipe, rows, columns);
    default:
      return [queries = draw_unpadded(recipe, rows)](int64_t i, Row row) {
        if (i < queries.first || i >= queries.second) keep_columns(row, 0, 0);
      };
  }
}

Tensor styled_rows(Recipe& recipe, DType dtype, const Shape& shape, const Rows& rows,
                   Exponents range, double hard) {
  if (element_count(shape) == 0 || !recipe.chance(hard)) return draw_normal(recipe, dtype, shape);
  std::vector<Style> styles(recipe.one_of<size_t>({1, 1, 2, 8}));
  for (Style& style : styles) style = draw_style(recipe, dtype, range, rows.width);
  // Many rows say no more about a hard kind than a few do, and they say less about the rest.
  const bool diluted = rows.count > 8 && recipe.chance(0.8);
  if (diluted || (styles.size() == 2 && recipe.chance(0.5)))
    styles.resize(styles.size() * (diluted ? 5 : 2));
  const uint64_t seed = recipe.bits();
  Tensor tensor = filled(dtype, shape, 0);
  constexpr auto kFillers =
      row_fillers(std::make_index_sequence<static_cast<size_t>(Pattern::zeros) + 1>());
  std::vector<float> apart(rows.step > 1 ? rows.width : 0);
  for (int64_t row = 0; row < rows.count; ++row) {
    const Style& style = styles[styles.size() > 1 ? split_mix(~seed, row) % styles.size() : 0];
    const int64_t first = rows.step > 1 ? rows.at(row, 0) : row * rows.width;
    kFillers[static_cast<size_t>(style.pattern)](
        style, dtype, seed, {first, rows.step, static_cast<int32_t>(rows.width)},
        apart.empty() ? &tensor.values[first] : apart.data());
    for (size_t j = 0; j < apart.size(); ++j) tensor.values[first + j * rows.step] = apart[j];
  }
  return tensor;
}

std::vector<float> ruled_mask(Recipe& recipe, int64_t matrices, int64_t rows, int64_t columns) {
  std::vector<float> values(matrices * rows * columns, 1);
  if (rows == 0 || columns == 0) return values;
  const bool two_rules = recipe.chance(0.3);
  const bool keep_a_column = recipe.chance(0.5);
  for (int64_t matrix = 0; matrix < matrices; ++matrix) {
    const Rule first = draw_rule(recipe, rows, columns);
    const Rule second = two_rules ? draw_rule(recipe, rows, columns) : nullptr;
    for (int64_t i = 0; i < rows; ++i) {
      const std::span row(&values[(matrix * rows + i) * columns], columns);
      first(i, row);
      if (two_rules) second(i, row);
      if (keep_a_column && !contains(row, 1.0F)) row[std::min(i, columns - 1)] = 1;
    }
  }
  return values;
}

}  // namespace

Tensor draw_normal(Recipe& recipe, DType dtype, const Shape& shape, double scale) {
  return bell_tensor(recipe.bits(), dtype, shape, scale);
}

Tensor draw_rows(Recipe& recipe, DType dtype, const Shape& shape, const Rows& rows, Exponents range,
                 double hard) {
  return recipe.values([&](Recipe& r) { return styled_rows(r, dtype, shape, rows, range, hard); });
}

Tensor draw_tensor(Recipe& recipe, DType dtype, const Shape& shape, Exponents range, double hard) {
  const Rows rows{element_count(std::span(shape).first(shape.size() - 1)), shape.back(), 1};
  return draw_rows(recipe, dtype, shape, rows, range, hard);
}

float draw_mask_value(Recipe& recipe, DType dtype) {
  if (recipe.chance(0.5)) return static_cast<float>(-largest(dtype));
  return saturate(dtype, -std::pow(10.0, static_cast<double>(recipe.between(4, 12))));
}

std::vector<float> draw_mask(Recipe& recipe, int64_t matrices, int64_t rows, int64_t columns) {
  return recipe.values([&](Recipe& r) { return ruled_mask(r, matrices, rows, columns); });
}

}  // namespace kernfuzz
