#include "fuzz/guided/pool.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "fuzz/campaign/tester.hpp"
#include "fuzz/findings/corpus.hpp"
#include "fuzz/guided/case_bytes.hpp"
#include "fuzz/guided/features.hpp"

namespace kernfuzz {

Path pool_folder(const Path& pool, const Target& target) {
  return (pool.empty() ? cache_root() / "pool" : pool) / name_of(target.domain.declaration().op) /
         slug(Path(target.label).filename());
}

std::vector<Path> inputs_in(const Path& folder) {
  constexpr size_t kSha1Digits = 40;
  std::vector<std::pair<uintmax_t, Path>> sized;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name.size() == kSha1Digits &&
        name.find_first_not_of("0123456789abcdef") == std::string::npos)
      sized.emplace_back(entry.file_size(error), entry.path());
  }
  std::ranges::sort(sized);
  std::vector<Path> paths(sized.size());
  std::ranges::transform(sized, paths.begin(), &std::pair<uintmax_t, Path>::second);
  return paths;
}

std::vector<Path> redundant_inputs(Job& job, const Target& target, const Path& folder,
                                   Seconds timeout) {
  std::vector<bool> seen(kFeatureCount);
  std::vector<Path> redundant;
  for (const Path& path : inputs_in(folder)) {
    std::optional<Case> c;
    try {
      c = case_of_bytes(target.domain, read_bytes(path));
    } catch (const InputError&) {
      continue;  // a run has just replaced it with a smaller one
    }
    bool useful = false;
    if (c) {
      std::optional<Trace> trace;
      Subject subject = job.subject(target, timeout);
      keep_trace(subject, job, target, trace);
      const Verdict verdict = examine_target(target, subject, *c, {});
      useful = !verdict.failures.empty();
      for (const Feature feature : features_of(target.domain, *c, verdict, trace)) {
        useful = useful || !seen[feature];
        seen[feature] = true;
      }
    }
    if (!useful) redundant.push_back(path);
  }
  return redundant;
}

}  // namespace kernfuzz
