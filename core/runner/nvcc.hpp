// How CUDA sources are built, so that one plugin serves a GPU and the emulator.
#pragma once

#include "core/base/files.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

/// $NVCC, or else the nvcc in $CUDA_HOME, $CUDA_PATH or $PATH; then the flags for both compiling
/// and linking that `given` does not override. Throws TargetError if there is no nvcc.
Names nvcc_command(const Names& given, const std::string& arch);
/// More flags for compiling C++ or CUDA, likewise.
Names nvcc_language_flags(const Names& given);
/// More flags for linking, with which the plugin finds the runtime of this nvcc.
Names nvcc_link_flags(const Names& command);

/// nvcc hands paths to a shell. Throws InputError if one would not arrive as it is.
void expect_fit_for_nvcc(const Path& path);

/// The program that this name starts; empty if there is none.
Path find_on_path(const std::string& name);
/// A program of the CUDA toolkit; empty if there is none.
Path find_cuda_tool(const std::string& name);

}  // namespace kernfuzz
