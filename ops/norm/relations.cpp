// Which inputs of a norm reach which results, and the ways to get a call of it wrong.
#include "properties/relations.hpp"
#include "ops/norm/hooks.hpp"
#include "ops/norm/quantize.hpp"
#include "ops/norm/stages.hpp"
#include "properties/check/variants.hpp"

namespace kernfuzz {
namespace {

std::optional<Dependence> last_activation(const Case& c) {
  const int64_t last = std::ssize(c.at("x").values) - 1;
  if (!can_give_nan(c)) return std::nullopt;
  if (has_dropout(c)) return std::nullopt;  // it may be dropped
  return last < 0 ? std::nullopt : std::optional(Dependence{last, last});
}

void add_norm_mistakes(const Case& c, std::vector<Case>& calls) {
  for (const char* name : {"weight", "bias", "residual", "gate", "sin"})
    add_resized(calls, c, name, 0);
  add_scale_mistakes(c, calls);
  // An FP4 tensor needs an even width.
  if (c.params.quantize.block > 2)
    add_malformed(calls, c, [](Case& m) { m = resized(m, "width", m.at("x").shape[1] + 2); });
  if (is_grouped(c.op))
    add_malformed(calls, c, [](Case& m) { m.params.groups = m.at("x").shape[1] + 1; });
}

void change_eps(Case& c) { c.params.eps = c.params.eps < 0.01F ? 0.1F : 0.001F; }

}  // namespace

const Relations* norm_relations() {
  static const Relations hooks{
      .dependence = last_activation, .mistakes = add_norm_mistakes, .other_settings = {change_eps}};
  return &hooks;
}

}  // namespace kernfuzz
