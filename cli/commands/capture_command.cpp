#include <nlohmann/json.hpp>

#include "cli/commands/commands.hpp"
#include "cli/commands/target_options.hpp"
#include "cli/report/text.hpp"
#include "core/base/json_reader.hpp"
#include "core/runner/compile_cache.hpp"
#include "core/runner/run_program.hpp"

namespace kernfuzz {
namespace {

struct CaptureArguments {
  Names command;
  std::string folder = "capture";
  std::optional<uint64_t> calls;
  std::optional<uint64_t> megabytes;
  bool shapes = false;
  bool no_rerun = false;
};

/// The arguments of `kernfuzz.capture`, which each Python process of the command then calls.
std::string capture_options(const CaptureArguments& a) {
  Json options{
      {"folder", absolute(Path(a.folder)).string()}, {"shapes", a.shapes}, {"rerun", !a.no_rerun}};
  if (a.calls) options["calls"] = *a.calls;
  if (a.megabytes) options["max_bytes"] = *a.megabytes << 20U;
  return json_text(options);
}

int run_capture(const CaptureArguments& a) {
  expect_writable_folder(a.folder);
  const WorkFolder work(absolute(std::filesystem::temp_directory_path()));
  // The installation's own path may hold a colon, which separates the items of PYTHONPATH.
  const Path site = work.path() / "site";
  create_directory_symlink(python_package(own_prefix()) / "_capture/site", site);
  const Path journal = work.path() / "journal";
  write_atomically(journal, "");
  const std::string others = variable("PYTHONPATH");
  const int code = run_in_foreground(
      a.command,
      {"PYTHONPATH=" + site.string() + (others.empty() ? "" : ":") + others,
       "KERNFUZZ_CAPTURE=" + capture_options(a), "KERNFUZZ_CAPTURE_JOURNAL=" + journal.string()});
  const Names events = split_at(read_bytes(journal), "\n");
  if (contains(events, "failed")) return kExitFindings;
  if (contains(events, "watched")) return code;
  complain(
      "no call was watched. The command must call attention, softmax or a norm through PyTorch, "
      "outside torch.compile, in a Python that keeps its environment");
  return code == 0 ? kExitCouldNotTest : code;
}

}  // namespace

void add_capture_command(Command& program) {
  Command command = program.add_command(
      "capture", "Run a PyTorch program, and save the call that first makes a NaN",
      "kernfuzz capture -- python train.py");
  const auto a = std::make_shared<CaptureArguments>();
  command.command_words("command", "The program and its arguments, after --", a->command);
  command.text("--out", "DIR", "Where calls are saved, with their real values (default: capture)",
               a->folder);
  command.count("--calls", 0, 1000, "Save this many, each from another place (default: 1)",
                [a](uint64_t calls) { a->calls = calls; });
  command.flag("--shapes", "Also record every call's shape, for fuzz --shapes DIR/shapes.json",
               a->shapes);
  command.count("--max-megabytes", 0, 1U << 20U,
                "Cut a larger call to the batch entry and head that failed (default: 256)",
                [a](uint64_t megabytes) { a->megabytes = megabytes; });
  command.flag("--no-rerun", "Never call a kernel again to look for unwritten results",
               a->no_rerun);
  command.on_run([a] { return run_capture(*a); });
}

}  // namespace kernfuzz
