#include "properties/generate/generators.hpp"

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>

#include "core/base/error.hpp"
#include "core/cases/axes.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/input_views.hpp"
#include "core/cases/schema.hpp"
#include "properties/generate/conflict.hpp"
#include "properties/generate/draw_call.hpp"
#include "properties/generate/draw_inputs.hpp"
#include "properties/shrink/shrink.hpp"

namespace kernfuzz {
namespace {

constexpr int kMaxAttempts = 1000;
constexpr int kLargestSize = 100;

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

Case draw_case(const Domain& domain, Inputs inputs, rc::Random random, int size, CaseId id = {}) {
  // What a target requires may not go with a purpose.
  constexpr int kAttemptsWithPurpose = 8;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    const Purpose purpose = attempt < kAttemptsWithPurpose ? id.purpose : Purpose::usual;
    Recipe recipe(random.split(), domain.declaration(),
                  purpose == Purpose::usual ? size_of_attempt(size, attempt) : kLargestSize,
                  inputs == Inputs::extreme, id.variation, purpose);
    if (Case c = draw_candidate(domain, recipe); domain.admits(c)) return c;
  }
  throw InputError("no case fits the target's declaration: " + conflict_in(domain, has_a_case));
}

/// A size up to `size`, for which a compiler would make the same code.
int64_t alike_size(Draw& draw, int64_t size, bool is_independent) {
  constexpr int64_t kAlignment = 16;
  const auto ceiling = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  const int64_t least = is_independent ? 2 : std::max<int64_t>(ceiling / 2 + 1, 2);
  if (size <= least) return size;
  // A stride is a product of sizes, so the power of two that divides each must stay.
  const int64_t step = 2 * std::gcd(size, kAlignment / 2);
  return size - step * draw.between(0, (size - least) / step);
}

Case with_alike_sizes(const Domain& domain, const Case& c, CaseId id) {
  Draw draw{rc::Random(id.variation)};
  Case cut = c;
  std::map<std::string_view, int64_t> sizes;
  const std::vector<Axis> axes = axes_of(c);
  for (const Axis& axis : axes) {
    const bool independent = is_independent(c.op, axis);
    if (sizes.contains(axis.name) || (!independent && id.resize != Resize::all_axes)) continue;
    const auto twin = sizes.find(twin_of(c.op, axis.name));
    const bool follows = twin != sizes.end() && size_of(axes, twin->first) == axis.size;
    const int64_t size = follows ? twin->second : alike_size(draw, axis.size, independent);
    sizes[axis.name] = size;
    if (size == axis.size || !domain.declaration().size_rule(axis.name).allows(size)) continue;
    if (Case next = resized(cut, axis.name, size); is_valid(next)) cut = std::move(next);
  }
  return domain.admits(cut) ? cut : c;
}

/// Whether it is the one of its block. Its place differs from block to block, so that it does not
/// keep meeting the same shard, shape or properties.
bool is_one_in(int64_t block, int64_t number) {
  return static_cast<int64_t>(split_mix(block, number / block) % block) == number % block;
}

std::pair<rc::Random, int> stream_and_size(uint64_t seed, int64_t index) {
  rc::Random random(rc::Random::Key{seed, static_cast<uint64_t>(index), 0, 0});
  const double share = Draw(random.split()).fraction();
  const auto ceiling = static_cast<double>(std::min<int64_t>(index / 2, kLargestSize));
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
  Case c = draw_case(domain, inputs, random, size, id);
  if (id.resize != Resize::none) c = with_alike_sizes(domain, c, id);
  return c;
}

CaseId campaign_case(int64_t number) {
  constexpr int64_t kCasesPerTightOne = 8;
  constexpr int64_t kCasesPerModelLikeOne = 128;
  // The first cases stay small, so that a plain fault is found at once.
  constexpr int64_t kSmallCases = 64;
  CaseId id{number};
  if (number >= kSmallCases && is_one_in(kCasesPerTightOne, number)) id.purpose = Purpose::tight;
  if (number >= kCasesPerModelLikeOne && is_one_in(kCasesPerModelLikeOne, number))
    id.purpose = Purpose::model_like;
  return id;
}

void showValue(const Case& c, std::ostream& stream) { stream << case_text(c); }

}  // namespace kernfuzz
