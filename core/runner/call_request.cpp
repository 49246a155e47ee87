#include "core/runner/call_request.hpp"

#include <fmt/compile.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/cases/input_views.hpp"
#include "core/cases/kernel_inputs.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

// An emulated kernel's time is counted in one warp's instructions.
constexpr double kWarpInstructionsPerSecond = 1e7;

void append_slots(std::string& frame, const std::vector<Slot>& slots, bool are_outputs) {
  static_assert(std::tuple_size_v<decltype(WireSlot::shape)> == kMaxRank);
  static_assert(std::ranges::max(kDTypeNames, {}, &std::string_view::size).size() <=
                sizeof(WireSlot::dtype));
  for (const Slot& slot : slots) {
    WireSlot wire{.is_output = are_outputs ? 1 : 0,
                  .sparse = slot.sparse ? 1 : 0,
                  .position = slot.elements.first,
                  .first_page = slot.pages.first,
                  .end_of_pages = slot.pages.last,
                  .rank = std::ssize(slot.shape)};
    slot.name.copy(wire.name.data(), wire.name.size() - 1);
    name_of(slot.dtype).copy(wire.dtype.data(), wire.dtype.size());
    std::ranges::copy(slot.shape, wire.shape.begin());
    std::ranges::copy(slot.strides, wire.strides.begin());
    frame.append(reinterpret_cast<const char*>(&wire), sizeof wire);
  }
}

std::string options_text(const CallOptions& options, Seconds timeout) {
  if (options.snippet != nullptr) return R"(,"snippet":)" + json_string(options.snippet->language);
  if (!options.sanitizer.empty()) return R"(,"sanitizer":)" + json_string(options.sanitizer);
  if (options.device != DeviceKind::emulated) return "";
  return fmt::format(
      R"(,"emulation":{{"fuse":{},"warp_budget":{:.0f}}}{})", options.fuse, warp_budget_of(timeout),
      options.log && options.log->wants_idle_modules() ? R"(,"idle_modules":true)" : "");
}

std::string views_text(const Case& called) {
  const std::vector<InputView> views = input_views(called);
  return views.empty() ? "" : R"(,"views":)" + json_text(views_json(views));
}

}  // namespace

double warp_budget_of(Seconds timeout) {
  return std::clamp(timeout.count() * kWarpInstructionsPerSecond, 1.0, 1e18);
}

void append_request(std::string& frame, const std::string& target, const CallRequest& request,
                    const CallLayout& layout, size_t arena_bytes, const CallOptions& options) {
  const std::string json = fmt::format(
      FMT_COMPILE(
          R"({{"target":{},"params":{},"arena_bytes":{},"poison":{},"isolate":{},"guard_after":{}{}}})"),
      json_string(target), kernel_params_text(*request.called), arena_bytes,
      request.setup.finite_poison ? kFinitePoison : kGapPoison, request.called->expect_error,
      request.setup.guard_after,
      options_text(options, request.timeout) + views_text(*request.called));
  const WireCall call{std::ssize(json), std::ssize(layout.inputs) + std::ssize(layout.outputs),
                      layout.queued_at};
  frame.append(reinterpret_cast<const char*>(&call), sizeof call);
  frame += json;
  append_slots(frame, layout.inputs, false);
  append_slots(frame, layout.outputs, true);
}

}  // namespace kernfuzz
