#include "properties/declare/domain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/cases/attention_mask.hpp"
#include "core/cases/row_shape.hpp"
#include "core/cases/schema.hpp"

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

Indices undefined_outputs(const Case& c, bool empty_rows_undefined) {
  Indices elements;
  if (c.op == Op::attention && empty_rows_undefined) {
    const AttentionMask mask(c);
    const int64_t width = mask.shape().value_dim;
    for (const Query& query : empty_rows(mask)) {
      for (int64_t d = 0; d < width; ++d) elements.push_back(mask.query_row(query) * width + d);
    }
  }
  if (c.op == Op::softmax && (empty_rows_undefined || c.params.log)) {
    const Rows rows = rows_of(c);
    const std::vector<bool> live = live_logits(c);
    for (int64_t row = 0; row < rows.count; ++row) {
      Indices masked;
      for (int64_t j = 0; j < rows.width; ++j) {
        if (!live[rows.at(row, j)]) masked.push_back(rows.at(row, j));
      }
      if (c.params.log || std::ssize(masked) == rows.width) {
        elements.insert(elements.end(), masked.begin(), masked.end());
      }
    }
  }
  return elements;
}

}  // namespace

Domain::Domain(Declaration declaration) : declaration_(std::move(declaration)) {
  for (const auto& [option, values] : declaration_.options) {
    for (size_t i = 1; i < values.size(); ++i)
      conditions_.push_back(option_condition(option, values[i]));
  }
  const Conditions& general = conditions_of(declaration_.op);
  conditions_.insert(conditions_.end(), general.begin(), general.end());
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
  for (const Condition& condition : conditions_) {
    if (condition.kind == Kind::feature && !d.can(condition.name) && condition.holds(c))
      return "it does not take " + condition.phrase;
    if (contains(d.required, condition.name) && !condition.holds(c)) {
      return "it requires " + condition.phrase;
    }
  }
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
  const std::vector<Axis> axes = d.sizes.empty() ? std::vector<Axis>{} : axes_of(c);
  for (const auto& [axis, rule] : d.sizes) {
    const bool applies = std::ranges::find(axes, axis, &Axis::name) != axes.end();
    if (applies && !rule.allows(size_of(axes, axis))) {
      return fmt::format("it does not take {} = {}", axis, size_of(axes, axis));
    }
  }
  return call_objection(c);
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
    if (is_valid(result)) continue;
    store_broadcast_tensors(result);
    if (!is_valid(result)) break;
  }
  return std::nullopt;
}

Case Domain::as_called(Case c) const {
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
  if (gradients.empty()) {
    c.tensors.erase("grad_out");
    return c;
  }
  if (c.expect_error) return c;
  Tensor& grad_out = c.at("grad_out");
  for (const int64_t i :
       undefined_outputs(c, declaration_.conventions.empty_row == EmptyRow::undefined)) {
    if (grad_out.values[i] != 0 && contains(grad_out.strides, 0)) grad_out.strides.clear();
    grad_out.values[i] = 0;
  }
  return c;
}

}  // namespace kernfuzz
