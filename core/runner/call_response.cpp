#include "core/runner/call_response.hpp"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "core/base/json_reader.hpp"
#include "core/runner/arena.hpp"

namespace kernfuzz {
namespace {

std::string substitute_in(const Node& root, const Reply& reply) {
  const std::optional<Node> emulator = root.find("emulator");
  if (!emulator) return "";
  if (const auto stated = root.find("substitute")) return stated->text();
  const std::optional<Node> host_only = emulator->find("host_only");
  // An adapter may well prepare its operands on the host, and then refuse the call.
  return host_only && reply.refusal.empty() ? host_only->text() : "";
}

void read_snippet(const Node& parts, SnippetRequest& snippet) {
  for (size_t i = 0; i < parts.size(); ++i)
    snippet.parts.emplace_back(parts.item(i).at("part").text(), parts.item(i).at("text").text());
}

// The reply is a line of JSON, and then the bytes of the extra tensors that it lists. One that has
// nothing to say but its time is "=SECONDS".
CallResponse parse_reply(std::string_view frame, const CallOptions& options) {
  if (double seconds = 0;
      frame.starts_with('=') &&
      std::from_chars(frame.data() + 1, frame.data() + frame.size(), seconds).ec == std::errc())
    return {{.seconds = seconds}, ReplyStatus::ok, false};
  const size_t line_end = std::min(frame.find('\n'), frame.size());
  const Json json = Json::parse(frame.substr(0, line_end));
  const Node root(json, "reply");
  constexpr std::array<std::string_view, 5> kStatuses{"ok", "refused", "failed", "died",
                                                      "unusable"};
  auto status = root.at("status").as<ReplyStatus>(kStatuses);
  const std::string message = root.at("message").text();
  Reply reply{status == ReplyStatus::refused ? message : ""};
  if (status != ReplyStatus::ok && status != ReplyStatus::refused)
    reply.fatal = {Check::crash, "", message};
  if (root.find("scratch_overrun")) {
    reply.faults.push_back(
        {Check::out_of_bounds, "scratch", "it wrote past the end of its scratch memory"});
  }
  if (const auto seconds = root.find("seconds")) reply.seconds = seconds->number();
  if (const auto compiled = root.find("specialisations"); compiled && options.compiled)
    options.compiled->add(*compiled);
  if (const auto parts = root.find("snippet"); parts && options.snippet != nullptr)
    read_snippet(*parts, *options.snippet);
  if (const auto gpu = root.find("gpu")) read_device_report(*gpu, reply);
  if (const auto emulator = root.find("emulator")) {
    read_device_report(*emulator, reply);
    if (options.log) options.log->add(*emulator);
    if (const auto unsupported = emulator->find("unsupported")) {
      status = ReplyStatus::unusable;
      reply.fatal = {
          Check::crash, "",
          unsupported->text() + "\nThat is a limit of the emulator, and no fault of the kernel."};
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
  std::string substitute = substitute_in(root, reply);
  return {std::move(reply), status, root.find("ends").has_value(), std::move(substitute)};
}

}  // namespace

CallResponse read_response(std::string_view frame, const CallOptions& options) {
  try {
    return parse_reply(frame, options);
  } catch (const std::exception& error) {
    const std::string detail = fmt::format("it corrupted its worker's reply: {}", error.what());
    return {{.fatal = CallFault{Check::crash, "", detail}}};
  }
}

void leave_out_substitute(CallResponse& response, const CallRequest& request) {
  Reply& reply = response.reply;
  // A fault that the device saw is real, whoever computed the rest.
  if (response.substitute.empty() || (reply.fatal && reply.fatal->site)) return;
  if (request.called->expect_error && !reply.refusal.empty()) return;
  // A GPU would have no kernel to run either.
  const auto is_empty = [](const OutputSpec& output) { return element_count(output.shape) == 0; };
  if (std::ranges::any_of(request.outputs, is_empty)) return;
  if (reply.fatal) response.substitute += "\nThe call then failed: " + reply.fatal->detail;
  reply = {.refusal = response.substitute,
           .work = reply.work,
           .faults = std::move(reply.faults),
           .is_substitute = true};
}

}  // namespace kernfuzz
