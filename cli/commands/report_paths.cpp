#include "cli/commands/report_paths.hpp"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/base/json_reader.hpp"
#include "fuzz/findings/case_folders.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

// Which headers, modules and libraries a target reads is not known until it has been loaded.
constexpr std::array kCodeAndTensorExtensions{
    ".c",   ".cc",  ".cpp", ".cxx", ".cu", ".cuh", ".h",   ".hh",  ".hpp", ".hxx",
    ".inc", ".inl", ".py",  ".so",  ".a",  ".o",   ".npy", ".npz", ".pt",  ".safetensors"};

/// Where a write to it would land. `weakly_canonical` alone stops at a link to a file to come.
Path destination_of(Path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int i = 0; i < kMostLinks; ++i) {
    const Path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
    if (!error) path = resolved;
    if (!fs::is_symlink(path, error)) break;
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path.has_filename() ? path : path.parent_path();
}

/// Null if it is not a JSON file. The command itself will say what is wrong with it.
Json json_in(const Path& path) {
  if (std::error_code error; !fs::is_regular_file(path, error)) return {};
  try {
    return parse_json(read_text(path));
  } catch (const InputError&) {
    return {};
  }
}

/// Adds the tensor files that a case names, or the cases of a known list and their tensor files.
void add_files_named_in(const Path& path, std::vector<Path>& files) {
  std::ranges::copy(files_named_in(path), std::back_inserter(files));
  for (const Path& beside : files_named_in(path, "case")) {
    // A list may also name a case from the working folder.
    for (const Path& named : {beside, beside.lexically_relative(path.parent_path())}) {
      files.push_back(named);
      std::ranges::copy(files_named_in(named), std::back_inserter(files));
    }
  }
}

std::vector<Path> files_named(const CommandFiles& files) {
  std::vector<Path> named(files.cases.begin(), files.cases.end());
  for (const std::string& word : files.named) {
    for (const std::string& part : {word, word.substr(word.find('=') + 1)})
      named.insert(named.end(), {part, part.substr(0, part.rfind(':'))});
  }
  return named;
}

std::vector<Path> files_reached(const CommandFiles& files) {
  std::vector<Path> reached;
  for (const Path& path : case_files_in(files.cases)) {
    reached.push_back(path);
    add_files_named_in(path, reached);
  }
  return reached;
}

}  // namespace

CommandFiles files_of(const Names& targets, const TargetOptions& options) {
  CommandFiles files{targets};
  files.named.insert(files.named.end(), options.build.sources.begin(), options.build.sources.end());
  for (const std::string& flag : build_options_of(options).flags)
    files.named.push_back(flag.substr(flag.starts_with('@') ? 1 : 0));
  files.named.push_back(options.python.interpreter);
  return files;
}

bool is_same_path(const Path& a, const Path& b) {
  std::error_code error;
  return !a.empty() && !b.empty() &&
         (fs::equivalent(a, b, error) || destination_of(a) == destination_of(b));
}

bool can_be_rewritten(const Path& path) {
  std::error_code error;
  const std::string name = fs::absolute(path, error).lexically_normal();
  const bool is_stream =
      name.starts_with("/dev/std") || name.starts_with("/dev/fd/") || name.starts_with("/proc/");
  return !path.empty() && !is_stream &&
         (!fs::exists(path, error) || fs::is_regular_file(path, error));
}

bool holds_a_report(const Path& path) {
  if (!can_be_rewritten(path)) return false;
  std::string start(512, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  const auto has = [&](std::string_view opening, std::string_view sign, size_t within) {
    return start.starts_with(opening) && start.find(sign) < within;
  };
  return has("{\n  \"cases\": ", "\"judged\": ", 64) || start.starts_with("{\n  \"verdict\": \"") ||
         has("<?xml ", "<testsuites name=\"kernfuzz ", 64) || has("## ", " kernfuzz ", 10) ||
         has("{\n  \"version\": \"2.1.0\"", "\"name\": \"kernfuzz\"", 128) ||
         has("<!DOCTYPE html>", "<title>kernfuzz ", start.size());
}

bool holds_a_case_or_list(const Path& path) {
  const Json json = json_in(path);
  return json.contains("format") && (json.contains("op") || json.contains("known"));
}

std::optional<Path> file_replaced_by(const Path& path, const CommandFiles& files) {
  if (std::error_code error; !fs::is_regular_file(path, error)) return std::nullopt;
  for (const std::vector<Path>& others : {files_named(files), files_reached(files)}) {
    for (const Path& other : others) {
      if (is_same_path(path, other)) return other;
    }
  }
  return std::nullopt;
}

bool holds_code_or_tensors(const Path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) &&
         contains(kCodeAndTensorExtensions, destination_of(path).extension().string());
}

void check_report_path(const std::string& option, const std::string& path,
                       const CommandFiles& files) {
  if (path.empty()) return;
  std::error_code error;
  if (fs::is_directory(path, error)) reject(path, "{} needs a file, and this is a folder", option);
  const bool is_there = fs::exists(path, error);
  if (!is_there) expect_writable_folder(Path(path).parent_path());
  if (!can_be_rewritten(path)) return;
  const auto expect_none_of = [&](const std::vector<Path>& others) {
    for (const Path& other : others) {
      if (!is_same_path(path, other)) continue;
      reject(path, "{} would overwrite {}, which this command uses; choose another name", option,
             other.string());
    }
  };
  expect_none_of(files_named(files));
  // Reading every case takes time, and is seldom needed.
  if (!is_there || holds_a_report(path)) return;
  expect_none_of(files_reached(files));
  if (holds_a_case_or_list(path))
    reject(path, "{} would overwrite a case or a known list; choose another name", option);
  if (holds_code_or_tensors(path))
    reject(path, "{} would overwrite code or tensors; choose another name", option);
}

}  // namespace kernfuzz
