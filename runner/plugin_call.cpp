#include "runner/plugin_call.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "cases/tensor.hpp"
#include "runner/channel.hpp"
#include "runner/coverage.hpp"
#include "runner/process.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kScratchAlignment = 256;

constexpr std::array<std::pair<std::string_view, DLDataType>, 5> kTypes{
    {{"fp32", {kDLFloat, 32, 1}},
     {"fp16", {kDLFloat, 16, 1}},
     {"bf16", {kDLBfloat, 16, 1}},
     {"bool", {KERNFUZZ_DL_BOOL, 8, 1}},
     {"int32", {kDLInt, 32, 1}}}};

struct View {
  Shape shape;
  Shape strides;
  DLTensor tensor;
};

using Views = std::map<std::string, View, std::less<>>;

Views views_of(const Json& slots, char* arena) {
  Views views;
  for (const Json& slot : slots) {
    View& view = views[slot.at("name").get<std::string>()];
    slot.at("shape").get_to(view.shape);
    slot.at("strides").get_to(view.strides);
    const auto* type = std::ranges::find(kTypes, slot.at("dtype").get<std::string>(),
                                         &std::pair<std::string_view, DLDataType>::first);
    view.tensor = {arena + slot.at("position").get<int64_t>(),
                   {kDLCPU, 0},
                   static_cast<int>(view.shape.size()),
                   type->second,
                   view.shape.data(),
                   view.strides.data(),
                   0};
  }
  return views;
}

const DLTensor* find(const Views& views, const char* name) {
  const auto found = views.find(name);
  return found == views.end() ? nullptr : &found->second.tensor;
}

struct Free {
  void operator()(void* block) const { std::free(block); }
};

/// A block, and then some more poison that shows an overrun.
struct Scratch {
  std::unique_ptr<void, Free> block;
  std::span<const uint16_t> canary;
};

/// What stands behind a `kernfuzz_call`.
struct Host {
  Views inputs;
  Views outputs;
  const Json* params;
  uint16_t poison;
  std::vector<Scratch> scratch;
  Json extras = Json::array();
  std::string extra_bytes;
  std::string message;
  std::string misuse;
  Seconds own_time{0};  ///< Spent in callbacks, which is not the kernel's time.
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
  Host& host = host_of(call);
  const auto start = Clock::now();
  if (bytes > SIZE_MAX / 2) return nullptr;
  const size_t size = (bytes / kScratchAlignment + 2) * kScratchAlignment;
  void* block = std::aligned_alloc(kScratchAlignment, size);
  if (block == nullptr) return nullptr;
  const std::span words(static_cast<uint16_t*>(block), size / 2);
  std::ranges::fill(words, host.poison);
  host.scratch.push_back({std::unique_ptr<void, Free>(block), words.subspan((bytes + 1) / 2)});
  host.own_time += Clock::now() - start;
  return block;
}

bool scratch_overran(const Host& host) {
  return std::ranges::any_of(host.scratch, [&](const Scratch& scratch) {
    return std::ranges::any_of(scratch.canary, [&](uint16_t word) { return word != host.poison; });
  });
}

void report(const kernfuzz_call* call, const char* name, const DLTensor* tensor) {
  Host& host = host_of(call);
  const auto start = Clock::now();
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
  const char* first = static_cast<const char*>(tensor->data) + tensor->byte_offset;
  for_each_position(shape, strides, [&](int64_t, int64_t position) {
    host.extra_bytes.append(first + position * size, size);
  });
  host.extras.push_back({{"name", name}, {"dtype", type->first}, {"shape", shape}});
  host.own_time += Clock::now() - start;
}

std::string reply_frame(const char* status, const std::string& message, bool last,
                        const Json& extras = Json::array(), std::optional<Seconds> time = {}) {
  Json reply{{"status", status}, {"message", message}, {"extras", extras}};
  if (time) reply["seconds"] = time->count();
  if (last) reply["ends"] = true;
  return json_text(reply) + "\n";
}

}  // namespace

std::string failure_frame(const std::string& message) {
  return reply_frame("failed", message, false);
}

std::string call_plugin(const kernfuzz_target& target, const Json& request, char* arena,
                        bool last) {
  Host host{views_of(request.at("inputs"), arena), views_of(request.at("outputs"), arena),
            &request.at("params"), request.at("poison").get<uint16_t>()};
  const kernfuzz_call call{
      .size = sizeof(kernfuzz_call),
      .device = {kDLCPU, 0},
      .stream = nullptr,
      .input = [](const kernfuzz_call* c,
                  const char* name) { return find(host_of(c).inputs, name); },
      .output = [](const kernfuzz_call* c,
                   const char* name) { return find(host_of(c).outputs, name); },
      .number = number,
      .text = text,
      .scratch = scratch,
      .report = report,
      .explain = [](const kernfuzz_call* c, const char* message) { host_of(c).message = message; },
      .host = &host};
  const auto start = Clock::now();
  const int code = target.run(&call, target.state);
  const Seconds time = Clock::now() - start - host.own_time;
  publish_trace(arena);
  const char* status =
      code == KERNFUZZ_OK ? "ok" : (code == KERNFUZZ_REFUSED ? "refused" : "failed");
  if (code != KERNFUZZ_OK && host.message.empty())
    host.message = fmt::format("it returned {}", code);
  if (!host.misuse.empty()) return reply_frame("failed", host.misuse, last);
  if (scratch_overran(host)) {
    // The heap may be damaged, so nothing is freed, and this process serves no more.
    for (Scratch& scratch : host.scratch) std::ignore = scratch.block.release();
    return reply_frame("scratch_overrun", "it wrote past the end of its scratch memory", true);
  }
  return reply_frame(status, host.message, last, host.extras, time) + host.extra_bytes;
}

}  // namespace kernfuzz
