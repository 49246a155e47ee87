// How a command declares its arguments. Only this file's source sees the parsing library.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/cases/case.hpp"
#include "core/runner/process.hpp"

namespace CLI {
class App;
}

namespace kernfuzz {

/// The program, or one of its commands. Whatever an option stores into must outlive the parse.
class Command {
 public:
  using Parse = std::function<void(const std::string&)>;

  /// The whole program.
  Command(const std::string& description, const std::string& footer);

  Command add_command(const std::string& name, const std::string& description,
                      const std::string& example);
  /// What the command does once its arguments are read. It returns the exit code.
  void on_run(std::function<int()> action);
  /// Hears why the command ended with an error, be it in its arguments or in its run.
  void on_error(std::function<void(const std::string&)> listener);

  enum class Need : uint8_t { optional, required };
  /// `name` is "--flag", or a bare word for a positional argument. `type` is shown in the help.
  void option(const std::string& name, const std::string& type, const std::string& help,
              const Parse& parse, Need need = Need::optional);
  void text(const std::string& name, const std::string& type, const std::string& help,
            std::string& value, Need need = Need::optional);
  /// As `text`, and stored even if another argument turns out to be bad.
  void early_text(const std::string& name, const std::string& type, const std::string& help,
                  std::string& value);
  /// A flag that may be repeated, or all the remaining positional arguments.
  void texts(const std::string& name, const std::string& type, const std::string& help,
             Names& values, Need need = Need::optional);
  /// Another program and its arguments. Those after "--" are stored exactly as they were given.
  void command_words(const std::string& name, const std::string& help, Names& words);
  /// The words after "--" are not parsed, but stored exactly as they were given.
  void words_after_dashes(Names& words);
  /// `store` is given the position of the word among `choices`.
  void choice(const std::string& name, const Names& choices, const std::string& help,
              const std::function<void(size_t)>& store, Need need = Need::optional);
  void count(const std::string& name, uint64_t least, uint64_t most, const std::string& help,
             const std::function<void(uint64_t)>& store);
  void duration(const std::string& name, const std::string& help,
                const std::function<void(Seconds)>& store);
  void flag(const std::string& name, const std::string& help, bool& value);

  /// Runs the command that the arguments name. Throws InputError for bad usage.
  int run(int argc, char** argv);

 private:
  struct Program;
  Command(std::shared_ptr<Program> program, CLI::App* app)
      : program_(std::move(program)), app_(app) {}
  int parse_and_run(int argc, char** argv);

  std::shared_ptr<Program> program_;
  CLI::App* app_;
};

}  // namespace kernfuzz
