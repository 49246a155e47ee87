// The tests of one call, and of the reruns of a property.
#pragma once

#include "cli/export/assertions.hpp"
#include "properties/check/examine.hpp"

namespace kernfuzz {

/// Its cases come from `Domain::as_called`.
struct PlannedTest {
  std::string circumstance;   ///< How it differs from the case; empty for the case itself.
  std::optional<Case> first;  ///< An earlier call in the same process.
  Case call;                  ///< If it expects an error, that is all that the test asserts.
  MemorySetup setup;
  std::vector<Assertion> assertions;
};

/// `reply` is what the kernel now gives, and `saved` are the symptoms of the case's finding.
PlannedTest test_of_call(const Domain& domain, const Case& c, const Reply& reply,
                         const Symptoms& saved);
PlannedTest test_of_rerun(const Domain& domain, const Case& c, const Rerun& rerun,
                          const Reply& reply, const Symptoms& saved);

}  // namespace kernfuzz
