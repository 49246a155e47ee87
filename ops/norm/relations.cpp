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
  // INT8 has no NaN, and with a given scale nothing else can hold one.
  if (c.params.quantize.format == QuantFormat::int8 && c.has("given_scale")) return std::nullopt;
  if (has_dropout(c)) return std::nullopt;  // it may be dropped
  return last < 0 ? std::nullopt : std::optional(Dependence{last, last});
}

void add_norm_mistakes(const Case& c, std::vector<Case>& calls) {
  for (const char* name : {"weight", "bias", "residual", "gate", "sin"})
    add_resized(calls, c, name, 0);
  for (const char* name : {"given_scale", "global_scale"}) {
    if (c.has(name))
      add_malformed(calls, c, [&](Case& m) { m.at(name) = filled(DType::fp32, {2}, 1); });
  }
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
