#include "verify/revision.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <sstream>
#include <utility>

#include "cases/error.hpp"
#include "cases/fill.hpp"
#include "runner/worker.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kKeptUnused{7};

/// What git printed, without its last newline; empty if it failed. Its errors go to stderr.
std::optional<std::string> run_git(const Path& folder, const Names& arguments,
                                   const Path& index = {}) {
  Names command{"git", "-C", folder, "-c", "core.hooksPath=/dev/null"};
  // Each of these would leave files out, or write beside the repository's own index.
  for (const char* setting : {"core.sparseCheckout", "core.splitIndex", "core.fsmonitor"})
    command.insert(command.end(), {"-c", fmt::format("{}=false", setting)});
  command.insert(command.end(), arguments.begin(), arguments.end());
  // A git hook sets these, relative to a folder that may not be this one.
  Names environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    if (!contains(std::array{"GIT_INDEX_FILE", "GIT_DIR", "GIT_WORK_TREE"}, name))
      environment.emplace_back(*entry);
  }
  if (!index.empty()) environment.push_back("GIT_INDEX_FILE=" + index.string());

  std::array<int, 2> ends{-1, -1};
  const Descriptor reader(pipe2(ends.data(), O_CLOEXEC) == 0 ? ends[0] : -1, "pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t pid = -1;
  const int error = posix_spawnp(&pid, "git", &actions, nullptr, argument_vector(command).data(),
                                 argument_vector(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) throw TargetError(fmt::format("cannot run git: {}", std::strerror(error)));
  std::string output;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = read(reader.get(), block.data(), block.size())) > 0;)
    output.append(block.data(), count);
  int status = 0;
  if (waitpid(pid, &status, 0) != pid || status != 0) return std::nullopt;
  if (output.ends_with('\n')) output.pop_back();
  return output;
}

void remove_unused_revisions(const Path& folder) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const auto used = entry.last_write_time(error);
    if (!error && fs::file_time_type::clock::now() - used > kKeptUnused)
      fs::remove_all(entry, error);
  }
}

// Git leaves an empty folder for each submodule, and for nothing else.
void link_submodules(const Path& copy, const Path& top) {
  std::vector<Path> empty;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(copy)) {
    if (!entry.is_symlink() && entry.is_directory() && fs::is_empty(entry)) empty.push_back(entry);
  }
  for (const Path& folder : empty) {
    fs::remove(folder);
    fs::create_directory_symlink(top / folder.lexically_relative(copy), folder);
  }
}

}  // namespace

Revision::Revision(const Path& file, const std::string& name, const Names& kept) : name_(name) {
  Path folder = fs::weakly_canonical(fs::absolute(file)).parent_path();
  while (!fs::exists(folder)) folder = folder.parent_path();
  const std::optional<std::string> top = run_git(folder, {"rev-parse", "--show-toplevel"});
  if (!top) reject(file.string(), "it is not in a git repository, so it has no revisions");
  root_ = top_ = fs::canonical(*top);
  if (name.empty()) return;
  // In two steps, since a suffix would become part of a search such as ":/fix".
  std::optional<std::string> commit =
      name.starts_with('-') ? std::nullopt : run_git(top_, {"rev-parse", "--verify", "-q", name});
  if (commit) commit = run_git(top_, {"rev-parse", "--verify", "-q", *commit + "^{commit}"});
  if (!commit || commit->starts_with('^')) reject(name, "no such revision in {}", top_.string());
  commit_ = *commit;
  uint64_t hash = hash_text(top_.string());
  for (const std::string& path : kept) {
    if (std::error_code error; !fs::is_regular_file(path, error)) reject(path, "no such file");
    hash = split_mix(hash, hash_text(within(path).string() + '\0' + read_bytes(path)));
  }
  root_ = cache_root() / "revisions" / fmt::format("{:.12}-{:016x}", commit_, hash);
  try {
    if (!fs::exists(root_)) unpack(kept);
    fs::last_write_time(root_, fs::file_time_type::clock::now());
  } catch (const fs::filesystem_error& error) {
    throw TargetError(fmt::format("cannot unpack {}: {}", name, error.what()));
  }
  remove_unused_revisions(root_.parent_path());
}

// Through an index of its own, since `git archive` leaves out what is marked export-ignore.
void Revision::unpack(const Names& kept) const {
  const Path work = fmt::format("{}.{}", root_.string(), getpid());
  const Path copy = work / "files";
  fs::remove_all(work);
  fs::create_directories(copy);
  if (!run_git(top_, {"read-tree", "--no-recurse-submodules", commit_}, work / "index") ||
      !run_git(top_, {"checkout-index", "--all", "--prefix=" + (copy / "").string()},
               work / "index")) {
    fs::remove_all(work);
    throw TargetError(fmt::format("git could not unpack {} in {}", name_, work.string()));
  }
  for (const std::string& path : kept) {
    if (within(path).empty()) continue;
    const Path place = copy / within(path);
    fs::create_directories(place.parent_path());
    fs::remove(place);
    fs::copy_file(path, place);
  }
  link_submodules(copy, top_);
  std::error_code lost_race;
  fs::rename(copy, root_, lost_race);
  fs::remove_all(work);
}

std::string Revision::title() const {
  if (name_.empty()) return "the working tree";
  return commit_.starts_with(name_) ? name_ : fmt::format("{} ({:.7})", name_, commit_);
}

Path Revision::within(const Path& path) const {
  const Path relative = fs::weakly_canonical(fs::absolute(path)).lexically_relative(top_);
  return relative.empty() || *relative.begin() == ".." ? Path() : relative;
}

Path Revision::file(const Path& path) const {
  if (name_.empty() || within(path).empty()) return path;
  Path copy = root_ / within(path);
  if (std::error_code error; !fs::is_regular_file(copy, error)) {
    reject(path.string(), "{} has no such file{}", title(),
           fs::exists(path, error)
               ? fmt::format("; if it is only an adapter, add --keep {}", path.string())
               : "");
  }
  return copy;
}

std::string Revision::moved_if_there(const std::string& path) const {
  std::error_code error;
  const Path relative = path.empty() || name_.empty() ? Path() : within(path);
  return !relative.empty() && fs::exists(root_ / relative, error) ? (root_ / relative).string()
                                                                  : path;
}

std::string Revision::python_path(std::string_view given) const {
  Names folders;
  std::istringstream entries{std::string(given)};
  for (std::string entry; std::getline(entries, entry, ':');)
    folders.push_back(moved_if_there(entry));
  for (const Path& folder : {within("."), Path("."), Path("src"), Path("python")}) {
    if (std::error_code error; !folder.empty() && fs::is_directory(root_ / folder, error))
      folders.push_back((root_ / folder).lexically_normal());
  }
  return fmt::format("{}", fmt::join(folders, ":"));
}

BuildOptions Revision::moved(BuildOptions options) const {
  for (std::string& source : options.sources)
    source = is_source_file(source) ? file(source).string() : moved_if_there(source);
  constexpr std::array<std::string_view, 5> kPathFlags{"-I", "-isystem", "-iquote", "-idirafter",
                                                       "-include"};
  bool is_path = false;
  for (std::string& flag : options.flags) {
    if (std::exchange(is_path, contains(kPathFlags, flag)) ||
        (!flag.starts_with('-') && is_source_file(flag))) {
      flag = moved_if_there(flag);
      continue;
    }
    for (const std::string_view prefix : kPathFlags) {
      if (flag.starts_with(prefix))
        flag = std::string(prefix) + moved_if_there(flag.substr(prefix.size()));
    }
  }
  return options;
}

}  // namespace kernfuzz
