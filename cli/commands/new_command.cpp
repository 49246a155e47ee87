#include <fmt/ranges.h>

#include <algorithm>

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

struct NewArguments {
  std::string op;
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
  const Path example = prefix / "share/kernfuzz/examples" /
                       fmt::format("{}{}{}", language.prefix, arguments.op, language.endings[0]);
  if (!exists(example)) throw TargetError("this installation lacks " + example.string());
  write_atomically(out, read_bytes(example));
  print(fmt::format("wrote {}; try it with: {} fuzz {}\n", out, program_word(), path_word(out)));
  return kExitClean;
}

}  // namespace

void add_new_command(Command& program) {
  Command command = program.add_command("new", "Write a working adapter to start from",
                                        "kernfuzz new rms_norm --lang python --out my_norm.py");
  const auto a = std::make_shared<NewArguments>();
  Names ops;
  for (const Op& op : all_ops()) ops.emplace_back(op.name);
  command.choice(
      "op", ops, "The op", [a, ops](size_t index) { a->op = ops[index]; }, Command::Need::required);
  Names languages;
  for (const AdapterLanguage& language : adapter_languages()) languages.emplace_back(language.name);
  command.choice("--lang", languages, "The language (default: that of --out)",
                 [a](size_t index) { a->language = index; });
  command.text("--out", "FILE", "The file to create", a->out, Command::Need::required);
  command.on_run([a] { return write_adapter(own_prefix(), *a); });
}

}  // namespace kernfuzz
