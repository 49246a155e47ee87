// Decides, by running a case, which calls an exported test makes and what it asserts.
#pragma once

#include "cases/case_file.hpp"
#include "cli/export/assertions.hpp"
#include "fuzz/target.hpp"

namespace kernfuzz {

/// Its cases come from `Domain::as_called`.
struct PlannedTest {
  std::string circumstance;   ///< How it differs from the case; empty for the case itself.
  std::optional<Case> first;  ///< An earlier call in the same process.
  Case call;                  ///< If it expects an error, that is all that the test asserts.
  MemorySetup setup;
  std::vector<Assertion> assertions;
  std::optional<Check> mishap;  ///< If the call had one.
};

struct ExportPlan {
  Case original;
  std::optional<Failure> failure;  ///< Empty if the case passes on this target.
  std::optional<Check> check;      ///< What fails, or what the file says once failed.
  std::vector<PlannedTest> tests;  ///< The one that fails; or else all that bear on `check`.
};

/// As the user named it; empty for a built-in target.
std::string file_of(const Target& target);

/// Throws TargetError if the target does not run the case.
ExportPlan plan_export(Job& job, const Target& target, const CaseFile& file, Seconds timeout);

}  // namespace kernfuzz
