#include "cases/error.hpp"
#include "cli/commands.hpp"
#include "cli/target_options.hpp"
#include "cli/text.hpp"

namespace kernfuzz {
namespace {

int write_adapter(const Path& prefix, const std::string& op, const std::string& out) {
  if (std::error_code error; std::filesystem::exists(out, error))
    reject(out, "it exists already, and is left as it is");
  if (!is_source_file(out) || out.ends_with(".c"))
    reject(out, "the name of a C++ adapter ends in .cpp, .cc or .cxx");
  const Path example = prefix / "share/kernfuzz/examples" / (op + ".cpp");
  if (!exists(example)) throw TargetError("this installation lacks " + example.string());
  write_atomically(out, read_bytes(example));
  print(fmt::format("wrote {}; try it with: {} fuzz {}\n", out, program_word(), path_word(out)));
  return kExitClean;
}

}  // namespace

void add_new_command(Command& program) {
  Command command = program.add_command("new", "Write a working adapter to start from",
                                        "kernfuzz new rms_norm --lang cpp --out my_norm.cpp");
  const auto op = std::make_shared<std::string>();
  const auto out = std::make_shared<std::string>();
  command.choice(
      "op", {kOpNames.begin(), kOpNames.end()}, "The op",
      [op](size_t index) { *op = kOpNames[index]; }, Command::Need::required);
  command.choice("--lang", {"cpp"}, "The language (default: cpp)", [](size_t) {});
  command.text("--out", "FILE", "The file to create", *out, Command::Need::required);
  command.on_run([=] { return write_adapter(own_prefix(), *op, *out); });
}

}  // namespace kernfuzz
