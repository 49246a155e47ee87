#include "fuzz/findings/case_folders.hpp"

#include <cctype>
#include <deque>
#include <nlohmann/json.hpp>
#include <set>

#include "core/base/json_reader.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

bool is_named_as_a_case(const Path& path) {
  std::string extension = path.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension == ".json" && path.filename() != "known.json";
}

std::set<Path> case_files_under(const Path& root) {
  std::set<Path> files;
  std::set<Path> seen;
  // Linked folders wait at the back, so that a folder with two names is listed under its own.
  for (std::deque<Path> waiting{root}; !waiting.empty();) {
    const Path folder = std::move(waiting.front());
    waiting.pop_front();
    std::error_code error;
    if (!seen.insert(fs::weakly_canonical(folder, error)).second && !error) continue;
    const std::set<fs::directory_entry> entries(fs::directory_iterator(folder, error), {});
    if (error) reject(folder.string(), "cannot list it: {}", error.message());
    for (const fs::directory_entry& entry : entries) {
      // Editors and file managers leave hidden files and folders about.
      if (entry.path().filename().string().starts_with('.')) continue;
      const bool is_folder = entry.is_directory(error);
      if (error) reject(entry.path().string(), "cannot open or follow it: {}", error.message());
      if (is_folder) {
        waiting.insert(entry.is_symlink() ? waiting.end() : waiting.begin(), entry.path());
      } else if (is_named_as_a_case(entry.path())) {
        files.insert(entry.path());
      }
    }
  }
  return files;
}

}  // namespace

std::vector<Path> case_files_in(const Names& paths) {
  std::vector<Path> files;
  for (const std::string& path : paths) {
    if (std::error_code error; !fs::is_directory(path, error)) {
      files.emplace_back(path);
      continue;
    }
    const std::set<Path> found = case_files_under(path);
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

std::vector<Path> files_named_in(const Path& path, const char* key) {
  Json json;
  try {
    if (std::error_code error; fs::is_regular_file(path, error)) json = parse_json(read_text(path));
  } catch (const InputError&) {
    return {};
  }
  std::vector<Path> files;
  for (std::vector<const Json*> waiting{&json}; !waiting.empty();) {
    const Json& node = *waiting.back();
    waiting.pop_back();
    if (!node.is_structured()) continue;
    for (const Json& child : node) waiting.push_back(&child);
    if (node.contains(key) && node[key].is_string())
      files.push_back(path.parent_path() / node[key].get<std::string>());
  }
  return files;
}

}  // namespace kernfuzz
