// The guided engine. libFuzzer's driver never returns, so each job has it in a process of its own,
// kernfuzz-guide. That only chooses cases: they are run and judged here, as random ones are, so no
// crash or finding can end it. The two take turns over a socket, in frames:
//
//   to the guide, once   {"declaration", "seed", "extreme"}
//   from the guide       an input, as in case_bytes.hpp
//   to the guide         [[SIZE, CONSTANT], ...] for the new hints, a newline, and the input's
//   features
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "fuzz/campaign/campaign_options.hpp"
#include "fuzz/guided/features.hpp"
#include "fuzz/guided/hints.hpp"

namespace kernfuzz {

/// The path of kernfuzz-guide in an installation or build tree. Throws TargetError if it has none.
Path guide_program(const Path& prefix);

class GuidedEngine : public Guide {
 public:
  /// `target` must outlive it. `folder` holds the inputs that are kept, and may be shared by runs.
  /// Throws InputError if it cannot be written to.
  GuidedEngine(Path program, const Target& target, const CampaignOptions& options, Path folder);

  Case next(Job& job) override;
  void learn(Job& job, const Case& c, const Verdict& verdict,
             const std::optional<Trace>& trace) override;

  const Path& folder() const { return folder_; }
  /// How many edges and outcomes of comparisons have been reached; 0 without instrumentation.
  int64_t code_reached() const;
  int64_t other_features() const;

 private:
  /// One job's libFuzzer.
  struct Fuzzer {
    std::unique_ptr<Process> process;
    std::set<Hint> hints;  ///< Those that it has been given.
    std::string answer;    ///< The next frame for it.
  };

  Fuzzer& fuzzer_of(const Job& job);
  void start(Job& job, Fuzzer& fuzzer);

  Path program_;
  const Target* target_;
  CampaignOptions options_;
  Path folder_;

  mutable std::mutex mutex_;  ///< For what follows, but not for what is within a `Fuzzer`.
  std::map<const Job*, Fuzzer> fuzzers_;
  std::vector<bool> seen_ = std::vector<bool>(kFeatureCount);
  uint64_t starts_ = 0;
};

}  // namespace kernfuzz
