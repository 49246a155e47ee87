// Other things that a kernel might take a norm's stages to mean.
#include "ops/norm/stages.hpp"

namespace kernfuzz {
namespace {

/// The gradient of one input, with each element times a factor. The reading says nothing else.
Reading as_scaled_gradient(std::string id, std::string text, const std::string& name,
                           double (*factor)(const Case&, size_t i)) {
  return {std::move(id), std::move(text), "",
          [=](const Case& c, const Precision& precision) -> std::optional<Expected> {
            Expected expected = run_oracle(c, precision);
            std::erase_if(expected.outputs,
                          [&](const auto& output) { return output.first != name; });
            if (expected.outputs.empty()) return std::nullopt;
            Reference& gradient = expected.outputs.at(name);
            for (size_t i = 0; i < gradient.value.size(); ++i) {
              const double ratio = factor(c, i);
              if (!std::isfinite(ratio)) return std::nullopt;
              gradient.value[i] *= ratio;
              gradient.bound[i] *= std::max(std::abs(ratio), 1.0);
              gradient.size[i] *= std::abs(ratio);
            }
            return expected;
          }};
}

// silu' = s (1 + g (1 - s))
double sigmoid_over_slope(const Case& c, size_t i) {
  const double g = c.at("gate").values[i];
  return c.params.gate_activation == 0 ? 1 / (1 + g / (1 + std::exp(g))) : 1;
}

// Ignoring one of these parameters is a reading of every op. These are the opposite mistakes.
void add_gate_readings(const Case& c, Readings& readings) {
  if (c.params.gate_activation == 0) {
    readings.push_back(
        as_other_case("gate_as_sigmoid", "it multiplies by sigmoid(gate), not SiLU",
                      R"(If so, list "gate_activation" under "requires".)",
                      [](Case& e) { e.params.gate_activation = e.has("gate") ? 1 : 0; }));
    readings.push_back(as_scaled_gradient(
        "gate_slope", "it takes the slope of SiLU to be sigmoid(gate), without the product rule",
        "grad_gate", sigmoid_over_slope));
  }
  if (c.params.gate_first) return;
  readings.push_back(as_other_case("gate_before_norm", "it applies the gate before the norm",
                                   R"(If so, list "gate_first" under "requires".)",
                                   [](Case& e) { e.params.gate_first = e.has("gate"); }));
}

/// Each row of x gets the angles of the token that `token_of` picks.
template <typename TokenOf>
void reassign_tokens(Case& c, TokenOf token_of) {
  if (!c.has("cos") || c.at("cos").values.empty()) return;
  Indices tokens = index_range(0, c.at("x").shape[0]);
  Indices own = tokens;
  const int64_t count = c.at("cos").shape[0];
  for (int64_t& row : tokens) row = token_of(row, count);
  for (int64_t& row : own) row /= std::ssize(own) / count;
  store_broadcast_tensors(c);
  for (const char* name : {"cos", "sin", "mod_scale", "mod_shift"}) {
    if (c.has(name)) c.at(name) = take(c.at(name), 0, name[0] == 'm' ? own : tokens);
  }
}

void add_row_rotation_readings(const Case& c, Readings& readings) {
  add_rotation_readings(c, readings);
  readings.push_back(as_other_case(
      "rotation_by_row", "it takes the angles of token row % tokens, and not row / heads",
      "The heads of a token are adjacent rows of x.",
      [](Case& e) { reassign_tokens(e, [](int64_t row, int64_t count) { return row % count; }); }));
}

}  // namespace

void add_stage_readings(const Case& c, Readings& readings) {
  if (c.has("gate")) add_gate_readings(c, readings);
  if (c.has("cos")) add_row_rotation_readings(c, readings);
  add_dropout_readings(c, readings);
  if (!has_dropout(c)) return;
  readings.push_back(
      as_scaled_gradient("dropout_unscaled", "it does not divide what it keeps by 1 - p", "grad_x",
                         [](const Case& e, size_t /*i*/) { return 1.0 - e.params.dropout_p; }));
}

}  // namespace kernfuzz
