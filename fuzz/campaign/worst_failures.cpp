#include "fuzz/campaign/worst_failures.hpp"

#include "fuzz/campaign/tester.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kMostCases = 32;
// All of them must fit the budget of one explanation several times over.
constexpr int64_t kMostCost = 500'000;

/// 0 if it has no wrong number.
double mismatch_excess(const Verdict& verdict) {
  double excess = 0;
  for (const Failure& failure : verdict.failures) {
    if (failure.symptom.check == Check::mismatch) excess = std::max(excess, failure.excess);
  }
  return excess;
}

}  // namespace

bool WorstFailures::wants(const Case& c, const Verdict& verdict) const {
  const double least = by_excess_.size() < kMostCases ? 0 : by_excess_.rbegin()->first;
  return mismatch_excess(verdict) > least && cost_of(c, {}) <= kMostCost;
}

void WorstFailures::add(std::shared_ptr<const Case> c, const Verdict& verdict) {
  by_excess_.emplace(mismatch_excess(verdict), std::move(c));
  if (by_excess_.size() > kMostCases) by_excess_.erase(std::prev(by_excess_.end()));
}

std::vector<const Case*> WorstFailures::cases() const {
  std::vector<const Case*> cases;
  cases.reserve(by_excess_.size());
  for (const auto& [excess, c] : by_excess_) cases.push_back(c.get());
  return cases;
}

}  // namespace kernfuzz
