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
  Seconds timeout;
};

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
std::unique_ptr<Driver> abi_driver(Source& source, const ExportRequest& request);
/// Through `kernfuzz.call`, for a Python target.
std::unique_ptr<Driver> python_driver(Source& source, const ExportRequest& request,
                                      const ExportPlan& plan);

}  // namespace kernfuzz
