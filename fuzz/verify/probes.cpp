#include "fuzz/verify/probes.hpp"

#include <algorithm>

#include "fuzz/verify/pair.hpp"
#include "properties/generate/mutate.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kKeptProbes = 48;
// A case this bulky costs as much as some hundred small ones.
constexpr double kCostlyBulk = 1.0 / 32;

}  // namespace

void Probes::add_focus(const Symptom& symptom, std::vector<Case> cases, bool claimed) {
  std::erase_if(cases, [](const Case& c) { return c.expect_error; });
  if (cases.empty()) return;
  std::ranges::stable_sort(cases, {}, bulk_of);
  while (cases.size() > 1 && bulk_of(cases.back()) > kCostlyBulk) cases.pop_back();
  const size_t founders = cases.size();
  foci_.push_back({symptom, std::move(cases), founders, claimed});
}

void Probes::learn(const Probe& probe, const Verdict& before) {
  Focus& focus = foci_[probe.focus];
  if (counterpart(before, focus.symptom) == nullptr || bulk_of(probe.c) > kCostlyBulk) return;
  const size_t place = focus.founders + focus.kept++ % kKeptProbes;
  if (place == focus.cases.size()) focus.cases.emplace_back();
  focus.cases[place] = probe.c;
}

std::optional<Probe> Probes::draw(const Domain& domain, uint64_t seed) const {
  Draw draw{rc::Random(seed)};
  const bool claims_only = std::ranges::any_of(foci_, &Focus::claimed) && draw.chance(0.5);
  std::vector<size_t> choices;
  for (size_t i = 0; i < foci_.size(); ++i) {
    if (foci_[i].claimed || !claims_only) choices.push_back(i);
  }
  const size_t index = draw.one_of(choices);
  const Focus& focus = foci_[index];
  if (kills_worker(focus.symptom.check) && !draw.chance(focus.claimed ? 0.25 : 0.05))
    return std::nullopt;
  const size_t among = draw.chance(0.3) ? focus.founders : focus.cases.size();
  const Case& parent = focus.cases[draw.between(0, static_cast<int64_t>(among) - 1)];
  // A saved case may be of a model's size. Its shrunk form has a focus of its own.
  if (!draw.chance(kCostlyBulk / std::max(bulk_of(parent), kCostlyBulk))) return std::nullopt;
  Case c = mutate(domain, parent, draw);
  if (bulk_of(c) > kCostlyBulk && draw.chance(0.75)) c = mutate(domain, parent, draw);
  return Probe{index, std::move(c), focus.symptom.properties().front()};
}

}  // namespace kernfuzz
