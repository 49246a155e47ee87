#include "properties/shrink/needs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/cases/axes.hpp"

namespace kernfuzz {
namespace {

std::optional<Case> shortened(const Domain& domain, const Case& c, const Need& need) {
  const int64_t size = domain.declaration().size_rule(need.name).snap(need.at_least - 1);
  if (size >= need.at_least) return std::nullopt;
  Case result = c;
  for (size_t a = 0; a < axes_of(result).size(); ++a) {
    const std::vector<Axis> axes = axes_of(result);
    const int64_t total = measure_of(axes, need.name);
    if (axes[a].measure() != need.name || total <= size) continue;
    result =
        keep(result, axes[a], index_range(0, std::max<int64_t>(size / (total / axes[a].size), 1)));
  }
  if (domain.admits(result)) return result;
  // The target may tie this axis to another.
  for (const Axis& axis : axes_of(c)) {
    if (twin_of(c.op, need.name) != axis.name) continue;
    result = resized(result, axis.name, size);
    if (domain.admits(result)) return result;
  }
  return std::nullopt;
}

Needs candidates_of(const Domain& domain, const Case& shrunk, const Case& original) {
  Needs candidates;
  for (const std::string& name : domain.held(shrunk)) candidates.push_back({name});
  const std::vector<Axis> axes = axes_of(shrunk);
  for (const Axis& axis : axes) {
    const Need need{std::string(axis.measure()), measure_of(axes, axis.measure())};
    if (need.at_least > 1 && !contains(candidates, need)) candidates.push_back(need);
  }
  // The original failed too, so whatever it lacks is not needed.
  std::erase_if(candidates, [&](const Need& need) { return !meets(domain, original, need); });
  return candidates;
}

struct Cure {
  Need need;
  Case result;
};

bool is_only_a_means(const Domain& domain, const std::vector<Cure>& cures, size_t index) {
  const Cure& own = cures[index];
  if (own.need.name == "backward") return false;
  for (size_t i = 0; i < cures.size(); ++i) {
    const Cure& other = cures[i];
    if (i == index || other.need.is_size() ||
        domain.condition(other.need.name)->kind == Kind::dtype ||
        meets(domain, own.result, other.need)) {
      continue;
    }
    // If each removal takes the other with it, the earlier one is the need.
    if (i < index || meets(domain, other.result, own.need)) return true;
  }
  return false;
}

// If a window fails, and so does the mask that allows the same keys, the need is a masked key.
void generalise(const Domain& domain, const Case& shrunk, const Experiment& fails,
                Analysis& analysis) {
  for (const Condition& general : domain.conditions()) {
    if (!general.restate || !contains(analysis.means, Need{general.name})) continue;
    for (const Case& other : general.restate(shrunk)) {
      const auto is_lost = [&](const Need& need) { return !meets(domain, other, need); };
      if (!domain.admits(other) || std::ranges::none_of(analysis.needs, is_lost) ||
          fails(other) != true)
        continue;
      std::ranges::copy_if(analysis.needs, std::back_inserter(analysis.means), is_lost);
      std::erase_if(analysis.needs, is_lost);
      if (std::erase(analysis.means, Need{general.name}) > 0)
        analysis.needs.insert(analysis.needs.begin(), {general.name});
    }
  }
}

}  // namespace

std::string need_id(const Need& need) {
  return need.is_size() ? fmt::format("{}>={}", need.name, need.at_least) : need.name;
}

std::string need_phrase(const Domain& domain, const Need& need) {
  if (need.is_size()) return fmt::format("{} >= {}", need.name, need.at_least);
  const Condition* condition = domain.condition(need.name);
  return condition != nullptr ? condition->phrase : need.name;
}

bool meets(const Domain& domain, const Case& c, const Need& need) {
  if (need.is_size()) return measure_of(axes_of(c), need.name) >= need.at_least;
  // A finding may need an option of another target, such as the one before a patch.
  const Condition* condition = domain.condition(need.name);
  return condition != nullptr && condition->holds(c);
}

bool meets(const Domain& domain, const Case& c, const Needs& needs) {
  return std::ranges::all_of(needs, [&](const Need& need) { return meets(domain, c, need); });
}

std::optional<Case> without(const Domain& domain, const Case& c, const Need& need) {
  return need.is_size() ? shortened(domain, c, need)
                        : domain.without(c, *domain.condition(need.name));
}

Analysis find_needs(const Domain& domain, const Case& shrunk, const Case& original,
                    const Experiment& fails) {
  std::vector<Cure> cures;
  Names untested;
  for (Need need : candidates_of(domain, shrunk, original)) {
    // Shrinking stops while the failure is still clear, so a smaller size may yet fail faintly.
    do {
      std::optional<Case> result = without(domain, shrunk, need);
      const std::optional<bool> failed = result ? fails(*result) : std::nullopt;
      if (!failed) untested.push_back(need.name);
      if (result && failed == false) cures.push_back({need, std::move(*result)});
      if (failed != true) break;
      need.at_least = need.at_least * 3 / 4;
    } while (need.at_least > 1);
  }
  Analysis analysis;
  for (size_t i = 0; i < cures.size(); ++i) {
    (is_only_a_means(domain, cures, i) ? analysis.means : analysis.needs).push_back(cures[i].need);
  }
  generalise(domain, shrunk, fails, analysis);
  for (const std::string& name : domain.held(original)) {
    const bool cures_it =
        std::ranges::any_of(cures, [&](const Cure& cure) { return cure.need.name == name; });
    const Condition& condition = *domain.condition(name);
    if (!cures_it && !contains(untested, name) && condition.kind != Kind::dtype) {
      analysis.irrelevant.push_back(condition.phrase);
    }
  }
  return analysis;
}

}  // namespace kernfuzz
