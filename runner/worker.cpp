#include "runner/worker.hpp"

#include <fmt/ranges.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "cases/json_reader.hpp"
#include "runner/answer.hpp"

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
// Copying more than this to and from the queue costs what a round trip does.
constexpr int64_t kLargestQueued = int64_t{1} << 18;

std::string with_output(std::string message, const std::string& output) {
  return output.empty() ? std::move(message)
                        : fmt::format("{}, after printing:\n{}", message, output);
}

// The next frame that is not a note. Each note starts the clock again.
std::optional<std::string> receive_answer(Process& process, Seconds timeout) {
  std::optional<Clock::time_point> busy_since;
  for (;;) {
    std::optional<std::string> frame = process.receive(timeout);
    if (!frame || !frame->starts_with('!')) return frame;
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
    const std::optional<std::string> frame = receive_answer(*process, kLoadTimeout);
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

Mishap Worker::hung(Seconds timeout) {
  std::optional<std::string> frame;
  if (aborts_) {
    process_->abort();
    frame = receive_answer(*process_, kAbortTimeout);
  }
  const bool lives_on = frame && answer_in(*frame).status == ReplyStatus::died;
  if (!lives_on) process_->finish();
  const std::string output = process_->take_output();
  if (!lives_on) process_.reset();
  return {Check::timeout, "",
          with_output(fmt::format("it did not return within {:g} s", timeout.count()), output)};
}

Mishap Worker::lost() {
  const std::unique_ptr<Process> process = std::move(process_);
  const std::string ending = process->finish();
  return {Check::crash, "", with_output("its process " + ending, process->take_output())};
}

// Its verdict is its exit status, so each call has a process of its own.
std::optional<Mishap> Worker::hear_sanitizer(const std::string& tool) {
  const std::unique_ptr<Process> process = std::move(process_);
  if (process->dismiss(kLoadTimeout) != kSanitizerStatus) return std::nullopt;
  const Check check = tool == "memcheck"
                          ? Check::out_of_bounds
                          : (tool == "initcheck" ? Check::buffer_independence : Check::race);
  return Mishap{check, "",
                fmt::format("compute-sanitizer's {} says:\n{}", tool, process->take_output())};
}

Reply Worker::exchange(const std::string& target, std::string_view requests, const Order& first,
                       bool is_batch, const CallOptions& options) {
  if (!process_) start();
  // As when a GPU has been lost since the last worker.
  if (const auto gone = std::ranges::find(absent_, target, &Absence::name); gone != absent_.end())
    throw TargetError(fmt::format("{} cannot run: {}", target, gone->reason));
  Seconds timeout = first.timeout;
  if (options.device == DeviceKind::emulated) timeout = std::max(timeout, kLeastEmulatedTimeout);
  if (!options.sanitizer.empty()) timeout *= kSanitizerSlowdown;
  process_->take_output();
  arena_.clear_header();
  std::optional<std::string> frame;
  if (process_->send(requests))
    frame = receive_answer(*process_, timeout + (is_batch ? kLongestBatch : Seconds(0)));
  if (!frame && process_->timed_out() && arena_.is_first_of_kind())
    frame = receive_answer(*process_, timeout * (kFirstCallPatience - 1));
  if (!frame && first.is_large && process_->is_over_memory()) return {.refusal = lost().detail};
  if (!frame) return {.mishap = process_->timed_out() ? hung(timeout) : lost()};
  Answer answer = answer_in(*frame, options);
  Reply reply = std::move(answer.reply);
  if (reply.mishap && answer.status == ReplyStatus::unusable)
    throw TargetError(fmt::format("{} cannot run: {}", target, reply.mishap->detail));
  if (reply.mishap && answer.status == ReplyStatus::died)
    reply.mishap->detail = with_output(reply.mishap->detail, process_->take_output());
  if (!options.sanitizer.empty()) {
    if (std::optional<Mishap> mishap = hear_sanitizer(options.sanitizer)) return {.mishap = mishap};
  } else if (answer.ends) {
    process_.reset();
  } else {
    shed_leaks();
  }
  return reply;
}

// The calls of a batch share a time-out. Each call under a sanitizer has a process of its own.
std::vector<CallLayout> Worker::load(std::span<const Order> orders, const CallOptions& options) {
  const int64_t alignment = options.device == DeviceKind::cpu ? 1 : kDeviceAlignment;
  std::vector<CallLayout> layouts;
  int64_t end_of_queue = kQueueStart;
  for (const Order& order : orders) {
    CallLayout layout = lay_out(*order.called, order.outputs, order.setup, alignment);
    const bool joins = options.sanitizer.empty() && order.timeout == orders.front().timeout &&
                       layout.page_bytes() <= std::min(kLargestQueued, kQueueEnd - end_of_queue);
    if (!joins && !layouts.empty()) break;
    end_of_queue += layouts.emplace_back(std::move(layout)).page_bytes();
    if (!joins) break;
  }
  end_of_queue = kQueueStart;
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (layouts.size() > 1) end_of_queue = layouts[i].queue_at(end_of_queue);
    arena_.load(layouts[i], *orders[i].called);
  }
  return layouts;
}

Reply Worker::completed(Reply reply, const Order& order, const CallLayout& layout) const {
  if (reply.mishap && reply.mishap->check == Check::crash)
    reply.mishap = arena_.find_stray_access(layout).value_or(*reply.mishap);
  if (!reply.has_results()) return reply;
  for (Mishap& damage : arena_.find_damage(layout)) {
    // On a GPU, one long overrun reaches both the tensor's own pages and the canary after them.
    const auto is_same = [&](const Mishap& fault) {
      return fault.check == damage.check && fault.tensor == damage.tensor;
    };
    if (std::ranges::none_of(reply.faults, is_same)) reply.faults.push_back(std::move(damage));
  }
  for (size_t i = 0; i < order.outputs.size(); ++i) {
    const OutputSpec& spec = order.outputs[i];
    reply.results.outputs[spec.name] = arena_.read(layout.outputs[i], spec.dtype);
  }
  return reply;
}

std::vector<Reply> Worker::run(const std::string& target, std::span<const Order> orders,
                               const CallOptions& options, const std::function<bool()>& stop) {
  std::vector<Reply> replies;
  replies.reserve(orders.size());
  const auto goes_on = [&] { return replies.empty() || !stop || !stop(); };
  while (replies.size() < orders.size() && goes_on()) {
    const std::span<const Order> batch = orders.subspan(replies.size());
    const std::vector<CallLayout> layouts = load(batch, options);
    std::string requests;
    std::vector<size_t> starts;
    for (size_t i = 0; i < layouts.size(); ++i) {
      starts.push_back(requests.size());
      append_request(requests, target, batch[i], layouts[i], arena_.size(), options);
    }
    for (size_t next = 0; next < layouts.size() && goes_on(); ++next) {
      Reply reply = exchange(target, std::string_view(requests).substr(starts[next]), batch[next],
                             next + 1 < layouts.size(), options);
      const size_t answered = next + std::min(arena_.finished(), layouts.size() - 1 - next);
      for (; next < answered; ++next) replies.push_back(completed({}, batch[next], layouts[next]));
      replies.push_back(completed(std::move(reply), batch[next], layouts[next]));
    }
  }
  return replies;
}

}  // namespace kernfuzz
