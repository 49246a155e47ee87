#include "verify/revision_target.hpp"

#include <cstdlib>

#include "cases/error.hpp"
#include "verify/revision.hpp"

namespace kernfuzz {
namespace {

/// A Python target whose workers import from a revision.
Target python_target_at(const Revision& revision, const std::string& pattern,
                        const BuildOptions& build, const FindTarget& find) {
  const char* variable = std::getenv("PYTHONPATH");
  const std::string given = variable != nullptr ? variable : "";
  const std::string path = revision.python_path(given);
  // The worker that lists the targets needs it too, and `find` starts that one.
  setenv("PYTHONPATH", path.c_str(), 1);
  Job job;
  Target target = find(pattern, build, job);
  setenv("PYTHONPATH", given.c_str(), 1);
  target.command.insert(target.command.begin(), {"env", "PYTHONPATH=" + path});
  return target;
}

}  // namespace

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
  const Revision revision(file, revision_name, kept);
  const BuildOptions moved = revision.moved(build);
  const std::string copy = revision.file(file).string() + pattern.substr(file.size());
  Target target =
      is_source_file(file) ? find(copy, moved, job) : python_target_at(revision, copy, moved, find);
  target.label = file + ":" + target.name;
  if (is_source_file(file)) target.build = build;
  if (target.python) target.python->file = file;
  const std::string title = fmt::format("{} at {}", target.label, revision.title());
  return {std::move(target), title};
}

}  // namespace kernfuzz
