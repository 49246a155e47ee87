#include "fuzz/verify/revision.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "core/base/error.hpp"
#include "core/cases/fill.hpp"
#include "core/runner/compile_cache.hpp"
#include "core/runner/compile_flags.hpp"
#include "core/runner/worker.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

Path relative_within(const Path& root, const Path& path) {
  const Path relative = path.lexically_normal().lexically_relative(root);
  return relative.empty() || *relative.begin() == ".." ? Path() : relative;
}

/// Empties `place` in the copy. False if a link leads out of the copy on the way there, to what may
/// be the user's own files.
bool make_room(const Path& copy, const Path& place) {
  const Path folder = (copy / place).parent_path();
  if (relative_within(copy, real_path(folder)).empty()) return false;
  fs::create_directories(folder);
  fs::remove_all(copy / place);
  return true;
}

}  // namespace

Path real_path(const Path& path) {
  std::error_code error;
  const Path whole = fs::absolute(path, error);
  const Path real = fs::weakly_canonical(whole, error);
  return error ? whole : real;
}

Path place_in(const Path& root, const Path& path) {
  std::error_code error;
  const Path whole = fs::absolute(path, error);
  Path start;
  for (auto part = whole.begin(); part != whole.end();) {
    start = real_path(start / *part++);
    if (relative_within(root, start).empty()) continue;
    Path named = start;
    for (auto rest = part; rest != whole.end(); ++rest) named /= *rest;
    // After a link, ".." is not what it seems.
    if (real_path(named.lexically_normal()) != real_path(named)) continue;
    if (Path place = relative_within(root, named); !place.empty()) return place;
  }
  return {};
}

Revision::Revision(const Path& file, const std::string& name, const Names& kept) : name_(name) {
  Path folder = real_path(file).parent_path();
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
  checkouts_ = checkouts_of(top_, *commit);
  uint64_t hash = hash_text(top_.string());
  for (const Checkout& checkout : checkouts_) hash = split_mix(hash, checkout.is_available ? 1 : 0);
  for (const std::string& path : kept) {
    std::error_code error;
    const bool is_file = fs::is_regular_file(path, error);
    if (!is_file && !fs::is_directory(path, error)) reject(path, "no such file");
    kept_.push_back(real_path(path));
    if (!relative_within(kept_.back(), real_path(file)).empty() && !is_file)
      reject(path, "--keep takes no folder that holds {} itself; name the files", file.string());
    hash = split_mix(hash,
                     hash_text(kept_.back().string() + '\0' + (is_file ? read_bytes(path) : "")));
  }
  root_ = real_path(cache_root() / "revisions") / fmt::format("{:.12}-{:016x}", *commit, hash);
  try {
    if (!fs::exists(root_)) unpack();
  } catch (const fs::filesystem_error& error) {
    throw TargetError(fmt::format("cannot unpack {}: {}", name, error.what()));
  }
  mark_used(root_);
  remove_unused(root_.parent_path());
}

// Through an index of its own, since `git archive` leaves out what is marked export-ignore.
void Revision::unpack() const {
  const WorkFolder work;
  const Path copy = real_path(work.path()) / "files";
  const Path index = work.path() / "index";
  fs::create_directories(copy);
  for (const auto& [folder, commit, is_available] : checkouts_) {
    fs::remove(index);
    if (!is_available) {
      // So that a file that is read there can be named.
      if (make_room(copy, folder)) fs::create_directory_symlink(top_ / folder, copy / folder);
    } else if (!run_git(top_ / folder, {"read-tree", "--no-recurse-submodules", commit}, index) ||
               !run_git(top_ / folder,
                        {"checkout-index", "--all", "--prefix=" + (copy / folder / "").string()},
                        index)) {
      throw TargetError(fmt::format("git could not unpack {} in {}", name_, copy.string()));
    }
  }
  for (const Path& path : kept_) {
    const Path place = relative_within(top_, path);
    if (place.empty() || !make_room(copy, place)) continue;
    if (fs::is_directory(path)) {
      fs::create_directory_symlink(path, copy / place);
    } else {
      fs::copy_file(path, copy / place);
    }
  }
  fs::create_directories(root_.parent_path());
  std::error_code lost_race;
  fs::rename(copy, root_, lost_race);
}

std::string Revision::title() const {
  if (name_.empty()) return "the working tree";
  const std::string& commit = checkouts_.front().commit;
  return commit.starts_with(name_) ? name_ : fmt::format("{} ({:.7})", name_, commit);
}

bool Revision::keeps(const Path& path) const {
  const Path real = real_path(path);
  return std::ranges::any_of(
      kept_, [&](const Path& kept) { return !relative_within(kept, real).empty(); });
}

Path Revision::file(const Path& path) const {
  if (name_.empty() || place_in(top_, real_path(path)).empty()) return path;
  Path copy = moved_if_there(path);
  if (std::error_code error; copy == path || !fs::is_regular_file(copy, error)) {
    reject(path.string(), "{} has no such file{}", title(),
           fs::exists(path, error)
               ? fmt::format("; if it is only an adapter, add --keep {}", path.string())
               : "");
  }
  return copy;
}

std::string Revision::moved_if_there(const std::string& path) const {
  if (path.empty() || name_.empty()) return path;
  // The second is for a link that git does not have.
  for (const Path& place : {place_in(top_, path), place_in(top_, real_path(path))}) {
    if (std::error_code error; !place.empty() && fs::exists(root_ / place, error))
      return root_ / place;
  }
  return path;
}

Names Revision::moved_folders(std::string_view list) const {
  Names folders;
  std::istringstream entries(list.empty() ? "" : std::string(list) + ':');
  // An empty entry stands for the working folder.
  for (std::string entry; std::getline(entries, entry, ':');)
    folders.push_back(moved_if_there(entry.empty() ? "." : entry));
  return folders;
}

std::string Revision::python_path(std::string_view given) const {
  Names folders = moved_folders(given);
  for (const Path& folder : {place_in(top_, "."), Path("."), Path("src"), Path("python")}) {
    if (std::error_code error; !folder.empty() && fs::is_directory(root_ / folder, error))
      folders.push_back((root_ / folder).lexically_normal());
  }
  return fmt::format("{}", fmt::join(folders, ":"));
}

BuildOptions Revision::moved(BuildOptions options, Names& read) const {
  if (name_.empty()) return options;
  for (std::string& source : options.sources)
    source = is_source_file(source) ? file(source).string() : moved_if_there(source);
  for (const char* name : {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"}) {
    if (const Names folders = moved_folders(variable(name)); !folders.empty())
      options.environment.push_back(fmt::format("{}={}", name, fmt::join(folders, ":")));
  }
  options.flags = expand_response_files(options.flags, [&](const std::string& name) {
    return read.emplace_back(moved_if_there(name));
  });
  constexpr std::array<std::string_view, 6> kPathFlags{"-I",         "-isystem", "-iquote",
                                                       "-idirafter", "-include", "-imacros"};
  bool is_path = false;
  for (std::string& flag : options.flags) {
    if (std::exchange(is_path, contains(kPathFlags, flag)) ||
        (!flag.starts_with('-') && (is_source_file(flag) || is_binary_file(flag)))) {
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
