#pragma once

#include "core/cases/site.hpp"
#include "fuzz/campaign/target.hpp"

namespace kernfuzz {

/// What the file of a planted CUDA fault tells the scorecard. For a CPU fault it is empty.
struct FaultFile {
  Names places;       ///< Its `at` lines, which quote the accesses of a memory fault or a race.
  bool slow = false;  ///< Too slow to shrink for the quick scorecard.
};

FaultFile read_fault_file(const Target& fault);

/// Whether the statement at `site` holds one of the fault's places.
bool is_planted_at(const FaultFile& fault, const Site& site);

}  // namespace kernfuzz
