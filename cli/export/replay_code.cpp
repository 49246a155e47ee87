#include "cli/export/replay_code.hpp"

#include <fmt/format.h>

#include "cli/report/text.hpp"

namespace kernfuzz {
namespace {

/// A list of case files. Each is string literals that follow one another.
std::string case_literals(const Source& source, const ExportPlan& plan) {
  std::string lines;
  for (Case c : plan.cases) {
    c.note.clear();
    const std::string text = case_text(c);
    lines += "    (\n";
    for (size_t first = 0, end = 0; (end = text.find('\n', first)) != std::string::npos;
         first = end + 1) {
      lines += "        " + source.string(text.substr(first, end - first)) + "\n";
    }
    lines += "    ),\n";
  }
  return source.pick("[\n" + lines + "]", "{\n" + lines + "}");
}

/// A list of the options of `replay` that name the same build and device.
std::string replay_options(Source& source, const Target& target) {
  Names words;
  for (const std::string& flag : target.build.flags)
    words.push_back("--cxxflags=" + shell_word(flag));
  for (const std::string& file : target.build.sources) words.push_back("--source=" + file);
  for (const std::string& change : target.redeclared) words.push_back("--declare=" + change);
  if (target.device_was_named || target.emulated())
    words.push_back(fmt::format("--device={}", name_of(target.device.kind)));
  if (target.arch_was_chosen) words.push_back("--arch=" + target.device.arch);
  for (std::string& word : words) word = source.string(word);
  if (target.python) {
    source.import("sys");
    words.insert(words.begin(), {source.string("--python"), "sys.executable"});
  }
  return source.list(words);
}

std::string replay_instructions(const Source& source, const ExportRequest& request) {
  const std::string file = path_word(request.file_name);
  if (request.target.python) {
    return fmt::format(
        "The test runs `kernfuzz replay`. To "
        "test another function, set KERNFUZZ_TARGET to its FILE.py:name. PYTHONPATH is needed only "
        "if the kernfuzz package is not installed.\n    PYTHONPATH={} pytest {}",
        shell_word(request.target.python->package.parent_path().string()), file);
  }
  return "The test runs `kernfuzz replay`, which builds the kernel and needs no GPU to emulate it. "
         "KERNFUZZ_PROGRAM names another kernfuzz, and KERNFUZZ_TARGET another target.\n    " +
         source.pick("pytest " + file,
                     "c++ -std=c++17 " + file +
                         " -o kernel_test -lgtest -lgtest_main\n    ./kernel_test\nRun it in the "
                         "folder where it was exported.");
}

}  // namespace

ReplayCode replay_code(Source& source, const ExportRequest& request, const ExportPlan& plan) {
  std::string program = source.string((request.prefix / "bin/kernfuzz").string());
  std::string target = source.string(request.target.label);
  if (source.python()) {
    source.import("os");
    program = fmt::format(R"(os.environ.get("KERNFUZZ_PROGRAM", {}))", program);
    target = fmt::format(R"(os.environ.get("KERNFUZZ_TARGET", {}))", target);
  }
  if (request.target.python) {
    source.import("kernfuzz");
    program = R"(kernfuzz.get_prefix() / "bin/kernfuzz")";
  }
  source.use("replay");
  const std::string options = replay_options(source, request.target);
  const std::string folder = source.string(path_from(request.folder, "."));
  return {replay_instructions(source, request),
          source.pick(source.constant("FOLDER", "", folder), "") +
              source.constant("PROGRAM", "const char* kProgram", program) +
              source.constant("TARGET", "const char* kTarget", target) +
              source.constant("CASES", "const char* kCases[]", case_literals(source, plan)),
          source.pick(
              "options = " + options +
                  "\nfor case in CASES:\n    assert_replay_passes(case, options)\n",
              "for (const char* text : kCases) expect_replay_passes(text, " + options + ");\n")};
}

}  // namespace kernfuzz
