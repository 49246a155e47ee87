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
constexpr int64_t kFirstProbe = 6;
constexpr int64_t kEnoughProbed = 24;
// Each probe has this many times the cases of the last, and those between them do too.
constexpr int64_t kProbeGrowth = 8;

}  // namespace

CaseId CompileBudget::new_case(int64_t number) {
  CaseId id = campaign_case(number);
  if (charged_ > 0) {
    id = campaign_case(number + kPastTheSmallCases);
    // So few cases are new that the usual share would leave a short run with no model-like one.
    constexpr int64_t kNewPerModelLike = 16;
    if (new_since_charged_++ % kNewPerModelLike == 1) id.purpose = Purpose::model_like;
  }
  if (id.purpose != Purpose::model_like) repeatable_.push_back(id);
  return id;
}

CaseId CompileBudget::repeated_case(int64_t number) const {
  // Later ones are likelier, as they have had fewer turns.
  Draw draw{rc::Random(number)};
  const int64_t one = draw.between(0, std::ssize(repeatable_) - 1);
  const int64_t other = draw.between(0, std::ssize(repeatable_) - 1);
  CaseId id = repeatable_[std::max(one, other)];
  id.variation = static_cast<uint64_t>(number) + 1;
  return id;
}

std::vector<CaseId> CompileBudget::plan_round(const Shard& shard, int64_t first, int64_t length) {
  const int64_t left = kFreeSpecialisations + (first + length) / kCasesPerSpecialisation - charged_;
  const double affordable =
      recent_charges_ > 0 ? static_cast<double>(left) * recent_new_cases_ / recent_charges_ : 1e18;
  const bool is_probe = affordable < 1 && resize_ != Resize::none && proved_free_ < kEnoughProbed;
  const auto new_cases = static_cast<int64_t>(
      std::min(std::max(affordable, is_probe ? 0.0 : 1.0), static_cast<double>(length)));
  int64_t resized = proved_free_ < kEnoughProbed ? kProbeGrowth * proved_free_ : length;
  if (is_probe) resized = std::min(std::max(resized, kFirstProbe), length);
  probed_ = is_probe ? resized : 0;
  // Until something has been compiled, only the latest are of use.
  if (charged_ == 0 && std::ssize(repeatable_) > length)
    repeatable_.erase(repeatable_.begin(), repeatable_.end() - length);
  std::vector<CaseId> ids;
  for (int64_t i = 0; i < length; ++i) {
    const int64_t number = shard.number_of(first + i);
    const bool is_new = i < new_cases || repeatable_.empty();
    ids.push_back(is_new ? new_case(number) : repeated_case(number));
    if (!is_new && resized-- > 0) ids.back().resize = resize_;
  }
  if (!is_probe) recent_new_cases_ = recent_new_cases_ / 2 + static_cast<double>(new_cases);
  return ids;
}

void CompileBudget::charge(int64_t specialisations) {
  charged_ += specialisations;
  if (probed_ == 0) {
    recent_charges_ = recent_charges_ / 2 + static_cast<double>(specialisations);
  } else if (specialisations * kProbeGrowth <= probed_) {
    proved_free_ = probed_;
  } else {
    resize_ = resize_ == Resize::all_axes ? Resize::independent_axes : Resize::none;
    proved_free_ = 0;
  }
}

}  // namespace kernfuzz
