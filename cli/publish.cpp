#include "cli/publish.hpp"

#include "cases/error.hpp"
#include "cli/text.hpp"

namespace kernfuzz {

void add_report_options(Command& command, ReportFiles& files) {
  command.text("--json", "FILE", "Also write the result to this file", files.json);
}

void check_report_files(const ReportFiles& files) {
  std::error_code error;
  if (std::filesystem::is_directory(files.json, error))
    reject(files.json, "--json needs a file, and this is a folder");
  if (!files.json.empty() && !std::filesystem::exists(files.json, error))
    expect_writable_folder(Path(files.json).parent_path());
}

void publish(const Report& report, const ReportFiles& files) {
  // The file first: printing ends the program if stdout is a pipe that has closed.
  try {
    if (!files.json.empty()) write_atomically(files.json, report_json(report));
  } catch (const InputError&) {
    print(report_text(report));
    throw;
  }
  print(report_text(report));
}

}  // namespace kernfuzz
