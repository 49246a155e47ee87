// An exported test that holds its cases, and runs `kernfuzz replay` on them.
#pragma once

#include "cli/export/driver.hpp"

namespace kernfuzz {

struct ReplayCode {
  std::string instructions;  ///< For the head of the file.
  std::string settings;      ///< Definitions that come before the helpers.
  std::string body;          ///< Of the test.
};

ReplayCode replay_code(Source& source, const ExportRequest& request, const ExportPlan& plan);

}  // namespace kernfuzz
