#include "core/cases/kernel_inputs.hpp"

#include <nlohmann/json.hpp>
#include "core/cases/binding.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/quantize.hpp"

namespace kernfuzz {
namespace {

std::string real_text(double value) {
  const std::string text = std::isfinite(value) ? fmt::format("{}", value) : "null";
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// Adds `,"name":value`.
void add_member(std::string& text, const Case& c, const Parameter& parameter) {
  const auto end = std::back_inserter(text);
  const std::string_view name = parameter.name;
  const auto add = [&]<typename Value>(Value Params::* field) {
    const Value& value = c.params.*field;
    if constexpr (std::is_same_v<Value, Window>) {
      fmt::format_to(end, R"(,"{0}_left":{1},"{0}_right":{2})", name, value.left, value.right);
    } else if constexpr (std::is_same_v<Value, Causal>) {
      fmt::format_to(end, R"(,"{}":"{}")", name, name_of(value));
    } else if constexpr (std::is_same_v<Value, Quantize>) {
      fmt::format_to(
          end,
          R"(,"{0}":"{1}","{0}_block":{2},"{0}_layout":"{3}","{0}_rounding":"{4}","{0}_least_scale":{5})",
          name, name_of(value.format), value.block, layout_name(value), name_of(value.rounding),
          real_text(value.least_scale));
    } else if (!parameter.choices.empty()) {
      fmt::format_to(end, R"(,"{}":"{}")", name, chosen_word(parameter, c.params));
    } else if constexpr (std::is_integral_v<Value>) {
      fmt::format_to(
          end, R"(,"{}":{})", name,
          parameter.resolve != nullptr ? static_cast<Value>(parameter.resolve(c)) : value);
    } else if (!is_list(parameter)) {
      fmt::format_to(
          end, R"(,"{}":{})", name,
          real_text(parameter.resolve != nullptr ? parameter.resolve(c)
                                                 : real_value(parameter, c.params).value_or(NAN)));
    }
  };
  std::visit(add, parameter.field);
}

}  // namespace

Tensor encoded_mask(Tensor mask, MaskEncoding encoding, DType dtype) {
  if (encoding == MaskEncoding::allowed) return mask;
  const bool additive = encoding == MaskEncoding::additive;
  if (additive) mask.dtype = dtype;
  for (float& value : mask.values) value = value != 0 ? 0 : (additive ? -INFINITY : 1);
  return mask;
}

std::vector<IntegerInput> stored_integer_inputs(const Case& c) {
  std::vector<IntegerInput> inputs;
  for (const Parameter& parameter : c.op->parameters) {
    if (!is_list(parameter) || !is_set(parameter, c.params)) continue;
    IntegerInput& input = inputs.emplace_back(IntegerInput{std::string(parameter.name)});
    if (has_type<Indices>(parameter)) {
      const Indices& list = c.params.*std::get<Indices Params::*>(parameter.field);
      input.shape = {std::ssize(list)};
      input.values.assign(list.begin(), list.end());
      continue;
    }
    const auto& table = c.params.*std::get<std::vector<Indices> Params::*>(parameter.field);
    input.shape = {std::ssize(table), std::ssize(table[0])};
    for (const Indices& row : table)
      input.values.insert(input.values.end(), row.begin(), row.end());
  }
  return inputs;
}

std::vector<IntegerInput> integer_inputs(const Case& c) {
  std::vector<IntegerInput> inputs = stored_integer_inputs(c);
  const auto step_of = hooks_or_none(c.op->binding).list_step;
  for (IntegerInput& input : inputs) {
    const int64_t step = step_of != nullptr ? step_of(c, input.name) : 1;
    for (int32_t& entry : input.values) entry = static_cast<int32_t>(entry * step);
  }
  return inputs;
}

std::string kernel_params_text(const Case& c) {
  std::string text = "{";
  for (const auto& [option, value] : c.call.options)
    text += fmt::format("{}:{},", json_string(option), json_string(value));
  fmt::format_to(std::back_inserter(text), R"("inference":{},"mask_encoding":"{}")",
                 c.call.inference, name_of(c.call.mask_encoding.value_or(MaskEncoding::allowed)));
  for (const Parameter& parameter : c.op->parameters) add_member(text, c, parameter);
  return text + "}";
}

Json kernel_params(const Case& c) { return Json::parse(kernel_params_text(c)); }

}  // namespace kernfuzz
