#pragma once

#include <atomic>
#include <map>
#include <string>
#include <vector>

#include "core/base/files.hpp"
#include "core/runner/compile.hpp"
#include "core/runner/python.hpp"
#include "core/runner/worker.hpp"
#include "properties/check/examine.hpp"
#include "properties/declare/domain.hpp"

namespace kernfuzz {

/// A target is a kernel under test, with its declaration and the way to run it.
struct Target {
  std::string name;   ///< In its plugin.
  std::string label;  ///< What names it on a command line.
  Names command;      ///< Starts its worker.
  Domain domain;
  BuildOptions build;                  ///< If it was built from source.
  std::optional<PythonSource> python;  ///< If it is a Python function.
  Path plugin;                         ///< If it is not.
  DeviceInfo device;
  bool device_was_named = false;  ///< By the user.
  bool arch_was_chosen = false;   ///< By the user or its declaration, if it is emulated.
  std::string sanitizer;          ///< See `CallOptions`.
  std::shared_ptr<EmulationLog> log = std::make_shared<EmulationLog>();
  std::shared_ptr<CompileLog> compiled = std::make_shared<CompileLog>();
  /// Calls that outlasted their time-out because the machine kept the worker from running. They
  /// were given more time, or made again.
  std::shared_ptr<std::atomic<int64_t>> stalls = std::make_shared<std::atomic<int64_t>>(0);
  Names redeclared;     ///< Each `--declare`, as typed. `domain` has them already.
  Names architectures;  ///< Those that it declares; empty if it runs on any.

  bool emulated() const { return device.kind == DeviceKind::emulated; }
};

/// Those that it declares, with its device; and, once emulated code has run, that code's arch.
std::map<std::string, std::string> versions_of(const Target& target);

/// `examine`, for a subject that calls this target. It counts the emulator's instructions, and
/// notes a call that was left out as a host substitute.
Verdict examine_target(const Target& target, Subject subject, const Case& c,
                       const Checks& properties);

/// What one thread runs cases with: a worker for each plugin.
class Job {
 public:
  Worker& worker(const Names& command) {
    return workers_.try_emplace(command, command).first->second;
  }

  /// The target in its worker. It refers to both. `fuse` is for the emulator.
  Subject subject(const Target& target, Seconds timeout, bool fuse = true);
  /// Calls the target on cases from `Domain::as_called`. If `stop` turns true, the later ones get
  /// no reply.
  std::vector<Reply> call_all(const Target& target, std::span<const Case> called, Seconds timeout,
                              const std::function<bool()>& stop);
  /// `examine`, in the target's worker.
  Verdict run(const Target& target, const Case& c, Seconds timeout, const Checks& properties = {});

 private:
  std::map<Names, Worker> workers_;
};

/// Tells the logs of a run's emulated targets which of them share a plugin.
void link_emulation_logs(const std::vector<Target>& targets, Job& job);

/// Calls `work(job, i)` for each i below `count`, each job on a thread of its own.
void in_parallel(std::span<Job> jobs, int64_t count,
                 const std::function<void(Job&, int64_t)>& work);

}  // namespace kernfuzz
