#include "core/cases/parameters.hpp"
#include <fmt/ranges.h>
#include <cmath>
#include <nlohmann/json.hpp>
#include "core/cases/quantize.hpp"

namespace kernfuzz {
namespace {

void read_into(const Node& node, float& value) {
  if (!std::isfinite(node.number())) reject(node.place(), "must be finite");
  value = round_to(DType::fp32, node.number());
  if (std::isinf(value)) {
    reject(node.place(), "{} does not fit fp32, whose greatest value is {}", node.number(),
           largest(DType::fp32));
  }
}
void read_into(const Node& node, std::optional<float>& value) { read_into(node, value.emplace()); }
void read_into(const Node& node, bool& value) { value = node.boolean(); }
void read_into(const Node& node, int64_t& value) { value = node.integer(); }
void read_into(const Node& node, Causal& value) { value = node.as<Causal>(kCausalNames); }

void read_into(const Node& node, Quantize& value) { value = read_quantize(node); }

void read_into(const Node& node, Window& value) {
  if (node.size() != 2) reject(node.place(), "must be [left, right]");
  value = {node.item(0).integer(), node.item(1).integer()};
}

void read_into(const Node& node, Indices& list) {
  if (node.size() == 0) reject(node.place(), "is empty; leave it out instead");
  list = node.integers();
}

void read_into(const Node& node, std::vector<Indices>& table) {
  if (node.size() == 0) reject(node.place(), "is empty; leave it out instead");
  for (size_t i = 0; i < node.size(); ++i) {
    table.push_back(node.item(i).integers());
    if (table[i].empty() || table[i].size() != table[0].size())
      reject(node.item(i).place(), "every row must list the same number of entries, at least 1");
  }
}

std::string saved_text(float value) {
  return std::isfinite(value) ? number_text(value) : json_string(number_text(value));
}
std::string saved_text(std::optional<float> value) { return saved_text(value.value_or(0)); }
std::string saved_text(Causal value) { return json_string(name_of(value)); }
std::string saved_text(Window value) { return fmt::format("[{}, {}]", value.left, value.right); }
std::string saved_text(Quantize value) { return quantize_text(value); }
/// A flag, an integer, or a list or table of integers.
std::string saved_text(const auto& value) { return fmt::format("{}", value); }

}  // namespace

Params read_params(const Node& node, const Op* op) {
  Words names;
  for (const Parameter& parameter : op->parameters) names.push_back(parameter.name);
  node.allow_keys(names);
  Params params;
  for (const Parameter& parameter : op->parameters) {
    const std::optional<Node> given = node.find(parameter.name);
    if (given && parameter.choices.empty()) {
      std::visit([&](auto field) { read_into(*given, params.*field); }, parameter.field);
    } else if (given) {
      set_number(parameter, params, static_cast<double>(given->choice(parameter.choices)));
    }
  }
  return params;
}

std::vector<std::pair<std::string, std::string>> stated_params(const Case& c) {
  std::vector<std::pair<std::string, std::string>> members;
  for (const Parameter& parameter : c.op->parameters) {
    if (!parameter.is_always_saved && !is_set(parameter, c.params)) continue;
    const auto text = [&](auto field) { return saved_text(c.params.*field); };
    members.emplace_back(parameter.name, parameter.choices.empty()
                                             ? std::visit(text, parameter.field)
                                             : json_string(chosen_word(parameter, c.params)));
  }
  return members;
}

bool is_set(const Parameter& parameter, const Params& params) {
  static const Params usual;
  return std::visit([&](auto field) { return params.*field != usual.*field; }, parameter.field);
}

void copy_value(const Parameter& parameter, const Params& from, Params& to) {
  std::visit([&](auto field) { to.*field = from.*field; }, parameter.field);
}

std::optional<float> real_value(const Parameter& parameter, const Params& params) {
  if (const auto* field = std::get_if<float Params::*>(&parameter.field)) return params.**field;
  const auto* field = std::get_if<std::optional<float> Params::*>(&parameter.field);
  return field != nullptr ? params.**field : std::nullopt;
}

void set_number(const Parameter& parameter, Params& params, double value) {
  const auto set = [&]<typename Value>(Value Params::* field) {
    if constexpr (std::is_arithmetic_v<Value>) {
      params.*field = static_cast<Value>(value);
    } else if constexpr (std::is_same_v<Value, std::optional<float>>) {
      params.*field = static_cast<float>(value);
    }
  };
  std::visit(set, parameter.field);
}

std::vector<WindowSide> window_sides(const Op* op) {
  std::vector<WindowSide> sides;
  for (const Parameter& parameter : op->parameters) {
    const auto* window = std::get_if<Window Params::*>(&parameter.field);
    if (window == nullptr) continue;
    sides.push_back({fmt::format("{}_left", parameter.name), *window, &Window::left});
    sides.push_back({fmt::format("{}_right", parameter.name), *window, &Window::right});
  }
  return sides;
}

}  // namespace kernfuzz
