#include "fuzz/verify/coverage_guide.hpp"

#include "properties/generate/mutate.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kMostKeptCases = 4096;
constexpr size_t kMostHints = 1024;
// A hint gives its constant only half of the time, and otherwise a size beside it.
constexpr size_t kFirstTriesOfAHint = 4;

}  // namespace

void CoverageGuide::learn(const Case& c, const Features& features, const std::vector<Hint>& hints) {
  for (const Hint& hint : hints) {
    if (hints_.size() < kMostHints && known_hints_.insert(hint).second)
      hints_.emplace_back(hint, c);
  }
  bool is_new = false;
  bool has_new_code = false;
  for (const Feature feature : features) {
    if (seen_[feature]) continue;
    seen_[feature] = is_new = true;
    has_new_code = has_new_code || feature < kCodeFeatures;
  }
  if (has_new_code) reached_code_.push_back(kept_.size());
  if (has_new_code || (is_new && kept_.size() < kMostKeptCases)) kept_.push_back(c);
}

Case CoverageGuide::draw(const Domain& domain, uint64_t seed) {
  Draw draw{rc::Random(seed)};
  const auto any_of = [&](const auto& items) -> const auto& {
    return items[draw.between(0, std::ssize(items) - 1)];
  };
  const Case& parent =
      !reached_code_.empty() && draw.chance(0.5) ? kept_[any_of(reached_code_)] : any_of(kept_);
  std::optional<Case> hinted;
  if (hints_tried_ < kFirstTriesOfAHint * hints_.size() && draw.chance(0.75)) {
    const auto& [hint, source] = hints_[hints_tried_++ / kFirstTriesOfAHint];
    hinted = with_hint(domain, source, hint, draw);
  } else if (!hints_.empty() && draw.chance(0.35)) {
    hinted = with_hint(domain, parent, any_of(hints_).first, draw);
  }
  if (hinted && bulk_of(*hinted) <= 1) return std::move(*hinted);
  return draw.chance(0.2) ? crossover(domain, parent, any_of(kept_), draw)
                          : mutate(domain, parent, draw);
}

}  // namespace kernfuzz
