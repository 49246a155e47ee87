// Written by hand: a JSON library would be most of this library's build time.
#include "emulator/runtime/report_json.hpp"

#include "emulator/limits.hpp"

namespace kernfuzz::emulator {
namespace {

/// The length of the well-formed UTF-8 sequence that starts `text`, or 0 (Unicode, table 3-7).
size_t sequence_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4);
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint8_t low = lead == 0xe0 ? 0xa0 : (lead == 0xf0 ? 0x90 : 0x80);
  uint8_t high = lead == 0xed ? 0x9f : (lead == 0xf4 ? 0x8f : 0xbf);
  for (const char next : text.substr(1, length - 1)) {
    if (static_cast<uint8_t>(next) < low || static_cast<uint8_t>(next) > high) return 0;
    low = 0x80;
    high = 0xbf;
  }
  return length;
}

std::string json_text(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const size_t length = sequence_length(text);
    const auto first = static_cast<uint8_t>(text[0]);
    if (length == 0) {
      json += "\\ufffd";
    } else if (first < 0x20 || first == '"' || first == '\\') {
      constexpr std::string_view kDigits = "0123456789abcdef";
      json += {'\\', 'u', '0', '0', kDigits[first / 16], kDigits[first % 16]};
    } else {
      json += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return json + '"';
}

/// An object or an array that grows.
class JsonItems {
 public:
  void add(const std::string& json) { items_.append(items_.empty() ? "" : ",").append(json); }
  void add(std::string_view key, const std::string& json) { add(json_text(key) + ':' + json); }
  void add_text(std::string_view key, std::string_view text) {
    if (!text.empty()) add(key, json_text(text));
  }
  std::string object() const { return '{' + items_ + '}'; }
  std::string array() const { return '[' + items_ + ']'; }

 private:
  std::string items_;
};

template <typename Numbers>
std::string json_numbers(const Numbers& numbers) {
  JsonItems items;
  for (const auto number : numbers) items.add(std::to_string(number));
  return items.array();
}

std::string json_fault(const Fault& fault) {
  JsonItems items;
  items.add_text("kind", kFaultKindNames.at(static_cast<size_t>(fault.kind)));
  items.add("message", json_text(fault.message));
  items.add_text("memory", fault.memory);
  items.add_text("kernel", fault.kernel);
  items.add_text("file", fault.file);
  if (fault.line != 0) items.add("line", std::to_string(fault.line));
  items.add_text("kernel_file", fault.kernel_file);
  if (fault.kernel_line != 0) items.add("kernel_line", std::to_string(fault.kernel_line));
  if (fault.block) items.add("block", json_numbers(*fault.block));
  if (fault.thread) items.add("thread", json_numbers(*fault.thread));
  return items.object();
}

std::string json_faults(const std::vector<Fault>& faults) {
  JsonItems list;
  for (const Fault& fault : faults) list.add(json_fault(fault));
  return list.array();
}

std::string json_counts(const Counts& counts) {
  JsonItems items;
  items.add("launches", std::to_string(counts.launches));
  items.add("warp_instructions", std::to_string(counts.warp_instructions));
  items.add("global_accesses", std::to_string(counts.global_accesses));
  items.add("shared_accesses", std::to_string(counts.shared_accesses));
  items.add("launch_hash", std::to_string(counts.launch_hash));
  items.add("fused", std::to_string(counts.fused));
  return items.object();
}

std::string json_lines(const std::vector<FileLines>& files) {
  JsonItems list;
  for (const FileLines& lines : files) {
    JsonItems items;
    items.add("file", json_text(lines.file));
    items.add("code", json_numbers(lines.code));
    items.add("reached", json_numbers(lines.reached));
    list.add(items.object());
  }
  return list.array();
}

std::string json_modules(const std::vector<ModuleEntry>& modules) {
  JsonItems list;
  for (const ModuleEntry& module : modules) {
    JsonItems kernels;
    for (const KernelEntry& kernel : module.kernels) {
      JsonItems items;
      items.add("symbol", json_text(kernel.symbol));
      items.add("name", json_text(kernel.name));
      items.add("lines", json_lines(kernel.lines));
      kernels.add(items.object());
    }
    JsonItems items;
    items.add("used", module.used ? "true" : "false");
    items.add("kernels", kernels.array());
    items.add_text("specialisation", module.specialisation);
    list.add(items.object());
  }
  return list.array();
}

}  // namespace

std::string model_json(const DeviceModel& model) {
  JsonItems items;
  items.add_text("arch", model.arch);
  items.add_text("target", model.target);
  items.add_text("name", model.name);
  const auto add = [&](std::string_view key, uint64_t figure) {
    items.add(key, std::to_string(figure));
  };
  add("major", model.capability / 10);
  add("minor", model.capability % 10);
  add("warp_size", kWarpSize);
  add("multiprocessors", model.multiprocessors);
  add("threads_per_block", kMaxThreadsPerBlock);
  add("threads_per_multiprocessor", model.threads_per_multiprocessor);
  add("registers_per_multiprocessor", kRegistersPerMultiprocessor);
  add("default_shared_bytes", kDefaultSharedBytes);
  add("max_shared_bytes", model.max_shared_bytes());
  add("shared_bytes_per_multiprocessor", model.shared_bytes_per_multiprocessor());
  add("memory_bytes", model.memory_bytes());
  add("l2_cache_bytes", model.l2_cache_bytes());
  add("clock_khz", model.clock_khz);
  add("memory_clock_khz", model.memory_clock_khz);
  add("memory_bus_bits", model.memory_bus_bits);
  return items.object();
}

std::string report_json(const Report& report, const DeviceModel& model) {
  JsonItems items;
  if (report.fault) items.add("fault", json_fault(*report.fault));
  if (!report.races.empty()) items.add("races", json_faults(report.races));
  if (!report.harmless_races.empty())
    items.add("harmless_races", json_faults(report.harmless_races));
  if (report.uninitialised) items.add("uninitialised", json_fault(*report.uninitialised));
  items.add_text("unsupported", report.unsupported);
  items.add("counts", json_counts(report.counts));
  JsonItems on_host;
  for (const std::string& name : report.on_host) on_host.add(json_text(name));
  if (!report.on_host.empty()) items.add("on_host", on_host.array());
  items.add_text("host_only", report.host_only);
  if (!report.lines.empty()) items.add("lines", json_lines(report.lines));
  if (!report.modules.empty()) items.add("modules", json_modules(report.modules));
  JsonItems launched;
  for (const std::string& symbol : report.launched) launched.add(json_text(symbol));
  if (!report.launched.empty()) items.add("launched", launched.array());
  JsonItems device;
  device.add_text("name", model.name);
  if (report.arch != 0) device.add_text("arch", "sm_" + std::to_string(report.arch));
  items.add("device", device.object());
  return items.object();
}

}  // namespace kernfuzz::emulator
