#include "core/runner/compile_object.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <regex>
#include <set>

#include "core/cases/fill.hpp"
#include "core/runner/compile_cache.hpp"
#include "core/runner/compile_flags.hpp"
#include "core/runner/nvcc.hpp"
#include "core/runner/worker.hpp"

namespace kernfuzz {
namespace {

namespace fs = std::filesystem;

// Hashing a compiler would take longer than preprocessing does.
constexpr uintmax_t kLargestHashedFile = uintmax_t{4} << 20U;

struct Preprocessed {
  std::string transcript;  ///< What the compiler says that it runs, and where it searches.
  std::set<Path> texts;    ///< nvcc has one for the host, and one for each architecture.
  uint64_t text_hash = 0;
  Names inputs;
  Names assembled;       ///< Files that inline assembly reads, which no preprocessor lists.
  bool is_whole = true;  ///< False if it reads one whose name cannot be told.
};

// asm(".incbin \"table.bin\"")
void find_assembled_files(std::string_view text, Preprocessed& result) {
  for (const std::string_view directive : {".incbin", ".include \\\""}) {
    for (size_t at = 0; (at = text.find(directive, at)) != std::string_view::npos; ++at) {
      const Names parts = split_at(text.substr(at, text.find('\n', at) - at), "\\\"");
      const auto file = std::ranges::find_if(parts, [](const std::string& part) {
        std::error_code error;
        return fs::is_regular_file(part, error);
      });
      if (file == parts.end()) result.is_whole = false;
      if (file != parts.end()) result.assembled.push_back(*file);
    }
  }
}

Preprocessed preprocess(const Toolchain& tools, const Names& arguments, const Path& work) {
  const std::string rule = work / "rule.d";
  const Names keep{"--keep", "--keep-dir", work};
  // nvcc's -E leaves out the host's pass.
  const Names phase = tools.is_nvcc ? concatenated({{"-M", "-Xcompiler=-v,-dD"}, keep})
                                    : Names{"-E", "-v", "-MD", "-o", work / "text.ii"};
  ProgramResult run = tools.run(concatenated({arguments, phase, {"-MT", "object", "-MF", rule}}),
                                Capture::output_and_errors);
  const Names compile = concatenated({arguments, {"-c", "-o", work / "object.o"}});
  if (run.status != 0 || !fs::exists(rule)) {
    tools.build(compile, arguments.back(), Capture::nothing);  // for its errors, without the rest
    throw TargetError(fmt::format("the compiler could not list the headers of {}:\n{}",
                                  arguments.back(), run.output));
  }
  Preprocessed result{.transcript = std::move(run.output),
                      .inputs = parse_depfile(read_bytes(rule))};
  if (tools.is_nvcc) {
    result.transcript += tools.build(concatenated({compile, {"--dryrun"}, keep}), arguments.back(),
                                     Capture::output_and_errors);
  }
  for (const Path& file : fs::directory_iterator(work)) {
    if (file.extension() == ".ii" || file.extension() == ".i") result.texts.insert(file);
  }
  if (result.texts.empty())
    throw TargetError(fmt::format("the compiler did not preprocess {}", arguments.back()));
  for (const Path& file : result.texts) {
    const std::string text = read_bytes(file);
    result.text_hash = split_mix(result.text_hash, hash_text(text));
    find_assembled_files(text, result);
  }
  result.inputs = concatenated({result.inputs, result.assembled});
  return result;
}

/// Without what differs from one run to the next, and with each program as a path.
Names words_of_transcript(std::string transcript, const std::string& work) {
  for (size_t at = 0; (at = transcript.find(work, at)) != std::string::npos;)
    transcript.erase(at, work.size());
  std::erase_if(transcript, [](char c) { return c == '"' || c == '\''; });
  Names words;
  for (const std::string& line : split_at(transcript, "\n")) {
    if (line.starts_with("#$ PATH=")) continue;
    const Names parts = split_at(line, " ");
    if (parts.size() > 1 && parts[0] == "#$") words.push_back(find_on_path(parts[1]));
    // GCC hands options on in temporary files.
    std::ranges::copy_if(parts, std::back_inserter(words), [](const std::string& word) {
      std::error_code error;
      return !word.starts_with('@') || fs::exists(word.substr(1), error);
    });
  }
  return words;
}

uint64_t stamp_of(const std::string& file) {
  std::error_code error;
  const uintmax_t size = fs::file_size(file, error);
  if (size <= kLargestHashedFile && access(file.c_str(), R_OK) == 0)
    return hash_text(read_bytes(file));
  return split_mix(size, fs::last_write_time(file, error).time_since_epoch().count());
}

uint64_t key_of(const Names& command, const Preprocessed& preprocessed, const Path& work) {
  Names words = concatenated({command, words_of_transcript(preprocessed.transcript, work)});
  for (const std::string& word : command) words.push_back(find_on_path(word));
  // GCC compiles with a precompiled header, and preprocesses without it.
  Names files = concatenated({files_named_in(words), preprocessed.assembled});
  for (const std::string& header : preprocessed.inputs) {
    if (std::error_code error; fs::exists(header + ".gch", error)) files.push_back(header + ".gch");
  }
  // Line information holds the working folder.
  uint64_t key = hash_text(fmt::format("{} {:?}", words, fs::current_path().string()));
  for (const std::string& file : files) key = split_mix(key, stamp_of(file));
  return split_mix(key, preprocessed.text_hash);
}

Names include_folders_in(const std::string& transcript) {
  Names folders;
  bool is_listing = false;
  for (const std::string& line : split_at(transcript, "\n")) {
    if (is_listing && line.starts_with(' ') && !contains(folders, line.substr(1)))
      folders.push_back(line.substr(1));
    is_listing = line.starts_with("#include ") || (is_listing && line.starts_with(' '));
  }
  return folders;
}

bool was_written_since(const Names& files, fs::file_time_type start) {
  return std::ranges::any_of(files, [&](const std::string& file) {
    std::error_code error;
    const auto written = fs::last_write_time(file, error);
    return error || (written > start && written <= fs::file_time_type::clock::now());
  });
}

/// As -Wall and -Xcompiler=-Wshadow do, and -Wno-unused and -Wl,-s do not.
bool asks_for_warnings(const std::string& flag) {
  static const std::regex pattern("(^|[=,])-W(?!no-|[alp],)");
  return std::regex_search(flag, pattern);
}

Path made_folder(const Path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  mark_used(folder);
  return folder;
}

}  // namespace

CompiledObject compile_object(const Toolchain& tools, const Names& flags,
                              const std::string& source) {
  const WorkFolder work;
  const auto started = fs::file_time_type::clock::now();
  const Names arguments = concatenated({flags, {source}});
  const Names command = concatenated({tools.command, arguments});
  const Preprocessed preprocessed = preprocess(tools, arguments, work.path());
  std::vector<Path> device_texts;
  std::ranges::copy_if(preprocessed.texts, std::back_inserter(device_texts),
                       [](const Path& text) { return text.string().ends_with(".cpp1.ii"); });

  const Path objects = cache_root() / "objects";
  const uint64_t key = key_of(command, preprocessed, work.path());
  const Path used_once = objects / work.path().filename();
  Path folder =
      made_folder(preprocessed.is_whole ? objects / fmt::format("{:016x}", key) : used_once);
  const Descriptor lock(open(folder.c_str(), O_RDONLY | O_CLOEXEC),
                        ("cannot build in " + folder.string()).c_str());
  flock(lock.get(), LOCK_EX);
  if (!fs::exists(folder / "object.o")) {
    fmt::print(stderr, "kernfuzz: compiling {:?}\n", source);
    remove_unused(objects);
    const Path object = work.path() / "object.o";
    tools.build(concatenated({arguments, {"-c", "-o", object}}), source,
                std::ranges::any_of(flags, asks_for_warnings) ? Capture::nothing
                                                              : Capture::output_and_errors);
    // A file that was saved meanwhile may be in the object and not in its key.
    if (was_written_since(preprocessed.inputs, started)) folder = made_folder(used_once);
    for (const Path& text : device_texts) fs::rename(text, folder / text.filename());
    fs::rename(object, folder / "object.o");
  }

  CompiledObject result{folder / "object.o", preprocessed.inputs};
  if (device_texts.empty()) return result;
  result.device = {concatenated({{"env"}, tools.environment, command}),
                   include_folders_in(preprocessed.transcript)};
  for (const Path& text : device_texts)
    result.device->preprocessed.push_back(folder / text.filename());
  return result;
}

}  // namespace kernfuzz
