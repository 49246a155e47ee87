#include "fuzz/campaign/target.hpp"

#include <algorithm>
#include <atomic>
#include <future>

#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

/// 1 for the largest case that the plain time-out is meant for; a plain loop takes seconds for it.
double relative_size(const Case& c) {
  if (c.expect_error) return 0;
  const auto elements = static_cast<double>(main_input(c).values.size());
  // Most cases are tiny, and are spared the listing of their axes.
  if (suits_a_batch(c) && elements < 0x1p10) return 0;
  return std::max(elements * 0x1p-24, work_of(c.op, axes_of(c)) * 0x1p-28);
}

CallRequest request_for(const Target& target, const Case& called, MemorySetup setup,
                        Seconds timeout) {
  const double size = relative_size(called);
  return {&called, output_specs(called, target.domain.declaration()), setup,
          timeout * std::max(size, 1.0), size > 1};
}

CallOptions options_for(const Target& target, bool fuse) {
  return {target.device.kind, fuse, target.log, target.sanitizer, target.compiled, target.stalls};
}

}  // namespace

Verdict examine_target(const Target& target, Subject subject, const Case& c,
                       const Checks& properties) {
  int64_t instructions = 0;
  std::string substitute;
  const auto note_substitute = [&](const Reply& reply) {
    if (reply.is_substitute && substitute.empty()) substitute = reply.refusal;
  };
  subject.call = [&, plain = std::move(subject.call)](const Case& called, MemorySetup setup) {
    Reply reply = plain(called, setup);
    if (reply.work) instructions += reply.work->instructions;
    note_substitute(reply);
    return reply;
  };
  if (subject.call_all) {
    subject.call_all = [&,
                        plain = std::move(subject.call_all)](std::span<const PlannedCall> calls) {
      std::vector<Reply> replies = plain(calls);
      std::ranges::for_each(replies, note_substitute);
      return replies;
    };
  }
  try {
    Verdict verdict = examine(target.domain, subject, c, properties);
    verdict.instructions = instructions;
    verdict.substitute = substitute;
    // Otherwise a malformed call that was left out would pass for one that was rejected.
    if (c.expect_error && !substitute.empty()) verdict.refusal = substitute;
    return verdict;
  } catch (const std::bad_alloc&) {
    // The oracle of a large case may not fit under `ulimit -v`, though its call did.
    const std::optional<Reply> reply = over_limit_reply(MachineFault::host_memory);
    if (!reply) throw;
    return {.refusal = reply->refusal, .over_limit = true};
  }
}

std::map<std::string, std::string> versions_of(const Target& target) {
  std::map<std::string, std::string> versions = target.domain.declaration().versions;
  versions["device"] = name_of(target.device.kind);
  if (const std::string arch = target.log->arch(); !arch.empty()) versions["arch"] = arch;
  return versions;
}

Subject Job::subject(const Target& target, Seconds timeout, bool fuse) {
  Worker& own = worker(target.command);
  const auto call = [&own, &target, timeout, fuse](const Case& called, MemorySetup setup) {
    const std::array requests{request_for(target, called, setup, timeout)};
    return std::move(own.run(target.name, requests, options_for(target, fuse)).front());
  };
  const auto call_all = [&own, &target, timeout, fuse](std::span<const PlannedCall> calls) {
    std::vector<CallRequest> requests;
    for (const auto& [called, setup] : calls)
      requests.push_back(request_for(target, called, setup, timeout));
    return own.run(target.name, requests, options_for(target, fuse));
  };
  return {.call = call, .restart = [&own] { own.restart(); }, .call_all = call_all};
}

std::vector<Reply> Job::call_all(const Target& target, std::span<const Case> called,
                                 Seconds timeout, const std::function<bool()>& stop) {
  std::vector<CallRequest> requests;
  requests.reserve(called.size());
  for (const Case& c : called) requests.push_back(request_for(target, c, {}, timeout));
  return worker(target.command).run(target.name, requests, options_for(target, true), stop);
}

Verdict Job::run(const Target& target, const Case& c, Seconds timeout, const Checks& properties) {
  return examine_target(target, subject(target, timeout), c, properties);
}

void link_emulation_logs(const std::vector<Target>& targets, Job& job) {
  std::map<Names, std::vector<EmulationLog*>> plugins;
  for (const Target& target : targets) {
    if (target.emulated() && !target.python) plugins[target.command].push_back(target.log.get());
  }
  for (const auto& [command, logs] : plugins) {
    for (EmulationLog* log : logs) log->share_plugin_with(*logs.front());
    // Otherwise an idle module may be that of a target which is not in the run.
    const auto is_emulated = [](const TargetEntry& entry) {
      return entry.device && entry.device->kind == DeviceKind::emulated;
    };
    if (std::ranges::count_if(job.worker(command).targets(), is_emulated) == std::ssize(logs))
      logs.front()->adopt_idle_modules();
  }
}

void in_parallel(std::span<Job> jobs, int64_t count,
                 const std::function<void(Job&, int64_t)>& work) {
  std::atomic<int64_t> next = 0;
  const auto serve = [&](Job& job) {
    for (int64_t i = next++; i < count; i = next++) work(job, i);
  };
  std::vector<std::future<void>> helpers;
  for (int64_t i = 1; i < std::min(std::ssize(jobs), count); ++i) {
    helpers.push_back(std::async(std::launch::async, serve, std::ref(jobs[i])));
  }
  serve(jobs.front());
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace kernfuzz
