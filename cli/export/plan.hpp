// Decides, by running a case, which calls an exported test makes and what it asserts.
#pragma once

#include "cli/export/planned_tests.hpp"
#include "core/cases/case_file.hpp"
#include "fuzz/campaign/target.hpp"

namespace kernfuzz {

struct ExportPlan {
  Case original;
  /// Between them they cover each symptom of the case's finding, and all that the case fails now.
  std::vector<PlannedTest> tests;
  std::vector<Case> cases;        ///< That the tests were made from.
  std::vector<Failure> failures;  ///< That they show on this target, the main one first.
  std::optional<Check> check;     ///< What fails, or what the file says once failed.
  Checks checks;                  ///< All that the tests must be able to see.
  Symptoms not_shown;             ///< Further symptoms of the finding that no case shows now.
};

/// As the user named it; empty for a built-in target.
std::string file_of(const Target& target);

/// Throws TargetError if the target does not run the case.
ExportPlan plan_export(Job& job, const Target& target, const CaseFile& file, Seconds timeout);

}  // namespace kernfuzz
