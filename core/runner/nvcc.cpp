#include "core/runner/nvcc.hpp"

#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/runner/device.hpp"
#include "core/runner/process.hpp"
#include "core/runner/worker.hpp"

namespace kernfuzz {
namespace {

// nvcc takes an option twice for an error, or adds the two up.
bool gives_option(const Names& flags, std::initializer_list<std::string_view> spellings) {
  return std::ranges::any_of(flags, [&](const std::string& flag) {
    return contains(spellings, flag.substr(0, flag.find('=')));
  });
}

// -arch=sm_90a would compile everything for plain sm_90 as well, where wgmma is an error.
Names architecture_flags(const std::string& arch) {
  const std::string target = compiler_target(arch);
  if (target == arch) return {"-arch=" + arch};
  const std::string ptx = "compute" + target.substr(target.find('_'));
  return {"-arch=" + ptx, fmt::format("-code={},{}", target, ptx)};
}

Path first_program(const std::vector<Path>& folders, const std::string& name) {
  for (const Path& folder : folders) {
    if (access((folder / name).c_str(), X_OK) == 0) return folder / name;
  }
  return {};
}

std::vector<Path> search_path() {
  std::vector<Path> folders;
  std::istringstream entries(variable("PATH"));
  for (std::string entry; std::getline(entries, entry, ':');) folders.emplace_back(entry);
  return folders;
}

}  // namespace

Path find_on_path(const std::string& name) { return first_program(search_path(), name); }

Path find_cuda_tool(const std::string& name) {
  std::vector<Path> folders = search_path();
  for (const char* home : {"CUDA_PATH", "CUDA_HOME"}) {
    if (!variable(home).empty()) folders.insert(folders.begin(), Path(variable(home)) / "bin");
  }
  return first_program(folders, name);
}

Names nvcc_command(const Names& given, const std::string& arch) {
  Names command = split_words("NVCC", variable("NVCC"));
  if (command.empty()) command = {find_cuda_tool("nvcc")};
  if (command.front().empty()) {
    throw TargetError(
        "CUDA source needs nvcc, and there is none on PATH. Install it (pip: kernfuzz[cuda]; "
        "conda-forge: cuda-nvcc; no GPU is needed), or set NVCC or CUDA_HOME");
  }
  command.insert(command.end(), {"-forward-unknown-to-host-compiler", "-Xcompiler=-fPIC"});
  if (!gives_option(given, {"-arch", "--gpu-architecture", "-gencode", "--generate-code"}))
    std::ranges::copy(architecture_flags(arch), std::back_inserter(command));
  if (!gives_option(given, {"-cudart", "--cudart"})) command.emplace_back("-cudart=shared");
  return command;
}

Names nvcc_language_flags(const Names& given) {
  Names flags{"-Xcompiler=-g1"};  // the emulator names the line of an unsupported call
  if (!gives_option(given, {"-std", "--std"})) flags.emplace_back("-std=c++20");
  if (!gives_option(given, {"-O", "-O0", "-O1", "-O2", "-O3", "--optimize"}))
    flags.emplace_back("-O2");
  if (!gives_option(given, {"-G", "--device-debug", "-lineinfo", "--generate-line-info"}))
    flags.emplace_back("-lineinfo");
  return flags;
}

Names nvcc_link_flags(const Names& command) {
  Names flags;
  std::error_code error;
  for (const Path word : command) {
    if (word.filename() != "nvcc") continue;
    const Path nvcc = word.has_parent_path() ? word : find_on_path(word);
    const Path toolkit = canonical(nvcc, error).parent_path().parent_path();
    for (const char* folder : {"lib64", "lib"}) {
      if (exists(toolkit / folder / "libcudart.so", error))
        flags.push_back(fmt::format(R"(-Xlinker="-rpath={}")", (toolkit / folder).string()));
    }
  }
  return flags;
}

void expect_fit_for_nvcc(const Path& path) {
  const std::string text = absolute(path).string();
  if (const size_t bad = text.find_first_of("$`\"\\\n"); bad != std::string::npos)
    reject(text, "nvcc cannot take a path that holds {:?}; rename or move it", text[bad]);
}

}  // namespace kernfuzz
