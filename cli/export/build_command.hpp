// How an exported test builds its kernel's source.
#pragma once

#include "cli/export/driver.hpp"

namespace kernfuzz {

/// For `sh`. With the test's folder in $HERE, it writes $OUT/kernel.so.
std::string build_command(const ExportRequest& request);

}  // namespace kernfuzz
