#include "core/runner/compile.hpp"

#include <sys/utsname.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "core/cases/fill.hpp"
#include "core/runner/compile_cache.hpp"
#include "core/runner/compile_flags.hpp"
#include "core/runner/compile_object.hpp"
#include "core/runner/nvcc.hpp"
#include "core/runner/worker.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

// Clang leaves a sanitizer's runtime out of a shared library. Its ASan runtime has UBSan in it too.
// GCC knows none of Clang's names, and links UBSan by itself.
std::string sanitizer_runtime(const Toolchain& tools, const Names& flags, const Path& source) {
  const auto asks_for = [&](std::string_view name) {
    return std::ranges::any_of(flags, [&](const std::string& flag) {
      return flag.starts_with("-fsanitize=") && flag.find(name) != std::string::npos;
    });
  };
  if (!asks_for("address") && !asks_for("undefined")) return "";
  utsname machine{};
  uname(&machine);
  for (const std::string& name : {fmt::format("libclang_rt.asan-{}.so", machine.machine),
                                  std::string("libclang_rt.asan.so"), std::string("libasan.so")}) {
    std::string path = tools.build({"-print-file-name=" + name}, source, Capture::output);
    path.erase(path.find_last_not_of('\n') + 1);
    if (path.starts_with('/')) return path;
  }
  throw TargetError(fmt::format("{} has no shared AddressSanitizer runtime", tools.command.back()));
}

Names flags_for_source(const std::string& source, const Toolchain& tools,
                       const BuildOptions& options, const Path& include_dir) {
  const bool is_c = source.ends_with(".c");
  Names flags = flags_for_compiling(options.flags);
  std::erase_if(flags,
                [&](const std::string& flag) { return is_c && flag.starts_with("-std=c++"); });
  // GCC and Clang both have these two.
  if (options.coverage)
    flags.insert(flags.end(), {"-fsanitize-coverage=trace-pc", "-fsanitize-coverage=trace-cmp"});
  // Last, or it would apply to a file for the linker among the flags.
  const auto names_language = [](const std::string& flag) { return flag.starts_with("-x"); };
  if (is_c && !tools.is_nvcc && std::ranges::none_of(flags, names_language))
    flags.emplace_back("-xc");
  return concatenated({is_c ? tools.for_c : tools.for_cpp, {"-I" + include_dir.string()}, flags});
}

// A member of an archive is "(libk.a)k.o" to GNU ld, and "libk.a(k.o)" to the others. Old versions
// of GNU ld give a library as "-lk (libk.so)".
Names files_in_trace(const std::string& trace) {
  Names files;
  for (const std::string& line : split_at(trace, "\n")) {
    const size_t last = line.rfind('(');
    const std::string inner =
        last == std::string::npos ? "" : line.substr(last + 1, line.rfind(')') - last - 1);
    for (const std::string& file : {line, line.substr(0, last), inner}) {
      if (std::error_code error; !fs::is_regular_file(file, error)) continue;
      add_once(files, file);
      break;
    }
  }
  return files;
}

/// Compiles what it must, and links every time: only the linker knows which libraries it would
/// take.
BuildRecord compile_and_link(const Toolchain& tools, const Names& sources,
                             const BuildOptions& options, const Path& include_dir,
                             const Path& plugin) {
  BuildRecord record{sources};
  Names objects = sources;
  for (std::string& file : objects) {
    if (!is_source_file(file)) continue;
    CompiledObject object =
        compile_object(tools, flags_for_source(file, tools, options, include_dir), file);
    std::ranges::copy_if(object.inputs, std::back_inserter(record.inputs),
                         [&](const std::string& header) {
                           return !header.starts_with((include_dir / "").string());
                         });
    if (object.device) record.device_sources.push_back(std::move(*object.device));
    file = object.file;
  }
  const std::string trace = tools.build(
      concatenated({{"-shared", "-o", plugin}, objects, tools.for_linking, options.flags}),
      sources.front(), Capture::output);
  record.inputs = concatenated({record.inputs, files_in_trace(trace),
                                files_named_in(concatenated({tools.command, options.flags}))});
  return record;
}

}  // namespace

bool is_source_file(const Path& path) {
  return contains(std::array{".cpp", ".cc", ".cxx", ".c", ".cu"}, path.extension().string());
}

bool needs_nvcc(const Path& source, const BuildOptions& options) {
  const auto is_cuda = [](const Path& file) { return file.extension() == ".cu"; };
  return is_cuda(source) || std::ranges::any_of(options.sources, is_cuda);
}

Names parse_depfile(std::string_view text) {
  Names files(1);
  for (size_t i = text.find(':') + 1; i < text.size(); ++i) {
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if ((text[i] == '\\' && (next == ' ' || next == '#')) || (text[i] == '$' && next == '$')) {
      files.back() += text[++i];
    } else if (text[i] == ' ' || text[i] == '\n' || (text[i] == '\\' && next == '\n')) {
      files.emplace_back();
    } else {
      files.back() += text[i];
    }
  }
  std::erase(files, "");
  return files;
}

Path build_plugin(const Path& source, BuildOptions options, const Path& include_dir) {
  options.flags = expand_response_files(options.flags);
  Names sources{source};
  sources.insert(sources.end(), options.sources.begin(), options.sources.end());
  for (std::string& file : sources) {
    if (std::error_code error; !fs::is_regular_file(file, error)) reject(file, "no such file");
    // A compiler would take these for an option, or for a file of options.
    if (file.starts_with('-') || file.starts_with('@')) file.insert(0, "./");
  }
  if (needs_nvcc(source, options)) {
    for (const Path& path : {include_dir, cache_root()}) expect_fit_for_nvcc(path);
    for (const std::string& file : sources) expect_fit_for_nvcc(file);
  }
  const Toolchain tools = toolchain_for(source, options);
  const WorkFolder work;
  const Path linked = work.path() / "plugin.so";
  const std::string record =
      encode_record(compile_and_link(tools, sources, options, include_dir, linked));
  const std::string runtime = sanitizer_runtime(tools, options.flags, source);

  // Each version has a name of its own, so that a rebuild never changes a run that is under way.
  const uint64_t version = split_mix(hash_text(read_bytes(linked)), hash_text(record + runtime));
  Path plugin = cache_root() / "plugins" / fmt::format("{:016x}.so", version);
  if (!runtime.empty()) write_atomically(sanitizer_note(plugin), runtime);
  if (!fs::exists(record_file(plugin))) write_atomically(record_file(plugin), record);
  if (!fs::exists(plugin)) fs::rename(linked, plugin);
  return plugin;
}

}  // namespace kernfuzz
