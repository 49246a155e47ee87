#include "fuzz/campaign/catalog.hpp"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "fuzz/campaign/architectures.hpp"
#include "fuzz/campaign/escaped_stderr.hpp"
#include "properties/declare/redeclare.hpp"

namespace kernfuzz {
namespace {

bool matches(const std::string& pattern, std::string_view name) {
  return pattern == name || fnmatch(pattern.c_str(), std::string(name).c_str(), 0) == 0;
}

bool looks_like_file(const Path& path) {
  return path.has_parent_path() || is_source_file(path) ||
         contains(std::array{".so", ".py"}, path.extension().string());
}

// Decided from the text before the first wildcard, since loading a family can take seconds.
bool may_match(const std::string& pattern, const Family& family) {
  const size_t wildcard = pattern.find_first_of("*?[");
  const std::string start = pattern.substr(0, wildcard);
  const auto has = [&](const Family& some) { return (start + ".").starts_with(some.prefix); };
  const auto takes_over = [&](const Family& other) {
    return other.prefix.size() > family.prefix.size() && has(other);
  };
  return (has(family) && std::ranges::none_of(kFamilies, takes_over)) ||
         (wildcard != std::string::npos && family.prefix.starts_with(start));
}

}  // namespace

/// One worker's worth of targets.
struct Catalog::Source {
  Names command;
  std::string file;   ///< As the user named it; empty for a built-in family.
  std::string shown;  ///< In errors.
  std::optional<PythonSource> python;
  Path plugin;
  std::string module;  ///< As `python_command` takes it.

  std::string label_of(const std::string& name) const {
    return file.empty() ? name : file + ":" + name;
  }
};

struct Catalog::Search {
  std::string pattern;
  std::vector<Target> found;
  std::vector<Absence> absent;
  Names others;  ///< The names that do not match.
};

std::string absence_text(const Absence& absence) {
  return fmt::format("{} is absent: {}", absence.name, absence.reason);
}

Catalog::Source Catalog::plugin_source(const Path& plugin, const std::string& file) const {
  Names command{worker_program(), absolute(plugin),
                python_.device.empty() ? "any" : python_.device};
  if (!python_.arch.empty()) command.push_back(python_.arch);
  return {command, file, file.empty() ? plugin.string() : file, std::nullopt, absolute(plugin)};
}

// Code for the GPU's own arch needs no compiling by the driver, which may be too old for that.
Path Catalog::build(const Path& source) const {
  BuildOptions options = build_;
  if (!python_.arch.empty()) options.cuda_arch = python_.arch;
  if (needs_nvcc(source, options) && (python_.device.empty() || python_.device == "gpu")) {
    Worker lister({worker_program(), "--gpu"});
    for (const TargetEntry& gpu : lister.targets()) {
      if (gpu.device) options.cuda_arch = gpu.device->arch;
    }
  }
  const EscapedStderr for_the_compiler;
  return build_plugin(source, options, prefix_ / "include");
}

void Catalog::redeclare(Names changes) {
  for (const std::string& change : changes) {
    const std::string key = changed_key(change);
    if (key == "devices") reject("--declare " + change, "use --device to say where a target runs");
    if (key == "architectures")
      reject("--declare " + change, "use --arch to say which GPU is emulated");
    if (key == "op") reject("--declare " + change, "only the target itself can change its op");
  }
  changes_ = std::move(changes);
}

// A mistake in the target's own declaration is the target's, and one in a change is the user's.
Declaration Catalog::declaration_of(const Source& source, const TargetEntry& entry) const {
  const bool gpu_code = entry.device && entry.device->kind != DeviceKind::cpu;
  const std::string label = source.label_of(entry.name);
  try {
    Declaration own = parse_declaration(entry.declaration, gpu_code);
    declared_architectures(entry);
    if (changes_.empty()) return own;
  } catch (const InputError& error) {
    throw TargetError(fmt::format("the declaration of {}: {}", label, error.what()));
  }
  for (const std::string& change : changes_) {
    const std::string key = changed_key(change);
    if (source.python && is_read_by_python(key)) {
      reject("--declare " + change, "{} is called as its decorator says, so change {} there", label,
             key);
    }
  }
  try {
    return parse_declaration(redeclared(entry.declaration, changes_), gpu_code);
  } catch (const InputError& error) {
    reject("--declare, for " + label, "{}", error.what());
  }
}

Target Catalog::target_of(const Source& source, const TargetEntry& entry) const {
  DeviceInfo device = entry.device.value_or(DeviceInfo{});
  Declaration declaration = declaration_of(source, entry);
  declaration.sample_above = sample_above_;
  std::map<std::string, std::string>& versions = declaration.versions;
  if (entry.device) versions["device"] = name_of(device.kind);
  if (source.python && versions["device"] == "gpu") device.kind = DeviceKind::gpu;
  if (!device.name.empty()) versions["device_name"] = device.name;
  if (!device.arch.empty()) versions["arch"] = versions["device_arch"] = device.arch;
  Target target{entry.name,
                source.label_of(entry.name),
                source.command,
                Domain(std::move(declaration)),
                is_source_file(source.file) ? build_ : BuildOptions{},
                source.python,
                source.plugin,
                device,
                !python_.device.empty()};
  target.arch_was_chosen = target.emulated() && !python_.arch.empty();
  target.redeclared = changes_;
  target.architectures = declared_architectures(entry);
  return target;
}

Catalog::Source Catalog::python_source(const std::string& module, const std::string& file) const {
  const PythonSource python{file, python_package(prefix_), python_};
  return {python_command(python, module),
          file,
          file.empty() ? python_interpreter(python) : file,
          python,
          {},
          module};
}

/// The same targets, as this catalog builds and starts them.
Catalog::Source Catalog::own_version_of(const Source& source) const {
  if (source.python) return python_source(source.module, source.file);
  return plugin_source(is_source_file(source.file) ? build(source.file) : source.plugin,
                       source.file);
}

// A worker has one GPU, so a target that declares another is looked for in a second worker.
void Catalog::add(const Source& source, const TargetEntry& entry, Search& search, Job& job) const {
  Target target = target_of(source, entry);
  const std::optional<std::string> arch = better_architecture(entry);
  if (arch && python_.arch.empty() && python_.device != "gpu") {
    Catalog other = *this;
    other.python_.device = "emulated";
    other.python_.arch = *arch;
    Search again{entry.name};
    other.load(other.own_version_of(source), again, job);
    if (again.found.empty() && again.absent.empty())
      again.absent.push_back({target.label, "it is not declared when the GPU is " + *arch});
    std::ranges::move(again.found, std::back_inserter(search.found));
    std::ranges::move(again.absent, std::back_inserter(search.absent));
  } else if (const std::string reason = architecture_obstacle(entry); !reason.empty()) {
    search.absent.push_back({target.label, reason});
  } else {
    search.found.push_back(std::move(target));
  }
}

void Catalog::load(const Source& source, Search& search, Job& job) const {
  Worker& worker = job.worker(source.command);
  std::vector<TargetEntry> entries;
  try {
    entries = worker.targets();
  } catch (const TargetError& error) {
    throw TargetError(fmt::format("{}: {}", source.shown, error.what()));
  }
  if (entries.empty() && worker.absent().empty())
    throw TargetError(fmt::format("{} defines no target", source.shown));
  for (const auto& [name, reason] : worker.absent()) {
    const bool whole_family = source.file.empty() && name.ends_with(".*");
    if (whole_family || matches(search.pattern, name))
      search.absent.push_back({source.label_of(name), reason});
  }
  std::ranges::sort(entries, {}, &TargetEntry::name);
  for (const TargetEntry& entry : entries) {
    if (!matches(search.pattern, entry.name)) {
      search.others.push_back(entry.name);
      continue;
    }
    add(source, entry, search, job);
  }
}

void Catalog::load(const Family& family, Search& search, Job& job) const {
  const std::string name(family.name);
  const Path plugin = prefix_ / "lib/kernfuzz" / (name + ".so");
  const std::string glob = fmt::format("{}*", family.prefix);
  if (!may_match(search.pattern, family)) {
    search.others.push_back(glob);
  } else if (family.needs.empty()) {
    const Source source = python_source(name, "");
    try {
      job.worker(source.command).targets();
    } catch (const TargetError& error) {
      search.absent.push_back({glob, fmt::format("{}: {}", source.shown, error.what())});
      return;
    }
    load(source, search, job);
  } else if (exists(plugin)) {
    load(plugin_source(plugin, ""), search, job);
  } else {
    const char* hint = name == "torch" ? "; pytorch.* has its kernels, through Python" : "";
    search.absent.push_back({glob, fmt::format("this build found no {}{}", family.needs, hint)});
  }
}

std::vector<Target> Catalog::conclude(Search search, bool in_file) const {
  Names lines;
  for (const Absence& absence : search.absent) {
    lines.push_back(absence_text(absence));
    if (!search.found.empty()) on_absence_(absence);
    if (outcome_ == nullptr) continue;
    Names& recorded = in_file || search.found.empty() ? outcome_->untested : outcome_->notes;
    if (!contains(recorded, lines.back())) recorded.push_back(lines.back());
  }
  if (search.found.empty() && outcome_ == nullptr)
    throw TargetError(fmt::format("{}", fmt::join(lines, "\n")));
  return std::move(search.found);
}

std::vector<Target> Catalog::built_in(const std::string& pattern, Job& job) const {
  Search search{pattern};
  for (const Family& family : kFamilies) load(family, search, job);
  if (search.found.empty() && search.absent.empty())
    reject(pattern, "no such target; there are {}", fmt::join(search.others, ", "));
  return conclude(std::move(search), false);
}

std::vector<Target> Catalog::from_file(const std::string& file, const std::string& pattern,
                                       Job& job) const {
  if (std::error_code error; !std::filesystem::is_regular_file(file, error))
    reject(file, "no such file");
  const Path path(file);
  Search search{pattern};
  if (path.extension() == ".py") {
    load(python_source(absolute(path), file), search, job);
  } else if (is_source_file(path)) {
    load(plugin_source(build(path), file), search, job);
  } else if (path.extension() == ".so") {
    load(plugin_source(path, file), search, job);
  } else {
    reject(file, "a target's file must be C, C++, CUDA or Python source, or a .so");
  }
  if (search.found.empty() && search.absent.empty())
    reject(file, "no target \"{}\"; it has {}", pattern, fmt::join(search.others, ", "));
  return conclude(std::move(search), true);
}

std::vector<Target> Catalog::resolve(const Names& patterns, Job& job) const {
  std::vector<Target> targets;
  for (const std::string& pattern : patterns) {
    std::error_code error;
    const size_t colon =
        std::filesystem::exists(pattern, error) ? std::string::npos : pattern.rfind(':');
    const std::string file = pattern.substr(0, colon);
    for (Target& target :
         looks_like_file(file)
             ? from_file(file, colon == std::string::npos ? "*" : pattern.substr(colon + 1), job)
             : built_in(pattern, job)) {
      if (std::ranges::find(targets, target.label, &Target::label) == targets.end()) {
        targets.push_back(std::move(target));
      }
    }
  }
  if (targets.empty() && outcome_ != nullptr)
    throw TargetError(fmt::format("{}", fmt::join(outcome_->untested, "\n")));
  link_emulation_logs(targets, job);
  return targets;
}

}  // namespace kernfuzz
