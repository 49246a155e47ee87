#include "fuzz/verify/revision_target.hpp"

#include <fmt/ranges.h>

#include <cstdlib>

#include "core/base/error.hpp"
#include "core/runner/compile_record.hpp"
#include "core/runner/run_program.hpp"
#include "fuzz/verify/revision_reads.hpp"

namespace kernfuzz {
namespace {

using Variables = std::map<std::string, std::string>;

/// Sets them for as long as it lives.
class ScopedVariables {
 public:
  explicit ScopedVariables(const Variables& variables) {
    for (const auto& [name, value] : variables) {
      earlier_[name] = variable(name.c_str());
      setenv(name.c_str(), value.c_str(), 1);
    }
  }
  ScopedVariables(const ScopedVariables&) = delete;
  ScopedVariables& operator=(const ScopedVariables&) = delete;
  ~ScopedVariables() {
    for (const auto& [name, value] : earlier_)
      static_cast<void>(value.empty() ? unsetenv(name.c_str())
                                      : setenv(name.c_str(), value.c_str(), 1));
  }

 private:
  Variables earlier_;
};

/// What python/kernfuzz/_revision.py reads.
Variables start_logging_reads(Origin& origin) {
  origin.log = std::make_shared<WorkFolder>();
  const Path file = origin.log->path() / "reads";
  write_atomically(file, "");
  Variables variables{{"KERNFUZZ_READ_LOG", file}};
  if (origin.revision)
    variables["PYTHONPATH"] = origin.revision->python_path(variable("PYTHONPATH"));
  if (origin.revision && !origin.revision->is_working_tree()) {
    variables["KERNFUZZ_REVISION"] = origin.revision->root();
    variables["KERNFUZZ_WORKING_TREE"] = origin.revision->top();
  }
  return variables;
}

void set_for_workers(Target& target, const Variables& variables) {
  Names prefix{"env"};
  for (const auto& [name, value] : variables) prefix.push_back(fmt::format("{}={}", name, value));
  target.command = concatenated({prefix, target.command});
}

// The loader may find another file than the linker did, and finds those that a library needs.
Names libraries_loaded_by(const Path& plugin) {
  Names files;
  const std::string listing = run_program({"ldd", plugin}, {}, Capture::output_and_errors).output;
  // "libk.so => /lib/libk.so (0x...)", or "./libk.so (0x...)"
  for (const std::string& line : split_at(listing, "\t\n")) {
    const std::string named = line.substr(0, line.rfind(" (0x"));
    const size_t arrow = named.find(" => ");
    files.push_back(arrow == std::string::npos ? named : named.substr(arrow + 4));
  }
  return files;
}

}  // namespace

Names Origin::files_read() const {
  return log ? split_at(read_bytes(log->path() / "reads"), {"\0", 1}) : read;
}

Names Origin::changed_files_read() const {
  return revision ? changed_files_among(files_read(), *revision, start) : Names{};
}

NamedTarget target_at(const std::string& pattern, const std::string& revision_name,
                      const Names& kept, const BuildOptions& build, Job& job,
                      const FindTarget& find) {
  std::error_code error;
  const size_t colon =
      std::filesystem::exists(pattern, error) ? std::string::npos : pattern.rfind(':');
  const std::string file = pattern.substr(0, colon);
  if (!is_source_file(file) && !file.ends_with(".py"))
    reject(pattern,
           "revisions are of a C, C++, CUDA or Python file; name other targets with --before and "
           "--after");
  Origin origin;
  const Revision& revision = origin.revision.emplace(file, revision_name, kept);
  origin.file = revision.file(file);
  const Variables variables = is_source_file(file) ? Variables{} : start_logging_reads(origin);
  Target target = [&] {
    // The worker that lists the targets needs them too, and `find` starts that one.
    const ScopedVariables scope(variables);
    return find(origin.file.string() + pattern.substr(file.size()),
                revision.moved(build, origin.read), job);
  }();
  target.label = file + ":" + target.name;
  if (target.python) {
    target.python->file = file;
    set_for_workers(target, variables);
  } else {
    target.build = build;
    origin.read = concatenated({origin.read, read_record(target.plugin).inputs});
    if (!revision.is_working_tree())
      origin.read = concatenated({origin.read, libraries_loaded_by(target.plugin)});
  }
  if (const Names changed = origin.changed_files_read(); !changed.empty())
    throw TargetError(fmt::format("{}", fmt::join(changed, "\n")));
  const std::string title = fmt::format("{} at {}", target.label, revision.title());
  return {std::move(target), title, std::move(origin)};
}

NamedTarget target_as_it_is(Target target) {
  Origin origin{.read = read_record(target.plugin).inputs};
  if (!origin.read.empty()) origin.file = origin.read.front();
  if (target.python && !target.python->file.empty() && target.device.kind != DeviceKind::cpu) {
    origin.file = target.python->file;
    set_for_workers(target, start_logging_reads(origin));
  }
  const std::string label = target.label;
  return {std::move(target), label, std::move(origin)};
}

}  // namespace kernfuzz
