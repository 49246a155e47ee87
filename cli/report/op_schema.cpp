#include "cli/report/op_schema.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/report/text.hpp"
#include "core/cases/binding.hpp"
#include "core/cases/input_views.hpp"
#include "core/cases/kernel_inputs.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"
#include "core/runner/call_layout.hpp"

namespace kernfuzz {
namespace {

constexpr std::array<std::string_view, 5> kRoleNames{"data", "parameter", "modifier", "constant",
                                                     "mask"};
constexpr std::array<std::string_view, 3> kPresenceNames{"always", "by_default", "if_declared"};

Json word_or_null(std::string_view word) { return word.empty() ? Json() : Json(word); }

std::string dtype_rule_text(const DTypeRule& rule) {
  switch (rule.kind) {
    case DTypeRule::Kind::of_case:
      return "the case's dtype";
    case DTypeRule::Kind::case_or_fp32:
      return "the case's dtype or fp32";
    case DTypeRule::Kind::any_float:
      return "any float";
    case DTypeRule::Kind::usually:
      return fmt::format("usually {}", name_of(rule.dtype));
    case DTypeRule::Kind::always:
      return std::string(name_of(rule.dtype));
    case DTypeRule::Kind::of_input:
      return fmt::format("the dtype of {}", rule.input);
    case DTypeRule::Kind::declared:
      return fmt::format("the case's dtype, or one of {}", rule.input);
  }
  return "";
}

std::string_view parameter_type(const Parameter& parameter) {
  if (is_list(parameter)) return "indices";
  if (has_type<Quantize>(parameter)) return "quantize";
  if (!parameter.choices.empty()) return "choice";
  if (has_type<bool>(parameter)) return "flag";
  if (has_type<int64_t>(parameter)) return "integer";
  if (has_type<Causal>(parameter)) return "choice";
  return has_type<Window>(parameter) ? "window" : "number";
}

/// As in a case file. Null if it has none, or if that depends on the case.
Json usual_value(const Parameter& parameter) {
  if (!parameter.choices.empty()) return parameter.choices.front();
  const Params usual;
  const auto value = [&]<typename Value>(Value Params::* field) -> Json {
    if constexpr (std::is_same_v<Value, float>) {
      return Json::parse(fmt::format("{}", usual.*field));
    } else if constexpr (std::is_integral_v<Value>) {
      return usual.*field;
    } else if constexpr (std::is_same_v<Value, Causal>) {
      return name_of(usual.*field);
    } else if constexpr (std::is_same_v<Value, Window>) {
      return Json::array({(usual.*field).left, (usual.*field).right});
    } else {
      return nullptr;
    }
  };
  return std::visit(value, parameter.field);
}

Words features_in(const Conditions& conditions) {
  Words names;
  for (const Condition& condition : conditions) {
    if (condition.kind == Kind::feature) names.push_back(condition.name);
  }
  return names;
}

Json parameter_json(const Parameter& parameter, const Binding& binding, const Words& features) {
  ArgumentRule rule{.feature = contains(features, parameter.name) ? parameter.name : ""};
  for (const ArgumentRule& own : binding.arguments) {
    if (own.parameter == parameter.name) rule = own;
  }
  return {{"name", parameter.name},
          {"type", parameter_type(parameter)},
          {"default", usual_value(parameter)},
          {"feature", word_or_null(rule.feature)},
          {"is_condition", !parameter.phrase.empty()},
          {"comes_with", word_or_null(rule.comes_with)}};
}

Json layouts_json(const Binding& binding) {
  Json layouts = Json::object();
  for (const Layout& layout : binding.layouts) {
    for (const int64_t dim : layout.dims)
      layouts[std::string(layout.name)].push_back(dim == kOtherDims ? Json("...") : Json(dim));
  }
  return layouts;
}

std::string input_text(const Input& input) {
  return fmt::format("{}: {}{}{}", input.name, dtype_rule_text(input.dtype),
                     input.role == Role::data ? "" : "; optional",
                     input.is_differentiable() ? "" : "; no gradient");
}

std::string output_text(const Output& output) {
  std::string text = fmt::format("{}: {}", output.name, dtype_rule_text(output.dtype));
  if (output.presence == Presence::by_default) text += "; unless declared otherwise";
  if (output.presence == Presence::if_declared) text += "; if declared";
  if (!output.needs.empty()) text += fmt::format("; needs {}", output.needs);
  return output.gradient.empty() ? text : text + "; differentiable";
}

std::string parameter_text(const Parameter& parameter) {
  const Json usual = usual_value(parameter);
  return fmt::format("{}: {}{}", parameter.name, parameter_type(parameter),
                     usual.is_null() ? "" : "; by default " + json_text(usual));
}

template <typename Rows, typename Text>
std::string rows_field(std::string_view label, const Rows& rows, Text text) {
  Names lines;
  for (const auto& row : rows) lines.push_back(text(row));
  return lines.empty() ? "" : field(label, fmt::format("{}", fmt::join(lines, "\n")));
}

std::string words_field(std::string_view label, const Words& words) {
  return words.empty() ? "" : field(label, fmt::format("{}", fmt::join(words, ", ")));
}

}  // namespace

std::string schema_text(const Op* op) {
  const Conditions conditions = conditions_of(op);
  Words layouts;
  for (const Layout& layout : hooks_or_none(op->binding).layouts) layouts.push_back(layout.name);
  return fmt::format("{}\n", op->name) + rows_field("inputs", op->inputs, input_text) +
         rows_field("outputs", op->outputs, output_text) +
         rows_field("params", op->parameters, parameter_text) +
         words_field("features", features_in(conditions)) + words_field("axes", axis_names(op)) +
         words_field("layouts", layouts);
}

Json schema_json(const Op* op) {
  const Binding& binding = hooks_or_none(op->binding);
  const Conditions conditions = conditions_of(op);
  const Words features = features_in(conditions);
  Json inputs = Json::array();
  for (const Input& input : op->inputs) {
    inputs.push_back({{"name", input.name},
                      {"role", kRoleNames[static_cast<size_t>(input.role)]},
                      {"dtype", dtype_rule_text(input.dtype)},
                      {"follows_layout", contains(binding.laid_out, input.name)},
                      {"is_broadcast", contains(binding.broadcast, input.name)}});
  }
  Json outputs = Json::array();
  for (const Output& output : op->outputs) {
    outputs.push_back({{"name", output.name},
                       {"presence", kPresenceNames[static_cast<size_t>(output.presence)]},
                       {"dtype", dtype_rule_text(output.dtype)},
                       {"gradient", word_or_null(output.gradient)},
                       {"needs", word_or_null(output.needs)},
                       {"is_lse", output.is_lse},
                       {"follows_layout", contains(binding.laid_out, output.name)}});
  }
  Json parameters = Json::array();
  for (const Parameter& parameter : op->parameters)
    parameters.push_back(parameter_json(parameter, binding, features));
  return {{"name", op->name},
          {"inputs", inputs},
          {"outputs", outputs},
          {"params", parameters},
          {"features", Json(features)},
          {"axes", Json(axis_names(op))},
          {"layouts", layouts_json(binding)},
          {"aten_operators", Json(binding.aten_operators)}};
}

Json call_json(const Domain& domain, const Case& c) {
  const Case called = domain.as_called(c);
  const CallLayout layout = lay_out(called, output_specs(called, domain.declaration()), {}, 1);
  const auto tensors = [](const std::vector<Slot>& slots) {
    Json all = Json::object();
    for (const Slot& slot : slots)
      all[slot.name] = {{"dtype", name_of(slot.dtype)}, {"shape", slot.shape}};
    return all;
  };
  Json inputs = tensors(layout.inputs);
  for (const IntegerInput& list : integer_inputs(called)) inputs[list.name]["values"] = list.values;
  const std::vector<InputView> views = input_views(called);
  for (const InputView& view : views) {
    if (view.of == view.name) inputs[view.name]["strides"] = strides_of(called.at(view.name));
  }
  return {{"params", kernel_params(called)},
          {"inputs", inputs},
          {"views", views_json(views)},
          {"outputs", tensors(layout.outputs)}};
}

}  // namespace kernfuzz
