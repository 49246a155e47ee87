#pragma once

#include "cli/commands/publish.hpp"
#include "cli/commands/target_options.hpp"
#include "fuzz/verify/verifier.hpp"

namespace kernfuzz {

struct SideArguments {
  std::string name;  ///< A target; or a revision, if there is a file.
  std::string python;
  std::string device;
};

struct VerifyArguments {
  std::string file;
  SideArguments before;
  SideArguments after;
  Names kept;
  TargetOptions target_options;
  VerifyOptions options;
  Names fixes;
  std::string corpus;
  std::optional<Seconds> time;
  std::optional<int64_t> cases;
  int jobs = 1;
  Names shapes;
  std::string shapes_file;
  std::optional<double> max_slowdown;
  int rounds = 100;
  bool no_speed = false;
  Reports reports{"verify"};
};

}  // namespace kernfuzz
