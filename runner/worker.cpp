#include "runner/worker.hpp"

#include <fmt/ranges.h>

#include <charconv>
#include <iostream>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "cases/json_reader.hpp"
#include "cases/kernel_inputs.hpp"
#include "cases/schema.hpp"

namespace kernfuzz {
namespace {

// A framework on a cold network file system can take minutes to load.
constexpr Seconds kLoadTimeout{300};
constexpr Seconds kCompileTimeout{1800};
constexpr Seconds kAbortTimeout{2};
// For a compiler that the worker cannot see at work.
constexpr double kFirstCallPatience = 5;
// An emulated kernel's time is counted in one warp's instructions. The clock is left to catch host
// code, and must outlast the gap between two heartbeats on a busy machine.
constexpr double kWarpInstructionsPerSecond = 1e7;
constexpr Seconds kLeastEmulatedTimeout{5};
// That of the widest load. Device code may count on it, unless a case has offsets.
constexpr int64_t kDeviceAlignment = 16;
constexpr double kSanitizerSlowdown = 10;

void append_slots(std::string& request, const std::vector<Slot>& slots, bool are_outputs) {
  static_assert(std::tuple_size_v<decltype(WireSlot::shape)> == kMaxRank);
  for (const Slot& slot : slots) {
    WireSlot wire{.is_output = are_outputs ? 1 : 0,
                  .sparse = slot.sparse ? 1 : 0,
                  .position = slot.elements.first,
                  .first_page = slot.pages.first,
                  .end_of_pages = slot.pages.last,
                  .rank = std::ssize(slot.shape)};
    slot.name.copy(wire.name.data(), wire.name.size() - 1);
    slot.dtype.copy(wire.dtype.data(), wire.dtype.size() - 1);
    std::ranges::copy(slot.shape, wire.shape.begin());
    std::ranges::copy(slot.strides, wire.strides.begin());
    request.append(reinterpret_cast<const char*>(&wire), sizeof wire);
  }
}

std::string emulation_text(const CallOptions& options, Seconds timeout) {
  if (options.device != DeviceKind::emulated) return "";
  return fmt::format(
      R"(,"emulation":{{"fuse":{},"warp_budget":{:.0f},"hopper_sums":{}}})", options.fuse,
      std::clamp(timeout.count() * kWarpInstructionsPerSecond, 1.0, 1e18), options.hopper_sums);
}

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

enum class ReplyStatus : uint8_t { ok, refused, failed, scratch_overrun, died, unusable };

struct Answer {
  Reply reply;
  ReplyStatus status = ReplyStatus::failed;
  bool ends = true;
};

// The reply is a line of JSON, and then the bytes of the extra tensors that it lists. One that has
// nothing to say but its time is "=SECONDS".
Answer parse_reply(std::string_view frame, const CallOptions& options) {
  if (double seconds = 0;
      frame.starts_with('=') &&
      std::from_chars(frame.data() + 1, frame.data() + frame.size(), seconds).ec == std::errc())
    return {{.seconds = seconds}, ReplyStatus::ok, false};
  const size_t line_end = std::min(frame.find('\n'), frame.size());
  const Json json = Json::parse(frame.substr(0, line_end));
  const Node root(json, "reply");
  constexpr std::array<std::string_view, 6> kStatuses{
      "ok", "refused", "failed", "scratch_overrun", "died", "unusable"};
  auto status = root.at("status").as<ReplyStatus>(kStatuses);
  const std::string message = root.at("message").text();
  Reply reply{status == ReplyStatus::refused ? message : ""};
  if (status == ReplyStatus::scratch_overrun) {
    reply.mishap = {"out_of_bounds", "scratch", message};
  } else if (status != ReplyStatus::ok && status != ReplyStatus::refused) {
    reply.mishap = {"crash", "", message};
  }
  if (const auto seconds = root.find("seconds")) reply.seconds = seconds->number();
  if (const auto compiled = root.find("specialisations"); compiled && options.compiled)
    options.compiled->add(*compiled);
  if (const auto gpu = root.find("gpu")) read_device_report(*gpu, reply);
  if (const auto emulator = root.find("emulator")) {
    read_device_report(*emulator, reply);
    if (options.log) options.log->add(*emulator);
    if (const auto lacks = emulator->find("lacks")) {
      status = ReplyStatus::unusable;
      reply.mishap = {
          "crash", "",
          lacks->text() + "\nThat is a limit of the emulator, and no fault of the kernel."};
    }
  }
  size_t position = line_end + 1;
  const Node extras = root.at("extras");
  for (size_t i = 0; i < extras.size(); ++i) {
    const Node extra = extras.item(i);
    const auto dtype =
        extra.at("dtype").as<DType>(std::span(kDTypeNames).first(kFloatTypes.size()));
    const Shape shape = extra.at("shape").integers();
    const auto bytes = static_cast<size_t>(element_count(shape) * bytes_of(dtype));
    if (position > frame.size() || bytes > frame.size() - position)
      reject(extra.place(), "is cut short");
    reply.results.extras[extra.at("name").text()] =
        decode_tensor(frame.data() + position, dtype, shape);
    position += bytes;
  }
  return {std::move(reply), status, root.find("ends").has_value()};
}

Answer answer_in(std::string_view frame, const CallOptions& options = {}) {
  try {
    return parse_reply(frame, options);
  } catch (const std::exception& error) {
    const std::string detail = fmt::format("it corrupted its worker's reply: {}", error.what());
    return {{.mishap = Mishap{"crash", "", detail}}};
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
  if (process_ && !(resets_ && process_->send(R"({"reset":true})"))) process_.reset();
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
  return {"timeout", "",
          with_output(fmt::format("it did not return within {:g} s", timeout.count()), output)};
}

Mishap Worker::lost() {
  const std::unique_ptr<Process> process = std::move(process_);
  const std::string ending = process->finish();
  return arena_.find_stray_access().value_or(
      Mishap{"crash", "", with_output("its process " + ending, process->take_output())});
}

// Its verdict is its exit status, so each call has a process of its own.
std::optional<Mishap> Worker::hear_sanitizer(const std::string& tool) {
  const std::unique_ptr<Process> process = std::move(process_);
  if (process->dismiss(kLoadTimeout) != kSanitizerStatus) return std::nullopt;
  const char* check =
      tool == "memcheck" ? "out_of_bounds" : (tool == "initcheck" ? "buffer_independence" : "race");
  return Mishap{check, "",
                fmt::format("compute-sanitizer's {} says:\n{}", tool, process->take_output())};
}

Reply Worker::run(const std::string& target, const Case& called,
                  const std::vector<OutputSpec>& outputs, MemorySetup setup, Seconds timeout) {
  const auto entry = std::ranges::find(targets(), target, &TargetEntry::name);
  const DeviceInfo device =
      entry != targets_.end() ? entry->device.value_or(DeviceInfo{}) : DeviceInfo{};
  return run(target, called, outputs, setup, timeout, {device.kind});
}

Reply Worker::run(const std::string& target, const Case& called,
                  const std::vector<OutputSpec>& outputs, MemorySetup setup, Seconds timeout,
                  const CallOptions& options) {
  if (!process_) start();
  // As when a GPU has been lost since the last worker.
  if (const auto gone = std::ranges::find(absent_, target, &Absence::name); gone != absent_.end())
    throw TargetError(fmt::format("{} cannot run: {}", target, gone->reason));
  arena_.load(called, outputs, setup, options.device == DeviceKind::cpu ? 1 : kDeviceAlignment);
  std::string request = fmt::format(
      R"({{"target":{},"params":{},"arena_bytes":{},"poison":{},"isolate":{},"guard_after":{}{}}})"
      "\n",
      json_string(target), kernel_params_text(called), arena_.size(),
      setup.finite_poison ? kFinitePoison : kGapPoison, called.expect_error, setup.guard_after,
      emulation_text(options, timeout));
  request.reserve(request.size() + (arena_.inputs().size() + outputs.size()) * sizeof(WireSlot));
  append_slots(request, arena_.inputs(), false);
  append_slots(request, arena_.outputs(), true);
  if (options.device == DeviceKind::emulated) timeout = std::max(timeout, kLeastEmulatedTimeout);
  if (!options.sanitizer.empty()) timeout *= kSanitizerSlowdown;
  process_->take_output();
  std::optional<std::string> frame =
      process_->send(request) ? receive_answer(*process_, timeout) : std::nullopt;
  if (!frame && process_->timed_out() && arena_.is_first_of_kind())
    frame = receive_answer(*process_, timeout * (kFirstCallPatience - 1));
  if (!frame && options.is_large && process_->is_over_memory()) return {.refusal = lost().detail};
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
  if (reply.mishap && reply.mishap->check == "crash")
    reply.mishap = arena_.find_stray_access().value_or(*reply.mishap);
  if (reply.has_results()) reply.mishap = arena_.find_damage();
  for (size_t i = 0; reply.has_results() && i < outputs.size(); ++i) {
    reply.results.outputs[outputs[i].name] = arena_.read(arena_.outputs()[i], outputs[i].dtype);
  }
  return reply;
}

}  // namespace kernfuzz
