// What the ops that reduce the rows of one tensor, `x`, have in common.
#pragma once

#include "fuzz/verify/op_workloads.hpp"
#include "properties/generate/draw_values.hpp"
#include "properties/generate/tight_values.hpp"

namespace kernfuzz {

// The sizes that they are generated at.
inline constexpr int kLeastRowBits = 6;
inline constexpr int kMostRowBits = 18;
inline constexpr int64_t kLargeRowCase = 1 << 14;
inline constexpr int64_t kMostRows = 1 << 18;
inline constexpr int64_t kMostWidth = 1 << 16;

inline Words activation_aliases() {
  return {"input", "inputs", "hidden_states", "activations", "logits", "scores"};
}

inline Shape shape_of_x(const Case& c) { return c.at("x").shape; }
inline Rows rows_of(const Case& c) { return c.op->generator->rows(c); }

/// The magnitudes of an upstream gradient.
inline Exponents gradient_range(DType dtype) {
  return dtype == DType::fp16 ? Exponents{-10, 3} : Exponents{-24, 8};
}

/// To time: a few long rows, and many short ones.
inline std::array<TimedShape, 2> usual_row_shapes(const BothKernels& both) {
  return {TimedShape{{both.snap("rows", 64), both.snap("width", 4096)}},
          TimedShape{{both.snap("rows", 512), both.snap("width", 768)}}};
}

/// Draws `x` and `grad_out`.
void draw_activations(Recipe& recipe, const Shape& shape, Exponents range, double hard, Case& c);

/// As above, for a tight case. `x` is `low` but for its marks, where it is `high`.
void draw_tight_activations(const TightValues& tight, const Shape& shape, double low, double high,
                            Case& c);

struct Moments {
  double mean;
  double deviation;
};

using RowTest = bool (*)(const Case&, Moments);
/// Gives an entry's new value. `noise` is -1 and 1 by turns, times a little variation.
using RowCure = double (*)(double value, Moments, double noise);

/// It holds if any row passes the test.
Condition row_condition(std::string name, std::string phrase, RowTest test, RowCure cure);
Condition offset_row();

}  // namespace kernfuzz
