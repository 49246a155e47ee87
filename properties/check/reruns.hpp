// The properties that run a kernel again, each as the calls to make and what they must show.
#pragma once

#include <optional>
#include <vector>

#include "core/cases/outputs.hpp"
#include "properties/declare/domain.hpp"

namespace kernfuzz {

enum class Demand : uint8_t {
  same_answer,        ///< The call has the right answer, which is that of the case.
  same_bits,          ///< It gives the bits that the case gave.
  right_answer_next,  ///< It has the right answer when it follows the case.
  entry_undisturbed,  ///< Its `elements` are the right answer for `alone`.
  entry_same_bits,    ///< Its `elements` have the bits that `alone` gives.
  nan_reaches,        ///< Its one element is not finite.
  stays_in_bounds,    ///< It touches no guard page.
};

struct Rerun {
  Demand demand;
  std::string circumstance;  ///< How it differs from the case: "with other strides".
  Case call;
  MemorySetup setup;
  std::vector<int64_t> elements;  ///< Flat indices in its `out`.
  std::optional<Case> alone;      ///< One batch entry, segment or row of it.
};

/// The `elements` of the `out` of a rerun, in the shape that `alone` gives them.
Tensor entry_in(const Results& results, const Rerun& rerun);

/// The properties of a valid call that rerun the kernel.
const Checks& rerun_properties();

/// None if the property does not apply to this case or target, or is not one of those. Nor
/// has `unbiased` any, since it decides after each call whether to make another.
std::vector<Rerun> reruns_of(const Domain& domain, const Case& c, Check property);

}  // namespace kernfuzz
