#include "core/runner/compile_flags.hpp"

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/base/words.hpp"
#include "core/runner/run_program.hpp"

namespace kernfuzz {
namespace {

constexpr int kMaxResponseFiles = 1000;

bool names_a_file(const std::string& word) {
  std::error_code error;
  return std::filesystem::is_regular_file(word, error);
}

}  // namespace

Names expand_response_files(const Names& flags,
                            const std::function<std::string(const std::string&)>& locate) {
  Names expanded;
  Names pending(flags.rbegin(), flags.rend());
  for (int files = 0; !pending.empty();) {
    const std::string flag = std::move(pending.back());
    pending.pop_back();
    // The linker's own file holds the linker's options.
    if (!flag.starts_with('@') || (!expanded.empty() && expanded.back().starts_with("-X"))) {
      expanded.push_back(flag);
      continue;
    }
    const std::string file = locate ? locate(flag.substr(1)) : flag.substr(1);
    if (!names_a_file(file)) reject(flag, "no such file of flags");
    if (++files > kMaxResponseFiles) reject(flag, "this file of flags includes itself");
    const Names words = split_words(flag, read_text(file));
    pending.insert(pending.end(), words.rbegin(), words.rend());
  }
  return expanded;
}

Names flags_for_compiling(const Names& flags) {
  Names kept;
  for (size_t i = 0; i < flags.size(); ++i) {
    const std::string& flag = flags[i];
    if (contains(std::array{"-L", "-l", "-Xlinker", "--linker-options"}, flag)) {
      ++i;
    } else if (flag.starts_with("-X") && flag.find('=') == std::string::npos &&
               i + 1 < flags.size()) {
      kept.insert(kept.end(), {flag, flags[++i]});
    } else if (flag.starts_with('-')) {
      // nvcc's own -lineinfo is no library.
      const bool links = (flag.starts_with("-l") && flag != "-lineinfo") ||
                         flag.starts_with("-L") || flag.starts_with("-Wl,") ||
                         flag.starts_with("-Xlinker=");
      if (!links) kept.push_back(flag);
    } else if (!is_binary_file(flag) || !names_a_file(flag)) {
      kept.push_back(flag);
    }
  }
  return kept;
}

bool is_binary_file(const Path& path) {
  return contains(std::array{".a", ".o", ".so", ".cubin", ".fatbin"}, path.extension().string()) ||
         path.filename().string().find(".so.") != std::string::npos;
}

Names files_named_in(const Names& words) {
  Names files;
  for (const std::string& word : words) {
    for (std::string part : names_a_file(word) ? Names{word} : split_at(word, "=,")) {
      if (part.starts_with('@')) part.erase(0, 1);
      if (part.starts_with("-T")) part.erase(0, 2);  // a linker script
      if (names_a_file(part) && !contains(files, part)) files.push_back(part);
    }
  }
  return files;
}

}  // namespace kernfuzz
