#include "ops/shared/rotation.hpp"
#include <fmt/ranges.h>
#include "core/base/error.hpp"

namespace kernfuzz {
namespace {

int64_t pairs_of(const Case& c) { return c.at("cos").shape[1]; }

void rotate_whole_row(Case& c, const Indices& kept) { set_pairs(c, std::ssize(kept) / 2); }

void fit_rotated_part(Case& c, const Indices& kept) {
  set_pairs(c, std::min(pairs_of(c), std::ssize(kept) / 2));
}

int64_t draw_pairs(Recipe& recipe, int64_t width) {
  if (width < 3 || !(width % 2 == 1 || recipe.use("partial_rotation", 0.35))) return width / 2;
  const int64_t usual = std::max<int64_t>(width / recipe.one_of({4, 8}), 1);
  const int64_t pairs = recipe.chance(0.5) ? usual : recipe.length((width - 1) / 2);
  return recipe.declaration().size_rule("rotated_pairs").snap(pairs);
}

void drop_tables(Case& c) {
  drop_tensor(c, "cos");
  drop_tensor(c, "sin");
  if (c.params.rope_theta == 0) c.params.rotary_style = 0;
}

void reverse_rotation(Case& c) {
  // No valid case has a negative scale, but the formula takes one.
  if (c.params.rope_theta != 0) c.params.rope_scale = -c.params.rope_scale;
  if (!c.has("sin")) return;
  for (float& sine : c.at("sin").values) sine = -sine;
}

}  // namespace

void add_rotation(Op& op, std::string_view rows) {
  const Words table{rows, "rotated_pairs"};
  op.inputs.insert(op.inputs.end(),
                   {{"cos", Role::constant, kCaseOrFp32, table, "a rotation"},
                    {"sin", Role::constant, kCaseOrFp32, table, "a rotation's sines"}});
  op.parameters.push_back({.name = "rotary_style",
                           .field = &Params::rotary_style,
                           .phrase = "an interleaved rotation",
                           .choices = {"halves", "interleaved"},
                           .needs = "cos"});
  // As a ragged axis, it adds no work, and `--shape` leaves it free.
  op.axes.push_back({.name = "rotated_pairs", .is_ragged = true, .needs = {"cos"}});
}

void check_rotation_tables(const Case& c, int64_t width) {
  if (c.has("cos") != c.has("sin")) reject("tensors", R"(a rotation needs both "cos" and "sin")");
  if (!c.has("cos")) return;
  const Shape& shape = c.at("cos").shape;
  if (shape.size() != 2 || shape[1] == 0 || 2 * shape[1] > width) {
    reject("tensors.cos",
           "shape is {}, but must be [tokens, pairs], with one angle for each of at most {} pairs",
           shape, width / 2);
  }
  expect_shape(c, "sin", shape, "that of cos");
}

Axis rotated_pairs_axis(const Case& c) {
  Axis axis{"rotated_pairs", pairs_of(c)};
  add_uses(axis, c, {"cos", "sin"}, 1, 2);
  return axis;
}

decltype(Axis::adjust) rotation_adjustment(const Case& c, int64_t width) {
  return 2 * pairs_of(c) < width ? fit_rotated_part : rotate_whole_row;
}

void set_pairs(Case& c, int64_t pairs) {
  Indices kept = index_range(0, std::min(pairs, pairs_of(c)));
  kept.resize(pairs, 0);
  for (const char* name : {"cos", "sin"}) c.at(name) = take(c.at(name), 1, kept);
}

// Pair i of a token turns by position x base^(-i / pairs). YaRN also scales both tables.
void draw_rotation(Recipe& recipe, int64_t rows, int64_t width, double scattered, Case& c) {
  const int64_t pairs = draw_pairs(recipe, width);
  const DType dtype = recipe.use("mixed_dtypes", 0.3) ? DType::fp32 : c.dtype;
  const double base = recipe.one_of({1e2, 1e4, 1e4, 1e6});
  const double gain = recipe.chance(0.15) ? 1 + recipe.fraction() / 2 : 1;
  const int64_t start = recipe.chance(0.3) ? 0 : recipe.logarithmic(1 << 24);
  const bool is_scattered = recipe.chance(scattered);
  std::vector<double> frequencies(pairs);
  for (int64_t i = 0; i < pairs; ++i)
    frequencies[i] = std::pow(base, -static_cast<double>(i) / static_cast<double>(pairs));
  Tensor cos = filled(dtype, {rows, pairs}, 0);
  Tensor sin = cos;
  for (int64_t row = 0; row < rows; ++row) {
    const auto position =
        static_cast<double>(is_scattered ? recipe.logarithmic(1 << 24) : start + row);
    for (int64_t i = 0; i < pairs; ++i) {
      cos.values[row * pairs + i] = round_to(dtype, gain * std::cos(position * frequencies[i]));
      sin.values[row * pairs + i] = round_to(dtype, gain * std::sin(position * frequencies[i]));
    }
  }
  c.tensors["cos"] = std::move(cos);
  c.tensors["sin"] = std::move(sin);
  c.params.rotary_style = recipe.use("rotary_style", 0.45) ? 1 : 0;
}

Conditions rotation_table_conditions() {
  return {
      {"cos", "a rotation", Kind::feature, [](const Case& c) { return c.has("cos"); }, drop_tables},
      {"sin", "a rotation's sines", Kind::feature, [](const Case& c) { return c.has("sin"); },
       drop_tables}};
}

void add_rotation_readings(const Case& c, Readings& readings) {
  if (c.has("cos"))
    readings.push_back(as_other_case("ignores_rotation", "it does not rotate", "", drop_tables));
  readings.push_back(
      as_other_case("rotation_reversed", "it rotates the other way", "", reverse_rotation));
  if (c.params.rotary_style != 0) return;
  readings.push_back(as_other_case("rotation_interleaved", "it pairs neighbours, and not halves",
                                   R"(If so, list "rotary_style" under "requires".)", [](Case& e) {
                                     e.params.rotary_style =
                                         e.has("cos") || e.params.rope_theta != 0 ? 1 : 0;
                                   }));
}

}  // namespace kernfuzz
