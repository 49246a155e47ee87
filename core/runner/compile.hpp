// Builds a plugin from source, with the objects that the cache has.
#pragma once

#include "core/base/files.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

struct BuildOptions {
  Names flags;            ///< For the compiler, when compiling and when linking.
  Names sources;          ///< More C, C++ or CUDA files, objects or libraries.
  bool coverage = false;  ///< Instruments the code for the guided engine. Results are the same.
  std::string cuda_arch = "sm_80";  ///< Unless the flags name one.
  Names environment;                ///< Each "NAME=value" is set for the compiler.
};

/// The folder for what can be made again. Throws TargetError if there is none.
Path cache_root();
/// If this file is there, it names a sanitizer's runtime that the plugin cannot load without.
inline Path sanitizer_note(const Path& plugin) { return plugin.string() + ".preload"; }

bool is_source_file(const Path& path);
/// Whether any of the sources is CUDA, in which case nvcc builds them all.
bool needs_nvcc(const Path& source, const BuildOptions& options);

/// Returns the plugin's path in the cache. The compiler's messages go to stderr as they are. Throws
/// TargetError if the build fails.
Path build_plugin(const Path& source, BuildOptions options, const Path& include_dir);

/// The prerequisites in a makefile rule that a compiler wrote.
Names parse_depfile(std::string_view text);

}  // namespace kernfuzz
