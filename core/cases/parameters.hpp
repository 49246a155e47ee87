// Reading, writing and comparing parameters, by their rows in an op's schema.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>
#include "core/base/json_reader.hpp"
#include "core/cases/op.hpp"

namespace kernfuzz {

/// The `params` of a case file. Throws InputError.
Params read_params(const Node& node, const Op* op);
/// The names and JSON values of the parameters that a case file states.
std::vector<std::pair<std::string, std::string>> stated_params(const Case& c);

/// Whether it has a value other than the usual one.
bool is_set(const Parameter& parameter, const Params& params);
void copy_value(const Parameter& parameter, const Params& from, Params& to);
inline void reset(const Parameter& parameter, Params& params) { copy_value(parameter, {}, params); }

template <typename Value>
bool has_type(const Parameter& parameter) {
  return std::holds_alternative<Value Params::*>(parameter.field);
}
/// Whether it is a list or a table of indices, which a kernel is given as a tensor.
inline bool is_list(const Parameter& parameter) {
  return has_type<Indices>(parameter) || has_type<std::vector<Indices>>(parameter);
}

/// The word that a parameter with `choices` has.
inline std::string_view chosen_word(const Parameter& parameter, const Params& params) {
  return parameter.choices[params.*std::get<int64_t Params::*>(parameter.field)];
}

/// Empty unless it is a real number, and has a value.
std::optional<float> real_value(const Parameter& parameter, const Params& params);
/// Sets a number or a flag.
void set_number(const Parameter& parameter, Params& params, double value);

/// One side of a window, named as a kernel is given it: "window_left".
struct WindowSide {
  std::string name;
  Window Params::* window;
  int64_t Window::* side;

  int64_t of(const Params& params) const { return params.*window.*side; }
  int64_t& of(Params& params) const { return params.*window.*side; }
};

std::vector<WindowSide> window_sides(const Op* op);

}  // namespace kernfuzz
