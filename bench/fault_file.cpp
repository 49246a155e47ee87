#include "bench/fault_file.hpp"

#include <algorithm>
#include <sstream>

#include "core/base/files.hpp"

namespace kernfuzz {

FaultFile read_fault_file(const Target& fault) {
  constexpr std::string_view kFamily = "faulty.cuda_";
  constexpr std::string_view kPlace = "at: ";
  FaultFile file;
  if (!fault.name.starts_with(kFamily)) return file;
  std::istringstream lines(
      read_text(Path(KERNFUZZ_CUDA_FAULTS) / (fault.name.substr(kFamily.size()) + ".fault")));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kPlace)) file.places.push_back(line.substr(kPlace.size()));
    if (line == "slow: yes") file.slow = true;
  }
  return file;
}

// nvcc gives inline assembly the line of its last operand, so the lines before that count too.
bool is_planted_at(const FaultFile& fault, const Site& site) {
  std::istringstream lines(read_text(site.file));
  std::string statement;
  std::string line;
  for (int64_t number = 0; number < site.line && std::getline(lines, line); ++number) {
    if (statement.ends_with(';') || statement.ends_with('{') || statement.ends_with('}')) {
      statement.clear();
    }
    statement += line;
  }
  return std::ranges::any_of(fault.places, [&](const std::string& place) {
    return statement.find(place) != std::string::npos;
  });
}

}  // namespace kernfuzz
