#include "cli/commands/command_line.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <map>

#include "cli/report/text.hpp"
#include "core/base/error.hpp"

namespace kernfuzz {

struct Command::Program {
  std::map<const CLI::App*, Names*> command_words;
  std::map<std::string, Names*> words_after_dashes;  ///< By the name of the command.
  CLI::App app;
  std::map<const CLI::App*, std::function<int()>> actions;
  std::map<const CLI::App*, std::function<void(const std::string&)>> error_listeners;
};

Command::Command(const std::string& description, const std::string& footer)
    : program_(std::make_shared<Program>()), app_(&program_->app) {
  app_->name("kernfuzz")->description(description)->footer(footer)->require_subcommand(0, 1);
  app_->set_version_flag("--version", "kernfuzz " KERNFUZZ_VERSION);
}

Command Command::add_command(const std::string& name, const std::string& description,
                             const std::string& example) {
  return {program_, app_->add_subcommand(name, description)->footer("Example: " + example)};
}

void Command::on_run(std::function<int()> action) { program_->actions[app_] = std::move(action); }

void Command::on_error(std::function<void(const std::string&)> listener) {
  program_->error_listeners[app_] = std::move(listener);
}

void Command::option(const std::string& name, const std::string& type, const std::string& help,
                     const Parse& parse, Need need) {
  app_->add_option_function<std::string>(name, parse, help)
      ->type_name(type)
      ->required(need == Need::required);
}

void Command::text(const std::string& name, const std::string& type, const std::string& help,
                   std::string& value, Need need) {
  option(name, type, help, [&value](const std::string& word) { value = word; }, need);
}

void Command::early_text(const std::string& name, const std::string& type, const std::string& help,
                         std::string& value) {
  const Parse store = [&value, name](const std::string& word) {
    if (!value.empty()) reject(name, "it is given twice");
    value = word;
  };
  app_->add_option_function<std::string>(name, store, help)->type_name(type)->trigger_on_parse();
}

// Taken one by one, since CLI11 would split a word such as "[0,5]" into a list.
void Command::texts(const std::string& name, const std::string& type, const std::string& help,
                    Names& values, Need need) {
  const auto store = [&values](const CLI::results_t& words) {
    values = words;
    return true;
  };
  CLI::Option* added = app_->add_option(name, store, help)->type_name(type)->take_all();
  added->required(need == Need::required);
  if (!name.starts_with('-')) added->expected(1, -1)->allow_extra_args();
}

void Command::command_words(const std::string& name, const std::string& help, Names& words) {
  texts(name, "COMMAND", help, words, Need::required);
  program_->command_words[app_] = &words;
}

void Command::words_after_dashes(Names& words) {
  program_->words_after_dashes[app_->get_name()] = &words;
}

void Command::choice(const std::string& name, const Names& choices, const std::string& help,
                     const std::function<void(size_t)>& store, Need need) {
  const auto parse = [=](const std::string& word) {
    store(std::ranges::find(choices, word) - choices.begin());
  };
  app_->add_option_function<std::string>(name, parse, help)
      ->check(CLI::IsMember(choices))
      ->required(need == Need::required);
}

// CLI11 would read "010" as octal, and wrap "-1" around.
void Command::count(const std::string& name, uint64_t least, uint64_t most, const std::string& help,
                    const std::function<void(uint64_t)>& store) {
  option(name, "N", help, [=](const std::string& word) {
    uint64_t value = 0;
    const char* end = word.data() + word.size();
    const auto [rest, error] = std::from_chars(word.data(), end, value);
    if (error != std::errc() || rest != end || value < least || value > most) {
      reject(name, "\"{}\" is not a whole number from {} to {}", word, least, most);
    }
    store(value);
  });
}

void Command::duration(const std::string& name, const std::string& help,
                       const std::function<void(Seconds)>& store) {
  option(name, "TIME", help,
         [=](const std::string& word) { store(Seconds(parse_duration(name, word))); });
}

void Command::flag(const std::string& name, const std::string& help, bool& value) {
  app_->add_flag(name, value, help);
}

int Command::run(int argc, char** argv) {
  try {
    return parse_and_run(argc, argv);
  } catch (const std::exception& error) {
    for (const auto& [command, listener] : program_->error_listeners) {
      if (command->parsed()) listener(error.what());
    }
    throw;
  }
}

int Command::parse_and_run(int argc, char** argv) {
  if (argc > 1 && program_->words_after_dashes.contains(argv[1])) {
    char** dashes = std::find(argv, argv + argc, std::string_view("--"));
    program_->words_after_dashes.at(argv[1])->assign(std::min(dashes + 1, argv + argc),
                                                     argv + argc);
    argc = static_cast<int>(dashes - argv);
  }
  try {
    app_->parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app_->exit(error);
    std::string words = "kernfuzz";
    for (const CLI::App* named = app_; !named->get_subcommands().empty();) {
      named = named->get_subcommands().front();
      words += " " + named->get_name();
    }
    throw InputError(fmt::format("{}; see {} --help", error.what(), words));
  }
  const CLI::App* named = app_;
  while (!named->get_subcommands().empty()) named = named->get_subcommands().front();
  const auto action = program_->actions.find(named);
  if (action == program_->actions.end()) throw InputError("name a command\n" + named->help());
  // The parser takes a word such as "[a,b]" for a list.
  if (const auto words = program_->command_words.find(named);
      words != program_->command_words.end()) {
    char** dashes = std::find(argv, argv + argc - 1, std::string_view("--"));
    if (dashes + 1 < argv + argc && words->second->front() == dashes[1])
      words->second->assign(dashes + 1, argv + argc);
  }
  return action->second();
}

}  // namespace kernfuzz
