#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace kernfuzz::emulator {

/// A header of CUDA, CUTLASS or Triton, which a report points past.
inline bool is_library_file(std::string_view path) {
  static constexpr std::array kFolders{
      "-linux/include/",     "/cuda/include/",   "/include/cccl/",    "/include/cub/",
      "/include/cuda/",      "/include/cuda_",   "/include/crt/",     "/include/cooperative_groups",
      "/include/sm_",        "/include/thrust/", "/include/device_",  "/include/c++/",
      "include/cute/",       "include/cutlass/", "/triton/language/", "/nvidia/cu13/include/",
      "/nvidia_cutlass_dsl/"};
  return std::any_of(kFolders.begin(), kFolders.end(), [&](std::string_view folder) {
    return path.find(folder) != std::string_view::npos;
  });
}

}  // namespace kernfuzz::emulator
