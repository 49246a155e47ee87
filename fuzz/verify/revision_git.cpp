#include "fuzz/verify/revision_git.hpp"

#include <fmt/format.h>

#include "core/runner/run_program.hpp"
#include "core/runner/worker.hpp"

namespace kernfuzz {

std::optional<std::string> run_git(const Path& folder, const Names& arguments, const Path& index) {
  Names command{"git", "-C", folder, "-c", "core.hooksPath=/dev/null"};
  // Each of these would leave files out, or write beside the repository's own index.
  for (const char* setting : {"core.sparseCheckout", "core.splitIndex", "core.fsmonitor"})
    command.insert(command.end(), {"-c", fmt::format("{}=false", setting)});
  // A git hook sets these, relative to a folder that may not be this one.
  Names settings{"GIT_INDEX_FILE", "GIT_DIR", "GIT_WORK_TREE"};
  if (!index.empty()) settings.push_back("GIT_INDEX_FILE=" + index.string());
  ProgramResult result = run_program(concatenated({command, arguments}), settings, Capture::output);
  if (result.status != 0) return std::nullopt;
  if (result.output.ends_with('\n')) result.output.pop_back();
  return std::move(result.output);
}

Names git_list(const Path& folder, const Names& arguments) {
  const std::optional<std::string> output = run_git(folder, arguments);
  if (!output) throw TargetError(fmt::format("git {} failed in {}", arguments[0], folder.string()));
  return split_at(*output, {"\0", 1});
}

std::vector<Checkout> checkouts_of(const Path& top, const std::string& commit) {
  constexpr std::string_view kSubmodule = "160000 commit ";
  std::vector<Checkout> all{{"", commit}};
  for (size_t i = 0; i < all.size(); ++i) {
    if (!all[i].is_available) continue;
    for (const std::string& entry :
         git_list(top / all[i].folder, {"ls-tree", "-r", "-z", all[i].commit})) {
      if (!entry.starts_with(kSubmodule)) continue;
      const size_t tab = entry.find('\t');
      Checkout inner{all[i].folder / entry.substr(tab + 1),
                     entry.substr(kSubmodule.size(), tab - kSubmodule.size())};
      std::error_code error;
      inner.is_available =
          exists(top / inner.folder / ".git", error) &&
          run_git(top / inner.folder, {"rev-parse", "--verify", "-q", inner.commit + "^{commit}"});
      all.push_back(std::move(inner));
    }
  }
  return all;
}

}  // namespace kernfuzz
