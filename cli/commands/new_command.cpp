#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "cli/commands/commands.hpp"
#include "cli/commands/target_options.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"

namespace kernfuzz {
namespace {

struct AdapterLanguage {
  std::string_view name;
  std::string_view title;
  std::string_view prefix;  ///< Of its examples.
  Names endings;            ///< The first is that of its examples.
};

const std::vector<AdapterLanguage>& adapter_languages() {
  static const std::vector<AdapterLanguage> all{
      {"cpp", "C++ adapter", "", {".cpp", ".cc", ".cxx"}},
      {"cuda", "CUDA adapter", "", {".cu"}},
      {"python", "Python target", "", {".py"}},
      {"triton", "Triton target", "triton_", {".py"}},
      {"extension", "PyTorch extension", "extension_", {".py"}}};
  return all;
}

Path examples_folder(const Path& prefix) { return prefix / "share/kernfuzz/examples"; }

/// Null if the file is no example. Of the languages that share an ending, the later has a prefix.
const AdapterLanguage* language_of(const Path& example) {
  const AdapterLanguage* found = nullptr;
  for (const AdapterLanguage& language : adapter_languages()) {
    if (example.extension() == language.endings[0] &&
        example.filename().string().starts_with(language.prefix))
      found = &language;
  }
  return found;
}

/// The installed examples: for each name, its file in each language that has it.
using Examples = std::map<std::string, std::map<std::string_view, Path>>;

Examples examples_in(const Path& prefix) {
  Examples examples;
  std::error_code absent;
  for (const Path& file : std::filesystem::directory_iterator(examples_folder(prefix), absent)) {
    if (const AdapterLanguage* language = language_of(file))
      examples[file.stem().string().substr(language->prefix.size())][language->name] = file;
  }
  return examples;
}

Path find_example(const Path& prefix, const std::string& name, const AdapterLanguage& language) {
  const Examples examples = examples_in(prefix);
  Names others;
  for (const auto& [other, files] : examples) {
    if (files.contains(language.name)) others.push_back(other);
  }
  if (others.empty()) {
    throw TargetError(fmt::format("this installation has no {} in {}", language.title,
                                  examples_folder(prefix).string()));
  }
  if (contains(others, name)) return examples.at(name).at(language.name);
  const std::string elsewhere =
      examples.contains(name) ? fmt::format(", but --lang {} has one",
                                            fmt::join(std::views::keys(examples.at(name)), " or "))
                              : "";
  reject(name, "there is no {} of that name{}. There are: {}", language.title, elsewhere,
         fmt::join(others, ", "));
}

struct NewArguments {
  std::string name;
  std::string out;
  std::optional<size_t> language;  ///< If absent, the name of the file decides.
};

int write_adapter(const Path& prefix, const NewArguments& arguments) {
  const std::string& out = arguments.out;
  if (std::error_code error; std::filesystem::exists(out, error))
    reject(out, "it exists already, and is left as it is");
  const auto& all = adapter_languages();
  const auto fits = [&](const AdapterLanguage& own) {
    return contains(own.endings, Path(out).extension());
  };
  const auto first_fit = std::ranges::find_if(all, fits);
  const AdapterLanguage& language =
      all[arguments.language.value_or(first_fit == all.end() ? 0 : first_fit - all.begin())];
  if (!fits(language))
    reject(out, "the name of a {} ends in {}", language.title, fmt::join(language.endings, " or "));
  write_atomically(out, read_bytes(find_example(prefix, arguments.name, language)));
  print(fmt::format("wrote {}; try it with: {} fuzz {}\n", out, program_word(), path_word(out)));
  return kExitClean;
}

}  // namespace

void add_new_command(Command& program) {
  Command command = program.add_command(
      "new", "Write a working adapter to start from",
      fmt::format("kernfuzz new {} --lang python --out my_kernel.py", all_ops().front().name));
  const auto a = std::make_shared<NewArguments>();
  const Examples examples = examples_in(own_prefix());
  command.text(
      "name", "NAME",
      fmt::format("An op, or another example: {}", fmt::join(std::views::keys(examples), ", ")),
      a->name, Command::Need::required);
  Names languages;
  for (const AdapterLanguage& language : adapter_languages()) languages.emplace_back(language.name);
  command.choice("--lang", languages, "The language (default: that of --out)",
                 [a](size_t index) { a->language = index; });
  command.text("--out", "FILE", "The file to create", a->out, Command::Need::required);
  command.on_run([a] { return write_adapter(own_prefix(), *a); });
}

}  // namespace kernfuzz
