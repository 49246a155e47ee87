#include "core/runner/compile_toolchain.hpp"

#include <unistd.h>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/runner/nvcc.hpp"
#include "core/runner/worker.hpp"

namespace kernfuzz {
namespace {

// CXX may be several words, as in "ccache g++". The compiler that built this program goes with the
// C++ library that its worker loads, so it is the next best.
Names host_compiler() {
  Names words = split_words("CXX", variable("CXX"));
  if (words.empty())
    words.emplace_back(access(KERNFUZZ_COMPILER, X_OK) == 0 ? KERNFUZZ_COMPILER : "c++");
  return words;
}

}  // namespace

ProgramResult Toolchain::run(const Names& arguments, Capture capture) const {
  return run_program(concatenated({command, arguments}), environment, capture,
                     is_nvcc ? "; set NVCC" : "; set CXX");
}

std::string Toolchain::build(const Names& arguments, const Path& source, Capture capture) const {
  ProgramResult result = run(arguments, capture);
  if (result.status == 0) return std::move(result.output);
  if (capture == Capture::output_and_errors) fmt::print(stderr, "{}", result.output);
  throw TargetError(fmt::format("{} did not build; the compiler {}", source.string(),
                                ending_text(result.status)));
}

Toolchain toolchain_for(const Path& source, const BuildOptions& options) {
  // ccache misses a new header that shadows another, and its stale object would be kept here.
  Names environment = concatenated({options.environment, {"CCACHE_DISABLE=1"}});
  if (!needs_nvcc(source, options)) {
    // Clang warns of a flag for the linker when it compiles, and -Werror would stop it. GCC takes
    // any -Wno-.
    const Names common{"-O2", "-fPIC", "-Wno-unused-command-line-argument"};
    return {.command = host_compiler(),
            .environment = environment,
            .for_cpp = concatenated({{"-std=gnu++20"}, common}),
            .for_c = concatenated({{"-std=gnu17"}, common}),
            .for_linking = {"-Wl,--trace,--trace"}};
  }
  for (const std::string& flag : options.flags) {
    if (flag.starts_with("-fsanitize="))
      reject(flag,
             "it is not for CUDA source; the emulator checks memory, and on a GPU `replay "
             "--compute-sanitizer` does");
  }
  // nvcc puts "ITS_FOLDER:" before this, and its tools would take an empty rest for the working
  // folder.
  if (variable("LD_LIBRARY_PATH").empty()) environment.emplace_back("LD_LIBRARY_PATH=/dev/null");
  const Names nvcc = nvcc_command(options.flags, options.cuda_arch);
  return {.is_nvcc = true,
          .command = nvcc,
          .environment = environment,
          .for_cpp = nvcc_language_flags(options.flags),
          .for_c = {"-Xcompiler=-O2"},
          .for_linking = concatenated({nvcc_link_flags(nvcc), {"-Xlinker=--trace,--trace"}})};
}

}  // namespace kernfuzz
