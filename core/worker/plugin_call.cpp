#include "core/worker/plugin_call.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include <nlohmann/json.hpp>

#include "core/cases/tensor.hpp"
#include "core/runner/channel.hpp"
#include "core/runner/process.hpp"
#include "core/worker/coverage.hpp"

namespace kernfuzz {
namespace {

constexpr std::array<std::pair<std::string_view, DLDataType>, kDTypeNames.size()> kTypes{
    {{"fp32", {kDLFloat, 32, 1}},
     {"fp16", {kDLFloat, 16, 1}},
     {"bf16", {kDLBfloat, 16, 1}},
     {"bool", {KERNFUZZ_DL_BOOL, 8, 1}},
     {"int32", {kDLInt, 32, 1}},
     {"fp4_e2m1", {KERNFUZZ_DL_FP4_E2M1, 4, 1}},
     {"int8", {kDLInt, 8, 1}},
     {"fp8_e4m3", {KERNFUZZ_DL_FP8_E4M3, 8, 1}},
     {"fp8_e5m2", {KERNFUZZ_DL_FP8_E5M2, 8, 1}},
     {"fp8_e8m0", {KERNFUZZ_DL_FP8_E8M0, 8, 1}}}};

struct View {
  WireSlot slot;  ///< The kernel's own copy.
  DLTensor tensor;
};

using Views = std::vector<View>;

DLDataType type_of(const WireSlot& slot) {
  const std::string_view name(slot.dtype.data(), strnlen(slot.dtype.data(), slot.dtype.size()));
  return std::ranges::find(kTypes, name, &std::pair<std::string_view, DLDataType>::first)->second;
}

SharedTensor shared_tensor(const Request& request, const WireSlot& slot, char* arena) {
  const int bits = type_of(slot).bits;
  SharedTensor shared{.name = slot.name.data(),
                      .shape = Shape(slot.shape.begin(), slot.shape.begin() + slot.rank),
                      .strides = Shape(slot.strides.begin(), slot.strides.begin() + slot.rank),
                      .element_bytes = (bits + 7) / 8,
                      .pages = {arena + slot.first_page, arena + slot.end_of_pages},
                      .sparse = slot.sparse != 0,
                      .is_output = slot.is_output != 0,
                      .is_overwritten = std::ranges::count(request.slots(), slot.first_page,
                                                           &WireSlot::first_page) > 1};
  shared.elements = std::span(arena + slot.position,
                              (memory_extent(shared.shape, shared.strides) * bits + 7) / 8);
  return shared;
}

/// Each of the request's "views" takes the place of an input. See `InputView`.
void apply_input_views(const Json& described, Views& views) {
  const auto input = [&](std::string_view name) {
    return std::ranges::find_if(views, [&](const View& view) {
      return view.slot.is_output == 0 && name == view.slot.name.data();
    });
  };
  for (const auto& [name, how] : described.items()) {
    View& view = *input(name);
    const View& of = *input(how.at("of").get<std::string>());
    view.tensor.data = of.tensor.data;
    view.slot.strides = of.slot.strides;
    how.at("first_stride").get_to(view.slot.strides[0]);
    std::ranges::copy(how.at("shape").get<Shape>(), view.slot.shape.begin());
  }
}

Views views_of(const Request& request, char* arena, CallDevice& device) {
  Views views;
  views.reserve(request.slots().size());
  for (size_t i = 0; i < request.slots().size(); ++i) {
    View& view = views.emplace_back(View{request.slots()[i], {.device = {kDLCPU, 0}}});
    WireSlot& slot = view.slot;
    const size_t owner = request.owner_of(i);
    view.tensor = {
        owner == i ? device.place(shared_tensor(request, slot, arena)) : views[owner].tensor.data,
        device.id(),
        static_cast<int>(slot.rank),
        type_of(slot),
        slot.shape.data(),
        slot.strides.data(),
        0};
  }
  if (request.json().contains("views")) apply_input_views(request.json().at("views"), views);
  return views;
}

const DLTensor* find(const Views& views, std::string_view name, bool is_output) {
  const auto found = std::ranges::find_if(views, [&](const View& view) {
    return (view.slot.is_output != 0) == is_output && name == view.slot.name.data();
  });
  return found == views.end() ? nullptr : &found->tensor;
}

/// What stands behind a `kernfuzz_call`.
struct Host {
  Views views;
  const Json* params;
  CallDevice* device;
  Json extras = Json::array();
  std::string extra_bytes;
  std::string message;
  std::string misuse;
  Json snippet = Json::array();
};

Host& host_of(const kernfuzz_call* call) { return *static_cast<Host*>(call->host); }

double number(const kernfuzz_call* call, const char* name) {
  const Json& params = *host_of(call).params;
  const auto found = params.find(name);
  if (found == params.end() || found->is_string()) return NAN;
  return found->is_boolean() ? static_cast<double>(found->get<bool>()) : found->get<double>();
}

const char* text(const kernfuzz_call* call, const char* name) {
  const Json& params = *host_of(call).params;
  const auto found = params.find(name);
  return found != params.end() && found->is_string() ? found->get_ref<const std::string&>().c_str()
                                                     : nullptr;
}

void* scratch(const kernfuzz_call* call, size_t bytes) {
  return bytes > SIZE_MAX / 2 ? nullptr : host_of(call).device->scratch(bytes);
}

void report(const kernfuzz_call* call, const char* name, const DLTensor* tensor) {
  Host& host = host_of(call);
  const auto floats = std::span(kTypes).first(kFloatTypes.size());
  const auto type = std::ranges::find_if(floats, [&](const auto& entry) {
    return entry.second.code == tensor->dtype.code && entry.second.bits == tensor->dtype.bits;
  });
  if (type == floats.end()) {
    host.misuse = fmt::format("the extra result \"{}\" is not FP32, FP16 or BF16", name);
    return;
  }
  const Shape shape(tensor->shape, tensor->shape + tensor->ndim);
  const Shape strides = tensor->strides != nullptr
                            ? Shape(tensor->strides, tensor->strides + tensor->ndim)
                            : contiguous_strides(shape);
  const int64_t size = tensor->dtype.bits / 8;
  host.device->read(*tensor, memory_extent(shape, strides) * size, [&](const char* first) {
    if (strides == contiguous_strides(shape)) {
      host.extra_bytes.append(first, element_count(shape) * size);
    } else {
      for_each_position(shape, strides, [&](int64_t, int64_t position) {
        host.extra_bytes.append(first + position * size, size);
      });
    }
    host.extras.push_back({{"name", name}, {"dtype", type->first}, {"shape", shape}});
  });
}

/// Runs the kernel, unless the request asks for its export snippet.
int call_target(const kernfuzz_target& target, const kernfuzz_call& call, const Json& request) {
  const auto language = request.find("snippet");
  if (language == request.end()) return target.run(&call, target.state);
  // A plugin that was built with an earlier header has a shorter struct.
  if (target.size <= offsetof(kernfuzz_target, write_snippet) || target.write_snippet == nullptr)
    return KERNFUZZ_REFUSED;
  const auto add = [](const kernfuzz_call* c, const char* part, const char* text) {
    host_of(c).snippet.push_back({{"part", part}, {"text", text}});
  };
  return target.write_snippet(&call, language->get_ref<const std::string&>().c_str(), add,
                              target.state);
}

Json plain_reply(const char* status, const std::string& message) {
  return {{"status", status}, {"message", message}, {"extras", Json::array()}};
}

/// That of the call under way.
CallDevice* busy_device = nullptr;

// Launchers often answer a CUDA error with exit or abort, which would hide the fault behind it.
void reply_before_exit() {
  CallDevice* device = std::exchange(busy_device, nullptr);
  Json reply = plain_reply("died", "it ended its process");
  reply["ends"] = true;
  if (device == nullptr || !device->explain_exit(reply)) return;
  send_frame(kSocketFd, json_text(reply) + "\n");
  // A GPU's worker has no parent to tell, and compute-sanitizer would pass the status on.
  _exit(reply.contains("emulator") ? kReplied : 0);
}

void prepare_for_device_code(char* arena) {
  static bool done = false;
  if (std::exchange(done, true)) return;
  // Kernels are parsed or compiled at their first launch.
  reinterpret_cast<ArenaHeader*>(arena)->first_of_kind = 1;
  static_cast<void>(std::atexit(reply_before_exit));
  struct sigaction action{};
  action.sa_handler = [](int) { reply_before_exit(); };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGABRT, &action, nullptr);
}

}  // namespace

std::string failure_frame(const std::string& message) {
  return json_text(plain_reply("failed", message)) + "\n";
}

PluginReply call_plugin(const PlacedTarget& placed, const Request& request, char* arena,
                        bool risky) {
  CallDevice& device = *placed.device;
  if (device.id().device_type != kDLCPU) prepare_for_device_code(arena);
  device.begin(request.json());
  Host host{views_of(request, arena, device), &request.json().at("params"), &device};
  const kernfuzz_call call{
      .size = sizeof(kernfuzz_call),
      .device = device.id(),
      .stream = nullptr,
      .input = [](const kernfuzz_call* c,
                  const char* name) { return find(host_of(c).views, name, false); },
      .output = [](const kernfuzz_call* c,
                   const char* name) { return find(host_of(c).views, name, true); },
      .number = number,
      .text = text,
      .scratch = scratch,
      .report = report,
      .explain = [](const kernfuzz_call* c, const char* message) { host_of(c).message = message; },
      .host = &host};
  int code = KERNFUZZ_FAILED;
  busy_device = &device;
  if (device.start()) code = call_target(*placed.target, call, request.json());
  busy_device = nullptr;
  Json reply = Json::object();
  device.end(reply);
  if (!host.snippet.empty()) reply["snippet"] = host.snippet;
  publish_trace(arena);
  if (code != KERNFUZZ_OK && host.message.empty())
    host.message = fmt::format("it returned {}", code);
  if (!host.misuse.empty()) std::tie(code, host.message) = std::pair(KERNFUZZ_FAILED, host.misuse);
  if (code == KERNFUZZ_OK && !risky && host.extras.empty() && reply.size() == 1 &&
      reply.contains("seconds"))
    return {fmt::format("={:.9f}", reply.at("seconds").get<double>()), false};
  if (!reply.contains("status")) {
    reply["status"] =
        code == KERNFUZZ_OK ? "ok" : (code == KERNFUZZ_REFUSED ? "refused" : "failed");
    reply["message"] = host.message;
  }
  reply["extras"] = host.extras;
  // A call that was refused has seldom done harm.
  if (risky && code != KERNFUZZ_REFUSED) reply["ends"] = true;
  return {json_text(reply) + "\n" + host.extra_bytes, code == KERNFUZZ_REFUSED};
}

}  // namespace kernfuzz
