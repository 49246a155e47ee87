#include "properties/declare/domain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/cases/input_views.hpp"
#include "core/cases/quantize.hpp"
#include "core/cases/schema.hpp"
#include "properties/declare/out_dtype.hpp"
#include "properties/relations.hpp"

namespace kernfuzz {
namespace {

Condition option_condition(const std::string& option, const std::string& value) {
  return {option + "=" + value, fmt::format("the option {}={}", option, value), Kind::structure,
          [option, value](const Case& c) {
            const auto found = c.call.options.find(option);
            return found != c.call.options.end() && found->second == value;
          },
          [option](Case& c) { c.call.options.erase(option); }};
}

void fit_conditions(const Declaration& d, Conditions& conditions) {
  std::erase_if(conditions, [&](const Condition& condition) {
    const auto names_it = [&](const Names& names) { return contains(names, condition.name); };
    return condition.kind == Kind::limit && std::ranges::none_of(d.excludes, names_it);
  });
  const float own = d.conventions.default_eps;
  const auto eps = std::ranges::find(conditions, "eps", &Condition::name);
  if (own == kDefaultEps || eps == conditions.end()) return;
  eps->phrase = fmt::format("an eps other than {}", own);
  eps->holds = [own](const Case& c) { return c.params.eps != own; };
  eps->remove = [own](Case& c) { c.params.eps = own; };
}

std::string in_place_objection(const Declaration& d, const Case& c) {
  for (const auto& [name, over] : d.in_place) {
    const Tensor* tensor = c.find(over);
    const Output* output = find_output(c.op, name);
    const Tensor* input = output == nullptr ? c.find(name.substr(name.find('_') + 1)) : nullptr;
    if (tensor == nullptr || (output != nullptr ? !has_output(c, *output) : input == nullptr))
      continue;
    if (tensor->shape != (output != nullptr ? output_shape(c, *output) : input->shape) ||
        tensor->dtype != (output != nullptr ? written_dtype(d, c, *output) : input->dtype))
      return fmt::format("it writes {} over {}, which has another shape or dtype", name, over);
  }
  return "";
}

std::string input_dtype_objection(const Declaration& d, const Case& c) {
  for (const Input& input : c.op->inputs) {
    const Tensor* tensor =
        input.dtype.kind == DTypeRule::Kind::declared ? c.find(input.name) : nullptr;
    if (tensor == nullptr || tensor->dtype == c.dtype) continue;
    const auto listed = d.input_dtypes.find(input.dtype.input);
    if (listed == d.input_dtypes.end() || !contains(listed->second, tensor->dtype))
      return fmt::format("it does not take {} in {}", input.name, name_of(tensor->dtype));
  }
  return "";
}

/// Whether the condition holds, or one that brings it.
bool is_met(const Domain& domain, const Condition* condition, const Case& c) {
  return condition != nullptr &&
         (condition->holds(c) || is_met(domain, domain.condition(condition->implied_by), c));
}

/// Makes it zero where the case has none, and where no loss depends on the output.
void settle_upstream_gradient(const Declaration& d, const Output& output, Case& c) {
  const std::string name(output.gradient);
  if (!c.has(name))
    c.tensors[name] = filled(usual_dtype(output.dtype, c), output_shape(c, output), 0);
  const auto undefined = hooks_or_none(c.op->relations).undefined;
  if (c.expect_error || undefined == nullptr) return;
  Tensor& gradient = c.at(name);
  for (const int64_t i : undefined(c, output, d.conventions)) {
    if (gradient.values[i] != 0 && contains(gradient.strides, 0)) gradient.strides.clear();
    gradient.values[i] = 0;
  }
}

}  // namespace

Domain::Domain(Declaration declaration) : declaration_(std::move(declaration)) {
  for (const auto& [option, values] : declaration_.options) {
    for (size_t i = 1; i < values.size(); ++i)
      conditions_.push_back(option_condition(option, values[i]));
  }
  const Conditions general = conditions_of(declaration_.op);
  conditions_.insert(conditions_.end(), general.begin(), general.end());
  fit_conditions(declaration_, conditions_);
  for (size_t i = 0; i < conditions_.size(); ++i) {
    if (conditions_[i].kind == Kind::feature && !declaration_.can(conditions_[i].name))
      untaken_.push_back(i);
  }
}

const Condition* Domain::condition(std::string_view name) const {
  const auto found = std::ranges::find(conditions_, name, &Condition::name);
  return found == conditions_.end() ? nullptr : &*found;
}

Names Domain::held(const Case& c) const {
  Names names;
  for (const Condition& condition : conditions_) {
    if (condition.holds(c)) names.push_back(condition.name);
  }
  return names;
}

std::string Domain::call_objection(const Case& c) const {
  if (c.call.mask_encoding && !contains(declaration_.conventions.mask, *c.call.mask_encoding)) {
    return fmt::format("it does not take a mask as \"{}\"", name_of(*c.call.mask_encoding));
  }
  for (const auto& [option, value] : c.call.options) {
    const auto found = declaration_.options.find(option);
    if (found == declaration_.options.end() || !contains(found->second, value)) {
      return fmt::format("it does not take the option {}={}", option, value);
    }
  }
  return "";
}

std::string Domain::objection(const Case& c) const {
  const Declaration& d = declaration_;
  if (c.op != d.op) return fmt::format("it does not take {} cases", name_of(c.op));
  if (!contains(d.dtypes, c.dtype)) return fmt::format("it does not take {}", name_of(c.dtype));
  if (c.expect_error) {
    return contains(d.promises, "validates") ? call_objection(c)
                                             : "it does not promise to validate its input";
  }
  for (const size_t i : untaken_) {
    if (conditions_[i].holds(c)) return "it does not take " + conditions_[i].phrase;
  }
  for (const std::string& name : d.required) {
    const Condition* required = condition(name);
    if (required != nullptr && !is_met(*this, required, c))
      return "it requires " + required->phrase;
  }
  if (std::string dtype = input_dtype_objection(d, c); !dtype.empty()) return dtype;
  for (const Names& names : d.excludes) {
    Names phrases;
    for (const std::string& name : names) {
      const Condition* excluded = condition(name);
      if (excluded != nullptr && excluded->holds(c)) phrases.push_back(excluded->phrase);
    }
    if (phrases.size() == names.size()) {
      return fmt::format("it does not take {}", fmt::join(phrases, " together with "));
    }
  }
  if (c.params.quantize != Quantize{} && !contains(d.quantize, c.params.quantize))
    return "it does not take " + quantize_phrase(c.params.quantize);
  const std::vector<Axis> axes = d.sizes.empty() ? std::vector<Axis>{} : axes_of(c);
  for (const auto& [axis, rule] : d.sizes) {
    const bool applies = std::ranges::find(axes, axis, &Axis::name) != axes.end();
    if (applies && !rule.allows(size_of(axes, axis))) {
      return fmt::format("it does not take {} = {}", axis, size_of(axes, axis));
    }
  }
  const std::string objection = in_place_objection(d, c);
  return objection.empty() ? call_objection(c) : objection;
}

bool Domain::admits(const Case& c) const { return is_valid(c) && objection(c).empty(); }

std::optional<Case> Domain::without(const Case& c, const Condition& condition) const {
  Case result = c;
  // Rounding, or a change of alignment, can leave a condition true the first time.
  for (int attempt = 0; attempt < 4; ++attempt) {
    if (!condition.holds(result)) {
      const bool admitted = attempt == 0 ? admits(result) : objection(result).empty();
      return admitted ? std::optional(std::move(result)) : std::nullopt;
    }
    condition.remove(result);
    settle(result);
    if (is_valid(result)) continue;
    store_broadcast_tensors(result);
    if (!is_valid(result)) break;
  }
  return std::nullopt;
}

Case Domain::as_called(Case c) const {
  settle(c);
  make_room_for_views(c);
  Names gradients;
  for (const std::string& name : declaration_.gradients) {
    const bool wanted =
        !c.call.inference && (!c.call.gradients || contains(*c.call.gradients, name));
    if (wanted && c.has(name)) gradients.push_back(name);
  }
  c.call.gradients = gradients;
  c.call.mask_encoding = c.call.mask_encoding.value_or(declaration_.conventions.mask.front());
  for (const auto& [option, values] : declaration_.options)
    c.call.options.try_emplace(option, values[0]);
  if (gradients.empty()) drop_backward(c);
  for (const Output& output : c.op->outputs) {
    if (!gradients.empty() && !output.gradient.empty() && declaration_.writes(output) &&
        has_output(c, output))
      settle_upstream_gradient(declaration_, output, c);
  }
  // Elements that share an address cannot each be overwritten.
  for (const auto& [output, over] : declaration_.in_place) {
    if (c.has(over) && contains(c.at(over).strides, 0)) c.at(over).strides.clear();
  }
  return c;
}

}  // namespace kernfuzz
