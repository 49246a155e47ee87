#include "cases/error.hpp"
#include "cli/commands.hpp"
#include "cli/target_options.hpp"
#include "cli/text.hpp"

namespace kernfuzz {
namespace {

struct NewArguments {
  std::string op;
  std::string out;
  std::optional<bool> python;  ///< If absent, the name of the file decides.
};

int write_adapter(const Path& prefix, const NewArguments& arguments) {
  const std::string& out = arguments.out;
  if (std::error_code error; std::filesystem::exists(out, error))
    reject(out, "it exists already, and is left as it is");
  const bool python = arguments.python.value_or(out.ends_with(".py"));
  if (python && !out.ends_with(".py")) reject(out, "the name of a Python target ends in .py");
  if (!python && (!is_source_file(out) || out.ends_with(".c")))
    reject(out, "the name of a C++ adapter ends in .cpp, .cc or .cxx");
  const Path example =
      prefix / "share/kernfuzz/examples" / (arguments.op + (python ? ".py" : ".cpp"));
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
  command.choice(
      "op", {kOpNames.begin(), kOpNames.end()}, "The op",
      [a](size_t index) { a->op = kOpNames[index]; }, Command::Need::required);
  command.choice("--lang", {"cpp", "python"}, "The language (default: that of --out)",
                 [a](size_t index) { a->python = index == 1; });
  command.text("--out", "FILE", "The file to create", a->out, Command::Need::required);
  command.on_run([a] { return write_adapter(own_prefix(), *a); });
}

}  // namespace kernfuzz
