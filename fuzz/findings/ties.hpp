// Which symptoms belong to one fault. Two faults easily show in one case, so it takes an
// experiment.
#pragma once

#include "fuzz/campaign/tester.hpp"
#include "fuzz/findings/finding.hpp"

namespace kernfuzz {

/// The other symptoms of a finding's fault, given the verdict on its shrunk case:
///
/// - those that the main one leads to;
/// - those that its case shows too, and that go away with each of its needs;
/// - those that take the main one's place when the case is rounded differently, as a NaN and a
/// wrong
///   number do when a variance comes out just below or above 0;
/// - those that it turns into when memory that should have no influence holds other values;
/// - for a race, wrong results that change with the poison; and for a changed input, those that go
/// away
///   with its needs.
Symptoms tied_symptoms(const Tester& tester, const Finding& finding, const Verdict& verdict);

}  // namespace kernfuzz
