#include "cli/export/build_command.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "cli/report/text.hpp"
#include "core/runner/nvcc.hpp"
#include "core/runner/run_program.hpp"

namespace kernfuzz {
namespace {

/// Each after a space. One that names a place within the working folder gets a relative path.
std::string flag_words(const Names& flags) {
  const std::string own = (std::filesystem::current_path() / "").string();
  std::string words;
  for (std::string flag : flags) {
    if (const size_t at = flag.find('/');
        own != "/" && at != std::string::npos && at == flag.find(own))
      flag.replace(at, own.size(), "./");
    words += " " + shell_word(flag);
  }
  return words;
}

std::string host_commands(Names files, const Names& flags, const std::string& include) {
  Names c_flags = flags;
  std::erase_if(c_flags, [](const std::string& flag) { return flag.starts_with("-std=c++"); });
  const std::string compiler = "${CXX:-c++} -O2 -fPIC " + include;
  std::string commands;
  for (size_t i = 0; i < files.size(); ++i) {
    const bool is_c = files[i].ends_with(".c");
    files[i] = path_word(files[i]);
    if (!is_c) continue;
    const std::string object = fmt::format("\"$OUT/{}.o\"", i);
    commands += fmt::format("{} -std=gnu17{} -x c -c {} -o {} && ", compiler, flag_words(c_flags),
                            std::exchange(files[i], object), object);
  }
  return fmt::format("{}{} -std=gnu++20 -shared -o \"$OUT/kernel.so\" {}{}", commands, compiler,
                     fmt::join(files, " "), flag_words(flags));
}

std::string cuda_command(Names files, const Target& target, const std::string& include) {
  const Names& flags = target.build.flags;
  Names own = concatenated({nvcc_command(flags, target.device.arch), nvcc_language_flags(flags)});
  // What comes before the first flag is this machine's nvcc.
  own.erase(own.begin(), std::ranges::find(own, "-forward-unknown-to-host-compiler"));
  for (std::string& file : files) file = path_word(file);
  // The library must find the runtime of the toolkit that built it.
  return fmt::format(
      R"sh(CUDA=$(dirname "$(command -v ${{NVCC:-nvcc}})")/.. && ${{NVCC:-nvcc}}{} {} -shared )sh"
      R"sh(-Xlinker "-rpath=$CUDA/lib64:$CUDA/lib" -o "$OUT/kernel.so" {}{})sh",
      flag_words(own), include, fmt::join(files, " "), flag_words(flags));
}

}  // namespace

std::string build_command(const ExportRequest& request) {
  const Target& target = request.target;
  const BuildOptions& build = target.build;
  // Flags may name files, from the folder in which they were typed.
  const Path base = build.flags.empty() ? request.folder : std::filesystem::current_path();
  Names files = concatenated({{file_of(target)}, build.sources});
  for (std::string& file : files) {
    file = path_from(base, file);
    if (file.starts_with('@')) file.insert(0, "./");
  }
  const std::string include = fmt::format("-I\"$HERE/{}\"", kHeadersFolder);
  return fmt::format("cd \"$HERE\"/{} && {}", shell_word(path_from(request.folder, base / ".")),
                     needs_nvcc(file_of(target), build)
                         ? cuda_command(files, target, include)
                         : host_commands(files, build.flags, include));
}

}  // namespace kernfuzz
