#include "fuzz/campaign/compile_budget.hpp"

#include <algorithm>

#include "properties/generate/draw.hpp"

namespace kernfuzz {
namespace {

// One specialisation takes about as long as 30 calls. Time itself would not repeat for a seed.
constexpr int64_t kCasesPerSpecialisation = 64;
constexpr int64_t kFreeSpecialisations = 32;
// The first cases of a sequence are all tiny, and would use up the budget.
constexpr int64_t kPastTheSmallCases = 1 << 16;

}  // namespace

std::vector<CaseId> CompileBudget::plan_round(const Shard& shard, int64_t first, int64_t length) {
  const int64_t left = kFreeSpecialisations + (first + length) / kCasesPerSpecialisation - charged_;
  const double affordable =
      recent_charges_ > 0 ? static_cast<double>(left) * recent_new_cases_ / recent_charges_ : 1e18;
  const auto new_cases =
      static_cast<int64_t>(std::min(std::max(affordable, 1.0), static_cast<double>(length)));
  std::vector<CaseId> ids;
  for (int64_t i = 0; i < length; ++i) {
    const int64_t number = shard.number_of(first + i);
    if (i < new_cases) {
      ids.push_back({number + (charged_ > 0 ? kPastTheSmallCases : 0)});
      // Until something has been compiled, only the latest are of use.
      if (charged_ == 0 && i == 0) numbers_.clear();
      numbers_.push_back(ids.back().number);
      continue;
    }
    // Later ones are likelier, as they have had fewer turns.
    Draw draw{rc::Random(number)};
    const int64_t one = draw.between(0, std::ssize(numbers_) - 1);
    const int64_t other = draw.between(0, std::ssize(numbers_) - 1);
    ids.push_back({numbers_[std::max(one, other)], static_cast<uint64_t>(number) + 1});
  }
  recent_new_cases_ = recent_new_cases_ / 2 + static_cast<double>(new_cases);
  return ids;
}

void CompileBudget::charge(int64_t specialisations) {
  charged_ += specialisations;
  recent_charges_ = recent_charges_ / 2 + static_cast<double>(specialisations);
}

}  // namespace kernfuzz
