#include "fuzz/verify/device_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/runner/compile_record.hpp"
#include "core/runner/run_program.hpp"
#include "emulator/library_files.hpp"
#include "fuzz/verify/outline_tokens.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

/// The number that follows the first `marker`; 0 if there is none.
int64_t number_after(std::string_view text, std::string_view marker) {
  int64_t number = 0;
  if (const size_t at = text.find(marker); at != std::string_view::npos) {
    text.remove_prefix(at + marker.size());
    std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), number);
  }
  return number;
}

/// The first string in quotes, with C's escapes.
std::string quoted_path_in(std::string_view line) {
  std::string path;
  for (size_t i = line.find('"') + 1; i < line.size() && line[i] != '"'; ++i) {
    const bool is_escape = line[i] == '\\' && i + 1 < line.size();
    const std::string_view digits = is_escape ? line.substr(++i, 3) : "";
    unsigned char byte = 0;
    const char* first = std::to_address(digits.begin());
    const char* stop = std::from_chars(first, first + digits.size(), byte, 8).ptr;
    path += stop == first ? line[i] : static_cast<char>(byte);
    if (stop != first) i += stop - first - 1;
  }
  return path;
}

/// Of one text for each architecture, that which the device takes: the newest that is not too new,
/// or else the oldest.
std::string text_for_arch(const Names& files, int64_t wanted,
                          const std::function<int64_t(std::string_view)>& arch_of) {
  std::map<int64_t, std::string> texts;
  for (const std::string& file : files) {
    std::string text = read_bytes(file);
    const int64_t arch = arch_of(text);
    texts[arch] = std::move(text);
  }
  const auto newer = texts.upper_bound(wanted);
  return std::move((newer == texts.begin() ? newer : std::prev(newer))->second);
}

struct DevicePass {
  std::map<Path, LineSet> kept;
  QualifierMacros macros;
};

void note_macro(std::string_view definition, QualifierMacros& macros) {
  // One with a brace is a whole function, and qualifies nothing that follows it.
  if (definition.find('{') != std::string_view::npos) return;
  const std::vector<SourceToken> tokens = tokens_of(definition, Syntax::cpp);
  std::set<std::string> qualifiers;
  for (size_t i = 1; i < tokens.size(); ++i) {
    if (contains(std::array{"__global__", "__device__", "__host__"}, tokens[i].text))
      qualifiers.emplace(tokens[i].text);
    if (const auto inner = macros.find(tokens[i].text); inner != macros.end())
      qualifiers.insert(inner->second.begin(), inner->second.end());
  }
  if (!qualifiers.empty()) macros[std::string(tokens[0].text)] = qualifiers;
}

// `# 12 "norm.cu"` says where the next line is from.
void read_preprocessed(std::string_view text, DevicePass& pass) {
  std::map<std::string, LineSet> kept;
  LineSet* lines = &kept[""];
  for (int64_t number = 0; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.starts_with("# ")) {
      lines = &kept[quoted_path_in(line)];
      number = number_after(line, "# ") - 1;
    } else if (line.find_first_not_of(" \t\r") != std::string_view::npos) {
      lines->insert(number);
      if (line.starts_with("#define ")) note_macro(line.substr(8), pass.macros);
    }
  }
  for (auto& [file, own] : kept) {
    if (std::error_code error; fs::is_regular_file(file, error))
      pass.kept[real_path(file)].merge(own);
  }
}

// With -G, all that the front end keeps has a line: `if constexpr` and templates are decided, and
// nothing is merged.
void add_unoptimised_lines(const DeviceSource& source, int64_t arch,
                           std::map<Path, LineSet>& lines) {
  const WorkFolder work;
  Names command = concatenated(
      {source.command,
       {"-G", "-w", "-fatbin", "--keep", "--keep-dir", work.path(), "-o", work.path() / "out"}});
  std::erase(command, "-lineinfo");
  // It matters not if ptxas then fails, as it may for too many registers.
  const std::string output = run_program(command, {}, Capture::output_and_errors).output;
  Names files;
  for (const fs::directory_entry& entry : fs::directory_iterator(work.path())) {
    if (entry.path().extension() == ".ptx") files.push_back(entry.path());
  }
  if (files.empty()) throw TargetError("nvcc -G failed:\n" + output);
  const std::string ptx = text_for_arch(
      files, arch, [](std::string_view text) { return number_after(text, ".target sm_"); });
  std::map<int64_t, LineSet> by_number;
  std::map<int64_t, Path> names;
  for (const std::string& line : split_at(ptx, "\n")) {
    if (line.starts_with("\t.file\t"))
      names[number_after(line, ".file\t")] = Path(quoted_path_in(line)).filename();
    if (line.starts_with("\t.loc\t"))
      by_number[number_after(line, ".loc\t")].insert(number_after(line, " "));
  }
  for (const auto& [number, name] : names) lines[name].merge(by_number[number]);
}

/// The header that a skipped #include would have read; empty if there is none.
Path find_header(const std::string& name, const Path& includer, const BuildRecord& record) {
  Names folders{includer.parent_path()};
  for (const DeviceSource& source : record.device_sources)
    folders = concatenated({folders, source.include_folders});
  for (const std::string& folder : folders) {
    const Path header = Path(folder) / name;
    if (std::error_code error; fs::is_regular_file(header, error)) return real_path(header);
  }
  return {};
}

/// Of the compiler or the system: a large share of any build, and no part of a patch.
bool is_installed(const Path& file, const Origin& origin) {
  if (file.string().find("/site-packages/") != std::string::npos) return true;
  if (origin.revision && file.string().starts_with(origin.revision->root().string())) return false;
  return file.string().starts_with("/usr/include/") || file.string().starts_with("/usr/lib/") ||
         emulator::is_library_file(file.string());
}

DeviceCode cuda_code_of(const NamedTarget& named, const std::string& arch_name) {
  const BuildRecord record = read_record(named.target.plugin);
  const int64_t arch = number_after(arch_name, "sm_");
  DeviceCode code{arch_name};
  DevicePass pass;
  for (const DeviceSource& source : record.device_sources) {
    const auto arch_of = [](std::string_view text) {
      return number_after(text, "#define __CUDA_ARCH__ ") / 10;
    };
    const std::string text = text_for_arch(source.preprocessed, arch, arch_of);
    code.arch = fmt::format("sm_{}", arch_of(text));
    read_preprocessed(text, pass);
  }
  std::vector<std::pair<Path, Skipped>> queue;
  queue.reserve(pass.kept.size());
  for (const auto& [file, lines] : pass.kept) queue.emplace_back(file, Skipped::no);
  for (size_t i = 0; i < queue.size(); ++i) {
    const auto [file, skipped] = queue[i];
    if (file.empty() || code.files.contains(file) || is_installed(file, named.origin)) continue;
    const std::string text = read_bytes(file);
    // Its lines would not be those of the compiler's tables.
    if (text.starts_with("#line ") || text.find("\n#line ") != std::string::npos) continue;
    code.files[file] = outline_cuda(text, pass.kept[file], pass.macros, skipped);
    for (const SourceStatement& statement : code.files[file].statements) {
      if (statement.kind == StatementKind::include && statement.skipped != Skipped::no)
        queue.emplace_back(find_header(statement.name, file, record), statement.skipped);
    }
  }
  code.compile = [record, arch] {
    std::map<Path, LineSet> lines;
    for (const DeviceSource& source : record.device_sources)
      add_unoptimised_lines(source, arch, lines);
    return lines;
  };
  return code;
}

// To load a kernel, Triton reads each stage of it from its cache. The first is NAME.source, in
// which each operation has a `loc("/my/norm.py":12:4)`.
DeviceCode triton_code_of(const NamedTarget& named, const std::string& arch) {
  DeviceCode code{arch};
  const Names read = named.origin.files_read();
  std::map<Path, LineSet> lines;
  for (const Path& file : std::set<Path>(read.begin(), read.end())) {
    std::error_code error;
    if (!fs::is_regular_file(file, error)) continue;
    if (file.extension() == ".source") {
      for (const std::string& line : split_at(read_bytes(file), "\n")) {
        if (line.starts_with("#loc"))
          lines[Path(quoted_path_in(line)).filename()].insert(number_after(line, "\":"));
      }
    }
    if (file.extension() != ".py" || is_installed(file, named.origin)) continue;
    const std::string text = read_bytes(file);
    if (text.find("jit") != std::string::npos) code.files[real_path(file)] = outline_triton(text);
  }
  if (!lines.empty()) code.compile = [lines] { return lines; };
  return code;
}

}  // namespace

DeviceCode device_code_of(const NamedTarget& named) {
  const Target& target = named.target;
  if (target.device.kind == DeviceKind::cpu) return {};
  const std::string arch = versions_of(target)["arch"];
  return target.python ? triton_code_of(named, arch) : cuda_code_of(named, arch);
}

}  // namespace kernfuzz
