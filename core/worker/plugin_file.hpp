// What can be told from a plugin's file before it is loaded.
#pragma once

namespace kernfuzz {

struct PluginFile {
  bool holds_cuda = false;      ///< nvcc compiled some of it.
  bool shared_runtime = false;  ///< It names a libcudart.so.
  bool links_driver = false;

  bool uses_cuda() const { return holds_cuda || links_driver; }
};

/// All false for a file that is not a 64-bit ELF file; loading it will say why.
PluginFile inspect_plugin(const char* path);

}  // namespace kernfuzz
