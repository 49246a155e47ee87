#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/cases/outputs.hpp"
#include "core/runner/arena.hpp"
#include "core/runner/call_request.hpp"
#include "core/runner/call_response.hpp"
#include "core/runner/process.hpp"

namespace kernfuzz {

/// A target did not build or load, so nothing can be tested.
struct TargetError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct TargetEntry {
  std::string name;
  std::string declaration;           ///< JSON.
  std::optional<DeviceInfo> device;  ///< Empty for a target that knows only the CPU.
};

/// A target that cannot run here.
struct Absence {
  std::string name;
  std::string reason;
};

/// The harness's side of one long-lived worker. It starts the process when first needed, and again
/// after a crash or hang. Its functions throw TargetError if that fails, or if the machine
/// cannot run the target.
class Worker {
 public:
  /// `command` starts a process that speaks the worker protocol.
  explicit Worker(std::vector<std::string> command) : command_(std::move(command)) {}

  const std::vector<TargetEntry>& targets();
  /// Known once `targets` has been called.
  const std::vector<Absence>& absent() const { return absent_; }
  /// Makes the calls in order, and small ones in batches, with no wait between them. Only a call
  /// that is alone is sure to have its `seconds`. If `stop` turns true, the later ones are left
  /// out.
  std::vector<Reply> run(const std::string& target, std::span<const CallRequest> requests,
                         const CallOptions& options, const std::function<bool()>& stop = {});
  /// Of the last call; null unless the plugin is instrumented.
  const Trace* trace() const { return arena_.trace(); }
  /// The next call finds the plugin as it was just after loading.
  void restart();

 private:
  void start();
  void read_hello(const std::string& frame);
  /// Adds the replies to the first request, and to as many after it as make a batch. If the machine
  /// starves a call and it `may_repeat`, that call and the rest get no reply.
  void run_batch(const std::string& target, std::span<const CallRequest> requests,
                 const CallOptions& options, bool may_repeat, const std::function<bool()>& goes_on,
                 std::vector<Reply>& replies);
  /// Loads the first request, for which there is room, and the rest of its batch.
  std::vector<CallLayout> load(CallLayout first, std::span<const CallRequest> requests,
                               const CallOptions& options);
  /// Sends requests, and waits for the frame that answers them.
  std::optional<std::string> exchange(std::string_view requests, Seconds timeout, bool is_batch);
  /// `request` is the call after those that the arena counts as finished.
  Reply reply_to(const std::string& target, const CallRequest& request,
                 const std::optional<std::string>& frame, const CallOptions& options);
  /// With what the call left in the arena.
  Reply completed(Reply reply, const CallLayout& layout) const;
  CallResponse hung(Seconds timeout);
  CallResponse lost();
  void shed_leaks();

  std::vector<std::string> command_;
  Arena arena_;
  std::unique_ptr<Process> process_;
  std::vector<TargetEntry> targets_;
  std::vector<Absence> absent_;
  bool resets_ = false;  ///< The process can do that by itself.
  bool aborts_ = false;  ///< On SIGABRT it prints where it is, and may live on.
  bool leaked_ = false;  ///< It was found too large after the last call.
};

}  // namespace kernfuzz
