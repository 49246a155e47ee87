// The ways in which an exported test calls its kernel.
#pragma once

#include <memory>

#include "cli/export/plan.hpp"
#include "cli/export/source.hpp"

namespace kernfuzz {

struct ExportRequest {
  Job& job;
  const Target& target;
  Path prefix;            ///< Of this installation.
  std::string file_name;  ///< Of the test, for the commands in its head.
  Path folder;            ///< Of the test. Its paths are relative to this.
  Seconds timeout;
  bool replay = false;  ///< The user wants a test that runs `kernfuzz replay`.
};

/// Beside a test, this folder holds the headers that it or its kernel includes.
inline constexpr const char* kHeadersFolder = "kernfuzz_include";

/// `path` as it is reached from `folder`.
std::string path_from(const Path& folder, const Path& path);
/// For the head of a test: how to run `command`, on a GPU or without one. `only_watched` says that
/// the fault is one that the emulator saw, and that need not change a result.
std::string commands_on_device(const Target& target, const std::string& command, bool only_watched);
/// Whether the emulator saw one of the failures, such as a race.
bool has_device_fault(const ExportPlan& plan);

/// Statements.
struct CallCode {
  Names setup;
  Names action;  ///< These throw if the call is refused.
  /// If not empty, the one statement to use instead of `action` when no result is read.
  std::string bare_action;
};

/// Writes into one `Source`. A `suffix` keeps the variables of a test's two calls apart.
class Driver {
 public:
  virtual ~Driver() = default;

  /// For the head of the file: what the test needs, and how to build and run it.
  virtual std::string instructions() const = 0;
  /// What the target says that a reader of the test should know.
  virtual Names notes() const { return {}; }
  /// Whether it needs `kHeadersFolder`.
  virtual bool needs_headers() const { return false; }
  /// Definitions that come before the helpers.
  virtual Names settings() = 0;
  /// Whether each test forks.
  virtual bool isolated() const = 0;

  virtual CallCode call(const Case& called, MemorySetup setup, const std::string& suffix) = 0;
  /// The elements of an output or an extra, as a flat list of numbers.
  virtual std::string values_of(const std::string& output, const std::string& suffix) = 0;
  /// What a refusal raises.
  virtual std::string refusal() const = 0;
};

/// Whether only poisoned and guarded memory shows what the tests are about.
bool is_about_memory(const ExportPlan& plan);

/// Plain PyTorch or LibTorch, around the snippets that a plugin writes. Null unless it writes one
/// for each call of the plan. Throws TargetError if a snippet is faulty.
std::unique_ptr<Driver> snippet_driver(Source& source, const ExportRequest& request,
                                       const ExportPlan& plan);
/// Through the C interface of a plugin.
std::unique_ptr<Driver> abi_driver(Source& source, const ExportRequest& request,
                                   const ExportPlan& plan);
/// Calls a Python function, in the statements that its worker writes. Null if only the harness can
/// make the calls, and then `obstacle` says why.
std::unique_ptr<Driver> python_driver(Source& source, const ExportRequest& request,
                                      const ExportPlan& plan, std::string& obstacle);

}  // namespace kernfuzz
