#include "core/runner/worker.hpp"

#include <fmt/ranges.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "core/base/json_reader.hpp"
#include "core/runner/sanitizer.hpp"

namespace kernfuzz {
namespace {

// A framework on a cold network file system can take minutes to load.
constexpr Seconds kLoadTimeout{300};
constexpr Seconds kCompileTimeout{1800};
constexpr Seconds kAbortTimeout{2};
// For a compiler that the worker cannot see at work.
constexpr double kFirstCallPatience = 5;
// The clock is left to catch the host code of an emulated kernel, and must outlast the gap between
// two heartbeats on a busy machine.
constexpr Seconds kLeastEmulatedTimeout{5};
// That of the widest load. Device code may count on it, unless a case has offsets.
constexpr int64_t kDeviceAlignment = 16;
constexpr double kSanitizerSlowdown = 10;
constexpr int kMostRepeatsAfterStalls = 2;
// Copying more than this to and from the queue costs what a round trip does.
constexpr int64_t kLargestQueued = int64_t{1} << 18;

// The next frame that is not a note. Each note starts the clock again.
std::optional<std::string> receive_past_notes(Process& process, Seconds timeout) {
  std::optional<Clock::time_point> busy_since;
  for (bool is_blocked = false;;) {
    std::optional<std::string> frame =
        process.receive(is_blocked ? std::max(timeout, kCompileTimeout) : timeout);
    if (!frame || !frame->starts_with('!')) return frame;
    is_blocked = *frame == "!blocked" && timeout > Seconds(0);
    if (*frame == "!echo") process.echo_output();

    if (*frame == "!read") {
      std::string line;
      process.send(std::getline(std::cin, line) ? line + "\n" : "");
    }
    if (*frame == "!compiling" || *frame == "!alive") {
      if (!busy_since) busy_since = Clock::now();
      if (Clock::now() - *busy_since > std::max(timeout, kCompileTimeout)) timeout = Seconds(0);
    }
  }
}

Seconds timeout_of(const CallRequest& request, const CallOptions& options) {
  if (options.device == DeviceKind::emulated)
    return std::max(request.timeout, kLeastEmulatedTimeout);
  return options.sanitizer.empty() ? request.timeout : request.timeout * kSanitizerSlowdown;
}

CallLayout layout_of(const CallRequest& request, const CallOptions& options) {
  return lay_out(*request.called, request.outputs, request.setup,
                 options.device == DeviceKind::cpu ? 1 : kDeviceAlignment);
}

/// `output` is what the worker printed during the call.
MachineFault machine_fault_of(const CallResponse& response, const std::string& output,
                              const CallRequest& request, DeviceKind device) {
  const std::optional<CallFault>& fatal = response.reply.fatal;
  if (!fatal && response.reply.refusal.empty()) return MachineFault::none;
  std::string message = fatal ? fatal->detail : response.reply.refusal;
  if (fatal && (message + output).find(kNoMemoryNote) != std::string::npos)
    return MachineFault::host_memory;
  if (fatal && (fatal->check != Check::crash || fatal->site)) return MachineFault::none;
  // What a process printed before a segmentation fault is not its reason for ending.
  if (response.status == ReplyStatus::died && message.find("signal 11") == std::string::npos)
    message += last_words(output);
  const MachineFault fault = machine_fault_in(message);
  if (fault != MachineFault::host_memory && fault != MachineFault::device_memory) return fault;
  if (request.called->expect_error) return MachineFault::none;  // it may ask for any size
  return device == DeviceKind::gpu ? fault : MachineFault::host_memory;
}

/// A case that is over a ulimit is left out. Any other fault of the machine ends the run.
Reply left_out(const std::string& target, MachineFault fault, const std::string& detail) {
  if (std::optional<Reply> reply = over_limit_reply(fault)) return *std::move(reply);
  throw TargetError(
      fmt::format("{} cannot run: {}\nThat is a fault of this machine, and not of the kernel.",
                  target, detail));
}

}  // namespace

void Worker::read_hello(const std::string& frame) {
  const Json json = parse_json(frame);
  const Node hello(json, "hello");
  if (hello.at("protocol").integer() != kProtocolVersion) {
    throw InputError("its worker is of another release of kernfuzz");
  }
  if (const auto error = hello.find("error")) throw InputError(error->text());
  resets_ = hello.find("resets") && hello.at("resets").boolean();
  aborts_ = hello.find("aborts") && hello.at("aborts").boolean();
  targets_.clear();
  absent_.clear();
  const Node targets = hello.at("targets");
  for (size_t i = 0; i < targets.size(); ++i) {
    const Node target = targets.item(i);
    if (const auto reason = target.find("absent")) {
      absent_.push_back({target.at("name").text(), reason->text()});
    } else {
      targets_.push_back({target.at("name").text(), target.at("declaration").text()});
      if (const auto device = target.find("device")) targets_.back().device = read_device(*device);
    }
  }
}

void Worker::start() {
  try {
    auto process = std::make_unique<Process>(command_, arena_.fd());
    const std::optional<std::string> frame = receive_past_notes(*process, kLoadTimeout);
    if (!frame) {
      const std::string ending = process->finish();
      throw InputError(with_output(process->timed_out() ? "it hung" : "its worker " + ending,
                                   process->take_output()));
    }
    read_hello(*frame);
    process_ = std::move(process);
  } catch (const std::runtime_error& error) {
    throw TargetError(fmt::format("cannot load it: {}", error.what()));
  }
}

const std::vector<TargetEntry>& Worker::targets() {
  if (!process_) start();
  return targets_;
}

void Worker::restart() {
  if (process_ && !(resets_ && process_->send(kResetFrame))) process_.reset();
}

// A fork does not free what a helper process holds, if the target started that while it loaded.
void Worker::shed_leaks() {
  const bool was_restarted = std::exchange(leaked_, process_->has_leaked());
  if (!leaked_) return;
  if (was_restarted) process_.reset();
  restart();
}

CallResponse Worker::hung(Seconds timeout) {
  std::optional<std::string> frame;
  if (aborts_ && !process_->starved()) {
    process_->abort();
    frame = receive_past_notes(*process_, kAbortTimeout);
  }
  const bool is_replaced = frame && read_response(*frame).status == ReplyStatus::died;
  if (!is_replaced) process_->finish();
  const std::string detail = fmt::format("it did not return within {:g} s", timeout.count());
  return {{.fatal = CallFault{Check::timeout, "", detail}}, ReplyStatus::died, !is_replaced};
}

CallResponse Worker::lost() {
  return {{.fatal = CallFault{Check::crash, "", "its process " + process_->finish()}},
          ReplyStatus::died};
}

std::optional<std::string> Worker::exchange(std::string_view requests, Seconds timeout,
                                            bool is_batch) {
  arena_.clear_header();
  if (!process_->send(requests)) return std::nullopt;
  std::optional<std::string> frame =
      receive_past_notes(*process_, timeout + (is_batch ? kLongestBatch : Seconds(0)));
  if (!frame && process_->timed_out() && !process_->starved() && arena_.is_first_of_kind())
    frame = receive_past_notes(*process_, timeout * (kFirstCallPatience - 1));
  return frame;
}

Reply Worker::reply_to(const std::string& target, const CallRequest& request,
                       const std::optional<std::string>& frame, const CallOptions& options) {
  const Seconds timeout = timeout_of(request, options);
  const bool is_sanitized = !options.sanitizer.empty();
  CallResponse response;
  if (frame) response = read_response(*frame, options);
  if (is_sanitized) {
    // Each call has a process of its own, since the verdict comes when that ends.
    const std::unique_ptr<Process> process = std::move(process_);
    if (auto found = sanitizer_verdict(*process, options.sanitizer, timeout))
      return {.fatal = std::move(found)};
    if (!frame) response.reply.fatal = {Check::crash, "", "its process exited with status 0"};
  } else if (!frame) {
    const bool is_too_large = request.is_large && process_->is_over_memory();
    response = process_->timed_out() && !is_too_large ? hung(timeout) : lost();
    if (is_too_large)
      response.reply = {.refusal = response.reply.fatal.value_or(CallFault{}).detail};
  }
  const std::string output = process_ ? process_->take_output() : "";
  if (response.ends) process_.reset();
  if (process_) shed_leaks();

  Reply& reply = response.reply;
  if (const MachineFault fault = machine_fault_of(response, output, request, options.device);
      fault != MachineFault::none) {
    arena_.release();
    return left_out(target, fault,
                    with_output(reply.fatal ? reply.fatal->detail : reply.refusal, output));
  }
  if (reply.fatal && response.status == ReplyStatus::unusable)
    throw TargetError(fmt::format("{} cannot run: {}", target, reply.fatal->detail));
  if (reply.fatal && response.status == ReplyStatus::died && !reply.fatal->site)
    reply.fatal->detail = with_output(reply.fatal->detail, output);
  leave_out_substitute(response, request);
  return std::move(reply);
}

// The calls of a batch share a time-out. Each call under a sanitizer has a process of its own.
std::vector<CallLayout> Worker::load(CallLayout first, std::span<const CallRequest> requests,
                                     const CallOptions& options) {
  std::vector<CallLayout> layouts;
  int64_t end_of_queue = kQueueStart;
  const auto joins = [&](const CallLayout& layout, const CallRequest& request) {
    end_of_queue += layout.page_bytes();
    return options.sanitizer.empty() && request.timeout == requests.front().timeout &&
           layout.page_bytes() <= kLargestQueued && end_of_queue <= kQueueEnd &&
           std::cmp_less_equal(layout.end, arena_.size());
  };
  if (joins(layouts.emplace_back(std::move(first)), requests.front())) {
    for (const CallRequest& request : requests.subspan(1)) {
      CallLayout layout = layout_of(request, options);
      if (!joins(layout, request)) break;
      layouts.push_back(std::move(layout));
    }
  }
  end_of_queue = kQueueStart;
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (layouts.size() > 1) end_of_queue = layouts[i].queue_at(end_of_queue);
    arena_.load(layouts[i], *requests[i].called);
  }
  return layouts;
}

Reply Worker::completed(Reply reply, const CallLayout& layout) const {
  if (reply.fatal && reply.fatal->check == Check::crash)
    reply.fatal = arena_.find_guard_access(layout).value_or(*reply.fatal);
  if (!reply.has_results()) return reply;
  for (CallFault& damage : arena_.find_damage(layout)) {
    // On a GPU, one long overrun reaches both the tensor's own pages and the canary after them.
    const auto is_same = [&](const CallFault& fault) {
      return fault.check == damage.check && fault.tensor == damage.tensor;
    };
    if (std::ranges::none_of(reply.faults, is_same)) reply.faults.push_back(std::move(damage));
  }
  for (const Slot& slot : layout.outputs) reply.results.outputs[slot.name] = arena_.read(slot);
  return reply;
}

void Worker::run_batch(const std::string& target, std::span<const CallRequest> requests,
                       const CallOptions& options, bool may_repeat,
                       const std::function<bool()>& goes_on, std::vector<Reply>& replies) {
  CallLayout first = layout_of(requests.front(), options);
  if (const MachineFault fault = arena_.reserve(first.end); fault != MachineFault::none) {
    replies.push_back(
        left_out(target, fault,
                 fmt::format("there is no room to map {} MiB for its tensors", first.end >> 20)));
    return;
  }
  const std::vector<CallLayout> layouts = load(std::move(first), requests, options);
  std::string wire;
  std::vector<size_t> starts;
  for (size_t i = 0; i < layouts.size(); ++i) {
    starts.push_back(wire.size());
    append_request(wire, target, requests[i], layouts[i], arena_.size(), options);
  }
  for (size_t next = 0; next < layouts.size() && goes_on(); ++next) {
    if (!process_) start();
    // As when a GPU has been lost since the last worker.
    if (const auto gone = std::ranges::find(absent_, target, &Absence::name); gone != absent_.end())
      throw TargetError(fmt::format("{} cannot run: {}", target, gone->reason));
    // A sanitizer also reports on what ran while the target was loading.
    if (options.sanitizer.empty()) process_->take_output();
    const std::optional<std::string> frame =
        exchange(std::string_view(wire).substr(starts[next]), timeout_of(requests[next], options),
                 next + 1 < layouts.size());
    const size_t answered = next + std::min(arena_.finished(), layouts.size() - 1 - next);
    for (; next < answered; ++next) replies.push_back(completed({}, layouts[next]));
    const bool repeats = may_repeat && !frame && process_->starved();
    if ((process_->take_stall() || repeats) && options.stalls) ++*options.stalls;
    if (repeats) return process_.reset();
    replies.push_back(completed(reply_to(target, requests[next], frame, options), layouts[next]));
  }
}

std::vector<Reply> Worker::run(const std::string& target, std::span<const CallRequest> requests,
                               const CallOptions& options, const std::function<bool()>& stop) {
  std::vector<Reply> replies;
  replies.reserve(requests.size());
  const auto goes_on = [&] { return replies.empty() || !stop || !stop(); };
  for (int repeats = 0; replies.size() < requests.size() && goes_on();) {
    const size_t done = replies.size();
    try {
      run_batch(target, requests.subspan(done), options, repeats < kMostRepeatsAfterStalls, goes_on,
                replies);
    } catch (const std::bad_alloc&) {
      process_.reset();
      arena_.release();
      replies.push_back(
          left_out(target, MachineFault::host_memory, "there is no memory for its tensors"));
    }
    repeats = replies.size() == done ? repeats + 1 : 0;
  }
  return replies;
}

}  // namespace kernfuzz
