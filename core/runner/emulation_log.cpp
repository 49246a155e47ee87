#include "core/runner/emulation_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "core/base/kernel_name.hpp"
#include "core/base/lists.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kMostInstancesNamed = 3;

void add_lines(const Node& parent, std::map<std::string, SourceLines>& files) {
  for_each_item(parent, "lines", [&](const Node& file) {
    SourceLines& lines = files[as_typed(file.at("file").text())];
    for_each_item(file, "code", [&](const Node& line) { lines.code.insert(line.integer()); });
    for_each_item(file, "reached", [&](const Node& line) { lines.reached.insert(line.integer()); });
  });
}

}  // namespace

std::string as_typed(const std::string& file) {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::path(file).lexically_normal();
  const std::filesystem::path relative =
      path.lexically_relative(std::filesystem::current_path(error));
  return relative.empty() || *relative.begin() == ".." ? path : relative;
}

Site read_device_site(const Node& fault) {
  Site site = read_site(fault);
  site.file = as_typed(site.file);
  site.kernel_file = as_typed(site.kernel_file);
  return site;
}

std::vector<int64_t> SourceLines::unreached() const {
  std::vector<int64_t> lines;
  std::ranges::set_difference(code, reached, std::back_inserter(lines));
  return lines;
}

bool EmulationLog::wants_idle_modules() const {
  const std::scoped_lock lock(plugin_->mutex);
  return adopts_idle_ && !has_reports_;
}

void EmulationLog::add_module(const Node& module) {
  for_each_item(module, "kernels", [&](const Node& entry) {
    Kernel& kernel = plugin_->kernels[entry.at("symbol").text()];
    kernel.name = entry.at("name").text();
    add_lines(entry, kernel.lines);
    if (module.at("used").boolean()) kernel.owners.insert(this);
  });
}

void EmulationLog::add_races(const Node& report) {
  const auto key_of = [](const Node& race) {
    return RaceKey(kernel_family(race.at("kernel").text()), race.at("memory").text());
  };
  for_each_item(report, "races", [&](const Node& race) { harmful_races_.insert(key_of(race)); });
  for_each_item(report, "harmless_races", [&](const Node& race) {
    const RaceKey key = key_of(race);
    if (!harmless_races_.contains(key))
      harmless_races_[key] = {key.second, race.at("message").text(), read_device_site(race)};
  });
}

void EmulationLog::add(const Node& report) {
  const std::scoped_lock lock(plugin_->mutex);
  has_reports_ = true;
  const std::optional<Node> device = report.find("device");
  if (const auto arch = device ? device->find("arch") : std::nullopt) arch_ = arch->text();
  add_lines(report, lines_);
  add_races(report);
  for_each_item(report, "modules", [&](const Node& module) { add_module(module); });
  for_each_item(report, "launched", [&](const Node& symbol) {
    plugin_->kernels[symbol.text()].launched = true;
    launched_.insert(symbol.text());
  });
  for_each_item(report, "on_host", [&](const Node& name) { on_host_.insert(name.text()); });
}

bool EmulationLog::Kernel::is_in(const std::set<std::string>& sources) const {
  bool has_source = false;
  for (const auto& [file, unused] : lines) {
    if (sources.contains(file)) return true;
    has_source = has_source || file.ends_with(".cu");
  }
  return !has_source;
}

std::set<std::string> EmulationLog::launched_sources(bool by_any_target) const {
  std::set<std::string> sources;
  for (const auto& [symbol, kernel] : plugin_->kernels) {
    if (!(by_any_target ? kernel.launched : launched_.contains(symbol))) continue;
    for (const auto& [file, unused] : kernel.lines) {
      if (file.ends_with(".cu")) sources.insert(file);
    }
  }
  return sources;
}

std::vector<const EmulationLog::Kernel*> EmulationLog::own_kernels() const {
  const std::set<std::string> own_sources = launched_sources(false);
  const std::set<std::string> all_sources = launched_sources(true);
  std::vector<const Kernel*> own;
  for (const auto& [symbol, kernel] : plugin_->kernels) {
    const bool is_idle = !kernel.launched && (kernel.owners.empty() || !kernel.is_in(all_sources));
    if ((kernel.owners.contains(this) && kernel.is_in(own_sources)) || (adopts_idle_ && is_idle))
      own.push_back(&kernel);
  }
  std::ranges::sort(own, {}, &Kernel::name);
  return own;
}

std::map<std::string, SourceLines> EmulationLog::lines() const {
  const std::scoped_lock lock(plugin_->mutex);
  std::map<std::string, SourceLines> files = lines_;
  // A line that a launched kernel has too is counted for the target that launched it.
  std::map<std::string, std::set<int64_t>> counted;
  for (const auto& [symbol, kernel] : plugin_->kernels) {
    if (!kernel.launched) continue;
    for (const auto& [file, lines] : kernel.lines)
      counted[file].insert(lines.code.begin(), lines.code.end());
  }
  for (const Kernel* kernel : own_kernels()) {
    for (const auto& [file, lines] : kernel->lines) {
      for (const int64_t line : lines.code) {
        if (!counted[file].contains(line)) files[file].code.insert(line);
      }
    }
  }
  return files;
}

Names EmulationLog::kernels() const {
  const std::scoped_lock lock(plugin_->mutex);
  Names names;
  for (const Kernel* kernel : own_kernels()) names.push_back(kernel->name);
  return names;
}

Names EmulationLog::never_launched() const {
  struct Instances {
    size_t count = 0;
    Names idle;
  };
  const std::scoped_lock lock(plugin_->mutex);
  std::map<std::string, Instances> templates;
  for (const Kernel* kernel : own_kernels()) {
    Instances& instances = templates[without_template_arguments(kernel->name)];
    ++instances.count;
    if (!kernel->launched) instances.idle.push_back(kernel->name);
  }
  Names names;
  for (const auto& [stem, instances] : templates) {
    const Names& idle = instances.idle;
    // The arguments of a long name are left out, so that its instances look alike.
    if (idle.size() <= kMostInstancesNamed && std::ranges::adjacent_find(idle) == idle.end()) {
      names.insert(names.end(), idle.begin(), idle.end());
    } else {
      names.push_back(fmt::format("{}{} ({} of {} instances)", stem,
                                  stem == idle.back() ? "" : "<...>", idle.size(),
                                  instances.count));
    }
  }
  return names;
}

std::vector<HarmlessRace> EmulationLog::harmless_races() const {
  const std::scoped_lock lock(plugin_->mutex);
  std::vector<HarmlessRace> races;
  for (const auto& [key, race] : harmless_races_) {
    if (!harmful_races_.contains(key)) races.push_back(race);
  }
  return races;
}

std::string EmulationLog::arch() const {
  const std::scoped_lock lock(plugin_->mutex);
  return arch_;
}

int64_t EmulationLog::launched_count() const {
  const std::scoped_lock lock(plugin_->mutex);
  return std::ssize(launched_);
}

Names EmulationLog::on_host() const {
  const std::scoped_lock lock(plugin_->mutex);
  return {on_host_.begin(), on_host_.end()};
}

}  // namespace kernfuzz
