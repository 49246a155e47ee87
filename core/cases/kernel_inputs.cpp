#include "core/cases/kernel_inputs.hpp"

#include <fmt/compile.h>

#include <nlohmann/json.hpp>
#include "core/cases/binding.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/quantize.hpp"

namespace kernfuzz {
namespace {

using Text = fmt::memory_buffer;

/// Adds `,"name":`. The name is in two parts, such as "window" and "_left".
void add_key(Text& text, std::string_view name, std::string_view suffix) {
  for (const std::string_view part : {std::string_view(R"(,")"), name, suffix, {R"(":)"}})
    text.append(part);
}

template <typename Value>
void add_value(Text& text, std::string_view name, std::string_view suffix, Value value) {
  add_key(text, name, suffix);
  const auto end = fmt::appender(text);
  if constexpr (std::is_integral_v<Value>) {
    fmt::format_to(end, FMT_COMPILE("{}"), value);
  } else if constexpr (!std::is_floating_point_v<Value>) {
    fmt::format_to(end, FMT_COMPILE(R"("{}")"), value);
  } else if (std::isfinite(value)) {
    const size_t start = text.size();
    fmt::format_to(end, FMT_COMPILE("{}"), static_cast<double>(value));
    const std::string_view digits(text.data() + start, text.size() - start);
    if (digits.find_first_of(".e") == std::string_view::npos) text.append(std::string_view(".0"));
  } else {
    text.append(std::string_view("null"));
  }
}

void add_member(Text& text, const Case& c, const Parameter& parameter) {
  const auto add = [&](auto value, std::string_view suffix = "") {
    add_value(text, parameter.name, suffix, value);
  };
  const auto add_field = [&]<typename Value>(Value Params::* field) {
    const Value& value = c.params.*field;
    if constexpr (std::is_same_v<Value, Window>) {
      add(value.left, "_left");
      add(value.right, "_right");
    } else if constexpr (std::is_same_v<Value, Causal>) {
      add(name_of(value));
    } else if constexpr (std::is_same_v<Value, Quantize>) {
      add(name_of(value.format));
      add(value.block, "_block");
      add(layout_name(value), "_layout");
      add(name_of(value.rounding), "_rounding");
      add(value.least_scale, "_least_scale");
    } else if (!parameter.choices.empty()) {
      add(chosen_word(parameter, c.params));
    } else if constexpr (std::is_integral_v<Value>) {
      add(parameter.resolve != nullptr ? static_cast<Value>(parameter.resolve(c)) : value);
    } else if (!is_list(parameter)) {
      add(parameter.resolve != nullptr ? parameter.resolve(c)
                                       : real_value(parameter, c.params).value_or(NAN));
    }
  };
  std::visit(add_field, parameter.field);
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
  Text text;
  const auto end = fmt::appender(text);
  text.push_back('{');
  for (const auto& [option, value] : c.call.options)
    fmt::format_to(end, "{}:{},", json_string(option), json_string(value));
  fmt::format_to(end, FMT_COMPILE(R"("inference":{},"mask_encoding":"{}")"), c.call.inference,
                 name_of(c.call.mask_encoding.value_or(MaskEncoding::allowed)));
  for (const Parameter& parameter : c.op->parameters) add_member(text, c, parameter);
  text.push_back('}');
  return fmt::to_string(text);
}

Json kernel_params(const Case& c) { return Json::parse(kernel_params_text(c)); }

}  // namespace kernfuzz
