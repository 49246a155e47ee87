#include "fuzz/guided/engine.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/json_reader.hpp"
#include "fuzz/guided/case_bytes.hpp"
#include "properties/declare/redeclare.hpp"

namespace kernfuzz {
namespace {

constexpr Seconds kGuidePatience{120};
constexpr int kMaxFailedStarts = 3;
// A pool may hold inputs from before the declaration changed, but not this many.
constexpr int kMaxUselessInputs = 1'000'000;
constexpr size_t kMaxHints = 4096;
constexpr const char* kNothingLearnt = "[]\n";

Names libfuzzer_command(const Path& program, const Path& folder, uint64_t seed) {
  // It waits in mid-run while other targets have their turn, and the kernel's memory and time are
  // watched in the worker; so its own limits are off, and it is to write no report of its own.
  return {program,
          fmt::format("-seed={}", seed % INT32_MAX + 1),
          fmt::format("-max_len={}", kMaxInputBytes),
          "-len_control=0",
          "-mutate_depth=3",
          "-entropic_scale_per_exec_time=1",
          "-reload=10",
          "-verbosity=0",
          "-timeout=0",
          "-rss_limit_mb=0",
          "-detect_leaks=0",
          "-exact_artifact_path=/dev/null",
          absolute(folder)};
}

}  // namespace

Path guide_program(const Path& prefix) {
  Path program = prefix / "lib/kernfuzz/kernfuzz-guide";
  if (!exists(program)) {
    throw TargetError(
        "--engine guided is absent: this build found no libFuzzer, which comes with Clang");
  }
  return program;
}

GuidedEngine::GuidedEngine(Path program, const Target& target, const CampaignOptions& options,
                           Path folder)
    : program_(std::move(program)),
      target_(&target),
      options_(options),
      folder_(std::move(folder)) {
  expect_writable_folder(folder_);
}

GuidedEngine::Fuzzer& GuidedEngine::fuzzer_of(const Job& job) {
  const std::lock_guard lock(mutex_);
  return fuzzers_[&job];
}

void GuidedEngine::start(Job& job, Fuzzer& fuzzer) {
  uint64_t seed = split_mix(options_.seed, options_.shard.index);
  {
    const std::lock_guard lock(mutex_);
    seed = split_mix(seed, starts_++);
  }
  const std::vector<TargetEntry>& entries = job.worker(target_->command).targets();
  const auto entry = std::ranges::find(entries, target_->name, &TargetEntry::name);
  if (entry == entries.end()) throw TargetError(target_->label + " is no longer in its file");
  std::error_code error;
  create_directories(folder_, error);
  const Descriptor no_arena(open("/dev/null", O_RDONLY | O_CLOEXEC), "/dev/null");
  fuzzer = {std::make_unique<Process>(libfuzzer_command(program_, folder_, seed), no_arena.get())};
  fuzzer.answer = fmt::format(R"({{"declaration":{},"seed":{},"extreme":{}}})",
                              json_string(redeclared(entry->declaration, target_->redeclared)),
                              seed >> 16U, options_.inputs == Inputs::extreme);
}

Case GuidedEngine::next(Job& job) {
  Fuzzer& fuzzer = fuzzer_of(job);
  int failures = 0;
  for (int tries = 0; tries < kMaxUselessInputs; ++tries) {
    if (!fuzzer.process) start(job, fuzzer);
    const bool sent = fuzzer.process->send(std::exchange(fuzzer.answer, kNothingLearnt));
    if (const auto bytes = sent ? fuzzer.process->receive(kGuidePatience) : std::nullopt) {
      if (std::optional<Case> c = case_of_bytes(target_->domain, *bytes)) return std::move(*c);
      continue;
    }
    // What it had learnt is in the folder, so another can take over.
    const std::unique_ptr<Process> lost = std::move(fuzzer.process);
    const std::string ending = lost->finish();
    if (++failures == kMaxFailedStarts) {
      throw TargetError(fmt::format("{}: libFuzzer {}, after printing:\n{}", target_->label, ending,
                                    lost->take_output()));
    }
  }
  throw TargetError(target_->label + ": libFuzzer gives no case that it takes");
}

void GuidedEngine::learn(Job& job, const Case& c, const Verdict& verdict,
                         const std::optional<Trace>& trace) {
  Fuzzer& fuzzer = fuzzer_of(job);
  Names hints;
  for (const Hint& hint : trace ? hints_in(c, *trace) : std::vector<Hint>{}) {
    if (fuzzer.hints.size() < kMaxHints && fuzzer.hints.insert(hint).second)
      hints.push_back(fmt::format("[{},{}]", json_string(hint.size), hint.constant));
  }
  const Features features = features_of(target_->domain, c, verdict, trace);
  fuzzer.answer = fmt::format("[{}]\n", fmt::join(hints, ","));
  fuzzer.answer.append(reinterpret_cast<const char*>(features.data()),
                       std::span(features).size_bytes());
  const std::lock_guard lock(mutex_);
  for (const Feature feature : features) seen_[feature] = true;
}

int64_t GuidedEngine::code_reached() const {
  const std::lock_guard lock(mutex_);
  int64_t edges = 0;
  for (Feature f = 0; f < kCodeFeatures; f += 4)
    edges += seen_[f] || seen_[f + 1] || seen_[f + 2] || seen_[f + 3] ? 1 : 0;
  return edges;
}

int64_t GuidedEngine::other_features() const {
  const std::lock_guard lock(mutex_);
  return std::count(seen_.begin() + kCodeFeatures, seen_.end(), true);
}

}  // namespace kernfuzz
