#pragma once

#include <rapidcheck.h>

#include <ostream>

#include "properties/declare/domain.hpp"
#include "properties/generate/draw.hpp"

namespace kernfuzz {

enum class Inputs : uint8_t {
  ordinary,  ///< The default mix, hard cases included.
  extreme,   ///< Also magnitudes up to the limits of each dtype.
};

/// Cases that the target takes, which shrink to simpler ones that it takes. RapidCheck's size runs
/// from a handful of elements at 0 to some hundred thousand at 100.
rc::Gen<Case> cases(const Domain& domain, Inputs inputs = Inputs::ordinary);

/// Case `index` of the endless sequence that a seed stands for. Small ones come first and most
/// often. Throws InputError if the declaration contradicts itself.
Case case_number(const rc::Gen<Case>& generator, uint64_t seed, int64_t index);

/// The axes that a variation may cut shorter.
enum class Resize : uint8_t { none, independent_axes, all_axes };

struct CaseId {
  int64_t number = 0;      ///< As for `case_number`.
  uint64_t variation = 0;  ///< Each but 0 gives its tensors other values.
  Purpose purpose = Purpose::usual;
  /// Sizes keep what compilers specialise on: their next power of two, and whether 16 divides them.
  Resize resize = Resize::none;
};

/// Case `number` of a campaign. A steady share of them are tight, and of them model-like.
CaseId campaign_case(int64_t number);

Case case_of(const Domain& domain, Inputs inputs, uint64_t seed, CaseId id);

/// Lets RapidCheck print a counterexample as a case file.
void showValue(const Case& c, std::ostream& stream);  // NOLINT(readability-identifier-naming)

}  // namespace kernfuzz
