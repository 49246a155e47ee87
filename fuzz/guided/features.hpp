// What makes a case worth keeping: a feature that no smaller case has.
#pragma once

#include <optional>
#include <vector>

#include "core/runner/channel.hpp"
#include "properties/check/checks.hpp"
#include "properties/declare/domain.hpp"

namespace kernfuzz {

/// Those below `kCodeFeatures` are of the target's code, and the rest are of the case and its
/// error.
using Feature = uint32_t;
using Features = std::vector<Feature>;
inline constexpr Feature kCodeFeatures = 4 * Trace::kCounters;
inline constexpr Feature kFeatureCount = 2 * kCodeFeatures;

/// None for a case that failed, since its neighbours would only find the same fault again, nor for
/// one that says nothing or is too large to keep.
Features features_of(const Domain& domain, const Case& c, const Verdict& verdict,
                     const std::optional<Trace>& trace);

}  // namespace kernfuzz
