// The conditions that every op has, and those that follow from its schema.
#include "properties/declare/conditions.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/vectorised.hpp"
#include "core/cases/axes.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"
#include "properties/generator.hpp"

namespace kernfuzz {
namespace {

constexpr double kLarge = 32;
constexpr double kTiny = 1.0 / 64;

template <typename Test>
auto any_tensor(Test test) {
  return [test](const Case& c) {
    return std::ranges::any_of(c.tensors, [&](const auto& entry) { return test(entry.second); });
  };
}

template <typename Change>
auto each_tensor(Change change) {
  return [change](Case& c) {
    for (auto& [name, tensor] : c.tensors) change(tensor);
  };
}

Condition exact_dtype(DType dtype, std::string phrase, DType other) {
  return {std::string(name_of(dtype)),
          std::move(phrase),
          Kind::dtype,
          [dtype](const Case& c) { return c.dtype == dtype; },
          [other](Case& c) { change_dtype(c, other); },
          true};
}

// A mask or a bias on scores may well be huge, and has conditions of its own.
bool has_free_magnitude(const Case& c, const std::string& name) {
  const Input* input = find_input(c.op, name);
  return input == nullptr || input->role == Role::data || input->role == Role::parameter;
}

Condition magnitude(std::string name, std::string phrase, bool (*unusual)(double)) {
  const auto is_unusual = [unusual](const Case& c, const auto& entry) {
    return has_free_magnitude(c, entry.first) && unusual(peak(entry.second));
  };
  return {std::move(name), std::move(phrase), Kind::values,
          [is_unusual](const Case& c) {
            return std::ranges::any_of(c.tensors, [&](const auto& e) { return is_unusual(c, e); });
          },
          [is_unusual](Case& c) {
            for (auto& entry : c.tensors) {
              if (!is_unusual(c, entry)) continue;
              scale_by_power_of_two(entry.second, 1 - std::ilogb(peak(entry.second)));
            }
          }};
}

bool is_mixed(const Case& c, const Tensors::value_type& entry) {
  if (entry.second.dtype == c.dtype) return false;
  const DTypeRule& rule = dtype_rule(c.op, entry.first);
  return !rule.is_own() && rule.kind != DTypeRule::Kind::declared;
}

bool has_inner_stride(const Tensor& tensor) {
  return !tensor.strides.empty() && tensor.strides.back() != 1;
}

bool has_huge_stride(const Tensor& tensor) {
  return !tensor.strides.empty() && memory_extent(tensor.shape, tensor.strides) > kMaxElements;
}

Conditions joined(std::initializer_list<Conditions> parts) {
  Conditions all;
  for (const Conditions& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Conditions call_conditions() {
  return {
      {"huge_strides", "a huge stride", Kind::feature, any_tensor(has_huge_stride),
       each_tensor([](Tensor& t) {
         if (has_huge_stride(t)) t.strides.clear();
       })},
      {"inner_strides", "a last stride that is not 1", Kind::feature, any_tensor(has_inner_stride),
       each_tensor([](Tensor& t) {
         if (has_inner_stride(t)) t.strides.clear();
       })},
      {"strides", "a tensor that is not contiguous", Kind::feature,
       any_tensor([](const Tensor& t) { return !t.strides.empty(); }),
       each_tensor([](Tensor& t) { t.strides.clear(); })},
      {"offsets", "a tensor at an unaligned address", Kind::feature,
       any_tensor([](const Tensor& t) { return t.offset != 0; }),
       each_tensor([](Tensor& t) { t.offset = 0; })},
      {"mask_encoding", "a mask in another encoding", Kind::structure,
       [](const Case& c) { return c.call.mask_encoding.has_value(); },
       [](Case& c) { c.call.mask_encoding.reset(); }},
      {"inference", "inference mode", Kind::feature, [](const Case& c) { return c.call.inference; },
       [](Case& c) {
         c.call.inference = false;
         drop_backward(c);
       }},
      {"some_gradients", "only some of the gradients", Kind::feature,
       [](const Case& c) { return c.call.gradients && !c.call.gradients->empty(); },
       [](Case& c) { c.call.gradients.reset(); }},
      {"backward", "the backward pass", Kind::structure,
       [](const Case& c) { return !c.forward_only(); }, drop_backward},
  };
}

Conditions common_conditions() {
  const Conditions data{
      {"zero_size", "a tensor with no elements", Kind::feature,
       any_tensor([](const Tensor& t) { return t.values.empty(); }), fill_empty_axes},
      magnitude("large_values", "large values", [](double peak) { return peak > kLarge; }),
      magnitude("tiny_values", "tiny values", [](double peak) { return peak > 0 && peak < kTiny; }),
      {"mixed_dtypes", "a parameter in another dtype", Kind::feature,
       [](const Case& c) {
         return std::ranges::any_of(c.tensors, [&](const auto& e) { return is_mixed(c, e); });
       },
       [](Case& c) {
         for (auto& entry : c.tensors) {
           if (is_mixed(c, entry)) convert(entry.second, c.dtype);
         }
       }},
      {"16_bit", "a 16-bit dtype", Kind::structure,
       [](const Case& c) { return c.dtype != DType::fp32; },
       [](Case& c) { change_dtype(c, DType::fp32); }},
      exact_dtype(DType::fp16, "FP16", DType::bf16),
      exact_dtype(DType::bf16, "BF16", DType::fp16),
      exact_dtype(DType::fp32, "FP32", DType::bf16),
  };
  return joined({data, call_conditions()});
}

Condition tensor_feature(std::string_view name, std::string phrase) {
  return {std::string(name), std::move(phrase), Kind::feature,
          [name](const Case& c) { return c.has(name); }, [name](Case& c) { drop_tensor(c, name); }};
}

Conditions schema_conditions(const Op* op) {
  Conditions conditions;
  for (const Input& input : op->inputs) {
    if (input.role != Role::data)
      conditions.push_back(tensor_feature(input.name, std::string(input.phrase)));
  }
  for (const Parameter& parameter : op->parameters) {
    if (parameter.phrase.empty()) continue;
    conditions.push_back({std::string(parameter.name), std::string(parameter.phrase),
                          parameter.is_feature ? Kind::feature : Kind::values,
                          [&parameter](const Case& c) { return is_set(parameter, c.params); },
                          [&parameter](Case& c) { reset(parameter, c.params); }});
  }
  for (const Output& output : std::span(op->outputs).subspan(1)) {
    if (!output.gradient.empty())
      conditions.push_back(
          tensor_feature(output.gradient, "a gradient through " + std::string(output.name)));
  }
  return conditions;
}

}  // namespace

void scale_by_power_of_two(Tensor& tensor, int exponent) {
  vectorised([values = std::span(tensor.values), format = format_of(tensor.dtype),
              factor = std::ldexp(1.0, exponent)](auto /*bytes*/) {
    for (float& value : values)
      value = std::isfinite(value) ? saturate(format, value * factor) : value;
  });
}

void change_dtype(Case& c, DType dtype) {
  for (auto& [name, tensor] : c.tensors) {
    const DTypeRule& rule = dtype_rule(c.op, name);
    if (tensor.dtype == c.dtype) convert(tensor, rule.is_own() ? rule.dtype : dtype);
  }
  c.dtype = dtype;
}

void fill_empty_axes(Case& c) {
  for (const Axis& axis : axes_of(c)) {
    if (axis.size != 0) continue;
    for (const AxisUse& use : axis.uses) {
      Tensor& tensor = c.at(use.tensor);
      Shape shape = tensor.shape;
      shape[use.dim] = use.outer * use.inner;
      tensor = filled(tensor.dtype, shape, tensor.dtype == DType::boolean ? 1 : 0);
    }
  }
}

void drop_backward(Case& c) {
  c.call.gradients = Names{};
  std::erase_if(c.tensors, [&](const auto& entry) {
    return output_of_gradient(c.op, entry.first) != nullptr;
  });
}

void store_broadcast_tensors(Case& c) {
  for (auto& [name, tensor] : c.tensors) {
    if (contains(tensor.strides, 0)) tensor.strides.clear();
  }
}

void drop_tensor(Case& c, std::string_view name) {
  c.tensors.erase(std::string(name));
  for (const Parameter& parameter : c.op->parameters) {
    if (parameter.needs == name) reset(parameter, c.params);
  }
  for (const Output& output : c.op->outputs) {
    if (output.needs == name) c.tensors.erase(std::string(output.gradient));
  }
  if (!has_mask(c)) c.call.mask_encoding.reset();
  if (c.call.gradients && std::erase(*c.call.gradients, name) > 0 && c.call.gradients->empty()) {
    c.call.gradients.reset();
  }
}

Conditions conditions_of(const Op* op) {
  const Generator& hooks = hooks_or_none(op->generator);
  Conditions all = hooks.conditions != nullptr ? hooks.conditions(op) : Conditions{};
  for (Condition& derived : schema_conditions(op)) {
    const auto own = std::ranges::find(all, derived.name, &Condition::name);
    if (own == all.end()) {
      all.push_back(std::move(derived));
    } else if (!own->holds) {
      *own = std::move(derived);
    }
  }
  return joined({all, common_conditions()});
}

}  // namespace kernfuzz
