#include "properties/generate/generators.hpp"

#include <algorithm>
#include <memory>

#include "core/base/error.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/schema.hpp"
#include "properties/generate/draw_ops.hpp"
#include "properties/shrink/shrink.hpp"

namespace kernfuzz {
namespace {

constexpr int kMaxAttempts = 1000;

// Drawing again until nothing is excluded would starve large cases, which nearly always have
// something; so first take out the excluded conditions.
void remove_excluded(Draw& draw, const Domain& domain, Case& c) {
  for (const Names& names : domain.declaration().excludes) {
    const auto holds = [&](const std::string& name) {
      return domain.condition(name) != nullptr && domain.condition(name)->holds(c);
    };
    if (is_valid(c) && std::ranges::all_of(names, holds))
      domain.condition(draw.one_of(names))->remove(c);
  }
}

Case draw_case(const Domain& domain, Inputs inputs, rc::Random random, int size,
               uint64_t variation = 0) {
  constexpr std::array<Case (*)(Recipe&), kOpNames.size()> kGenerators{
      draw_attention, draw_softmax, draw_row_norm, draw_row_norm, draw_group_norm};
  std::string objection;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    Recipe recipe(random.split(), domain.declaration(), size, inputs == Inputs::extreme, variation);
    Case c = kGenerators[static_cast<size_t>(domain.declaration().op)](recipe);
    draw_call(recipe, c);
    remove_excluded(recipe, domain, c);
    objection = is_valid(c) ? domain.objection(c) : "the case is too large";
    if (objection.empty()) return c;
  }
  throw InputError("no case fits the target's declaration: " + objection);
}

std::pair<rc::Random, int> stream_and_size(uint64_t seed, int64_t index) {
  rc::Random random(rc::Random::Key{seed, static_cast<uint64_t>(index), 0, 0});
  const double share = Draw(random.split()).fraction();
  const auto ceiling = static_cast<double>(std::min<int64_t>(index / 2, 100));
  return {random, static_cast<int>((ceiling + 1) * share * share)};
}

}  // namespace

rc::Gen<Case> cases(const Domain& domain, Inputs inputs) {
  return [domain = std::make_shared<const Domain>(domain), inputs](const rc::Random& random,
                                                                   int size) {
    const auto simpler = [domain](const Case& c) {
      return rc::seq::mapMaybe(
          rc::seq::fromContainer(edits_of(*domain, c)),
          [domain, start = Simplifier(*domain, c)](const Edit& edit) -> rc::Maybe<Case> {
            if (std::optional<Case> result = start.apply(edit)) return std::move(*result);
            return rc::Nothing;
          });
    };
    return rc::shrinkable::shrinkRecur(draw_case(*domain, inputs, random, size), simpler);
  };
}

Case case_number(const rc::Gen<Case>& generator, uint64_t seed, int64_t index) {
  const auto [random, size] = stream_and_size(seed, index);
  return generator(random, size).value();
}

Case case_of(const Domain& domain, Inputs inputs, uint64_t seed, CaseId id) {
  const auto [random, size] = stream_and_size(seed, id.number);
  return draw_case(domain, inputs, random, size, id.variation);
}

void showValue(const Case& c, std::ostream& stream) { stream << case_text(c); }

}  // namespace kernfuzz
