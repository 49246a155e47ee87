#include "fuzz/campaign/refusals.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/schema.hpp"
#include "properties/generate/generators.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kRememberedRefusals = 512;
/// If half of all cases are refused, chance gives this many in a row once in 65,536 times.
constexpr int64_t kLeastRefusals = 16;
constexpr int64_t kGreatestMultiple = 256;

using Cause = RefusalCause;

void avoid(const Domain& domain, const Cause& cause, Aim& aim) {
  if (cause.kind == Cause::Kind::not_multiple) {
    int64_t& step = aim.sizes[cause.name].multiple_of;
    step = std::max(step, cause.size);
  } else if (cause.kind == Cause::Kind::above) {
    int64_t& most = aim.sizes[cause.name].max;
    most = std::min(most, cause.size);
  } else if (domain.condition(cause.name)->kind == Kind::dtype) {
    std::erase_if(aim.dtypes, [&](DType dtype) { return name_of(dtype) == cause.name; });
  } else {
    aim.without.push_back(cause.name);
  }
}

}  // namespace

RefusalCauses possible_refusal_causes(const Domain& domain, const Case& c) {
  RefusalCauses causes;
  for (const Condition& condition : domain.conditions()) {
    // A launcher does not look at values.
    if (condition.kind != Kind::values && condition.holds(c))
      causes.push_back({Cause::Kind::condition, condition.name});
  }
  const std::vector<Axis> axes = axes_of(c);
  for (const AxisInfo& axis : c.op->axes) {
    if (std::ranges::count(axes, axis.name, &Axis::name) == 0) continue;
    const int64_t size = size_of(axes, axis.name);
    for (int64_t step = 2; step <= kGreatestMultiple; step *= 2) {
      if (size % step != 0)
        causes.push_back({Cause::Kind::not_multiple, std::string(axis.name), step});
    }
    for (int64_t most = 1; most < size; most *= 2)
      causes.push_back({Cause::Kind::above, std::string(axis.name), most});
  }
  std::ranges::sort(causes);
  return causes;
}

void RefusalLearner::add(const RefusalCauses& causes, bool refused) {
  if (!refused) {
    accepted_.insert(causes.begin(), causes.end());
    return;
  }
  refused_.push_back(causes);
  if (refused_.size() > kRememberedRefusals) refused_.pop_front();
}

RefusalCauses RefusalLearner::always_refused() const {
  RefusalCauses chosen;
  if (accepted_.empty()) return chosen;
  std::vector<RefusalCauses> open(refused_.begin(), refused_.end());
  for (RefusalCauses& causes : open)
    std::erase_if(causes, [&](const Cause& cause) { return accepted_.contains(cause); });
  while (true) {
    std::map<Cause, int64_t> counts;
    for (const RefusalCauses& causes : open) {
      for (const Cause& cause : causes) ++counts[cause];
    }
    const auto best =
        std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
    if (best == counts.end() || best->second < kLeastRefusals) break;
    chosen.push_back(best->first);
    std::erase_if(open, [&](const RefusalCauses& causes) {
      return std::ranges::binary_search(causes, best->first);
    });
  }
  std::ranges::sort(chosen);
  return chosen;
}

std::optional<Domain> avoiding(const Domain& domain, const RefusalCauses& causes) {
  Aim aim{.dtypes = domain.declaration().dtypes};
  for (const Cause& cause : causes) avoid(domain, cause, aim);
  try {
    Domain rest = aimed_domains(domain, aim).front();
    case_of(rest, Inputs::ordinary, 0, {});
    return rest;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::string refusal_phrase(const Domain& domain, const RefusalCause& cause) {
  if (cause.kind == Cause::Kind::condition) return domain.condition(cause.name)->phrase;
  return fmt::format("{} {} {}", cause.name,
                     cause.kind == Cause::Kind::above ? "above" : "not a multiple of",
                     grouped(cause.size));
}

}  // namespace kernfuzz
