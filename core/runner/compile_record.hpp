// What went into a plugin, as the compiler and the linker told it. It is kept beside the plugin.
#pragma once

#include "core/base/files.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

/// One source that has device code.
struct DeviceSource {
  Names command;          ///< Compiles it, given a phase and an output.
  Names include_folders;  ///< In the order of the search.
  Names preprocessed;     ///< A file for each architecture. Macro definitions are kept in them.
};

struct BuildRecord {
  Names inputs;  ///< Every file that was read but kernfuzz's own headers. The main source is first.
  std::vector<DeviceSource> device_sources;
};

inline Path record_file(const Path& plugin) { return plugin.string() + ".record"; }

std::string encode_record(const BuildRecord& record);
/// Empty for a plugin that was not built from source.
BuildRecord read_record(const Path& plugin);

}  // namespace kernfuzz
