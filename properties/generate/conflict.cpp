#include "properties/generate/conflict.hpp"
#include <fmt/ranges.h>
#include "core/base/words.hpp"
#include "core/cases/quantize.hpp"

namespace kernfuzz {
namespace {

/// One thing that a declaration asks of a case.
struct Limit {
  std::string text;
  std::function<void(Declaration&)> lift;
};

// Sizes come first: once those that play no part are lifted, cases are quick to draw.
std::vector<Limit> limits_of(const Domain& domain) {
  const Declaration& d = domain.declaration();
  const Declaration full = full_declaration(d.op);
  const auto phrase = [&](const std::string& name) {
    const Condition* condition = domain.condition(name);
    return condition != nullptr ? fmt::format("{} ({})", condition->phrase, name) : name;
  };
  std::vector<Limit> limits;
  limits.reserve(d.sizes.size());
  for (const auto& [axis, rule] : d.sizes) {
    limits.push_back({"it takes only " + size_rule_text(axis, rule),
                      [axis = axis](Declaration& e) { e.sizes.erase(axis); }});
  }
  for (const std::string& name : d.required) {
    limits.push_back(
        {"it requires " + phrase(name), [name](Declaration& e) { std::erase(e.required, name); }});
  }
  for (const Names& names : d.excludes) {
    Names phrases;
    for (const std::string& name : names) phrases.push_back(phrase(name));
    limits.push_back({fmt::format("it excludes {}", fmt::join(phrases, " together with ")),
                      [names](Declaration& e) { std::erase(e.excludes, names); }});
  }
  for (const std::string& name : full.takes) {
    if (!d.can(name))
      limits.push_back({"it does not take " + phrase(name), [name, full](Declaration& e) {
                          e.takes.push_back(name);
                          if (name == "quantize") e.quantize = full.quantize;
                        }});
  }
  if (d.quantize.size() == 1) {
    limits.push_back({"it gives only " + quantize_phrase(d.quantize.front()),
                      [full](Declaration& e) { e.quantize = full.quantize; }});
  }
  for (const auto& [output, over] : d.in_place) {
    limits.push_back({fmt::format("it writes {} over {}", output, over),
                      [output = output](Declaration& e) { e.in_place.erase(output); }});
  }
  Names dtypes;
  for (const DType dtype : d.dtypes) dtypes.emplace_back(name_of(dtype));
  limits.push_back(
      {"it takes only " + listed(dtypes), [full](Declaration& e) { e.dtypes = full.dtypes; }});
  limits.push_back({d.gradients.empty() ? "it has no backward pass"
                                        : "it differentiates only " + listed(d.gradients),
                    [full](Declaration& e) { e.gradients = full.gradients; }});
  return limits;
}

}  // namespace

std::string conflict_in(const Domain& domain,
                        const std::function<bool(const Declaration&)>& has_a_case) {
  Declaration rest = domain.declaration();
  Names conflicting;
  for (const Limit& limit : limits_of(domain)) {
    Declaration lifted = rest;
    limit.lift(lifted);
    if (has_a_case(lifted)) {
      conflicting.push_back(limit.text);
    } else {
      rest = std::move(lifted);
    }
  }
  if (conflicting.size() == 1) return conflicting.front() + ", which no generated case meets";
  return fmt::format("{}", fmt::join(conflicting, ", and "));
}

}  // namespace kernfuzz
