#include "properties/generate/generators.hpp"

#include <algorithm>
#include <memory>

#include "core/base/error.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/input_views.hpp"
#include "core/cases/schema.hpp"
#include "properties/generate/conflict.hpp"
#include "properties/generate/draw_call.hpp"
#include "properties/generate/draw_inputs.hpp"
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

/// It may be invalid, or outside the domain.
Case draw_candidate(const Domain& domain, Recipe& recipe) {
  const auto own = hooks_or_none(domain.declaration().op->generator).draw;
  Case c = own != nullptr ? own(recipe) : draw_from_schema(recipe);
  draw_call(recipe, c);
  settle(c);
  remove_excluded(recipe, domain, c);
  settle(c);
  return c;
}

/// What a target requires may not fit in a tiny case, so later attempts are larger.
int size_of_attempt(int size, int attempt) { return std::max(size, (attempt - 200) / 20); }

bool has_a_case(const Declaration& declaration) {
  constexpr int64_t kMostElements = 1 << 24;
  const Domain domain(declaration);
  int64_t elements = 0;
  for (int attempt = 0; attempt < kMaxAttempts / 2 && elements < kMostElements; ++attempt) {
    Recipe recipe(rc::Random(attempt), declaration, size_of_attempt(0, 2 * attempt), false);
    const Case c = draw_candidate(domain, recipe);
    if (domain.admits(c)) return true;
    elements += std::ssize(main_input(c).values);
  }
  return false;
}

Case draw_case(const Domain& domain, Inputs inputs, rc::Random random, int size,
               uint64_t variation = 0) {
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    Recipe recipe(random.split(), domain.declaration(), size_of_attempt(size, attempt),
                  inputs == Inputs::extreme, variation);
    if (Case c = draw_candidate(domain, recipe); domain.admits(c)) return c;
  }
  throw InputError("no case fits the target's declaration: " + conflict_in(domain, has_a_case));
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
