#include "cli/publish.hpp"

#include <exception>
#include <map>

#include "cases/error.hpp"
#include "cli/report/document.hpp"
#include "cli/text.hpp"

namespace kernfuzz {
namespace {

struct ReportFormat {
  const char* option;
  const char* help;
  std::string ReportFiles::* path;
  std::string (*render)(const Document&);  ///< Null for JSON, which is not made from a document.
};

constexpr std::array<ReportFormat, 4> kReportFormats{
    {{"--json", "Also write the result to this file", &ReportFiles::json, nullptr},
     {"--junit", "... as JUnit XML, for a CI server", &ReportFiles::junit, document_junit},
     {"--markdown", "... as Markdown, for a pull request", &ReportFiles::markdown,
      document_markdown},
     {"--html", "... as one self-contained web page", &ReportFiles::html, document_html}}};

// The files first: printing ends the program if stdout is a pipe that has closed.
void write_and_print(const Document& document, const std::string& json, const std::string& text,
                     const ReportFiles& files) {
  std::exception_ptr failure;
  for (const ReportFormat& format : kReportFormats) {
    if ((files.*format.path).empty()) continue;
    try {
      write_atomically(files.*format.path,
                       format.render != nullptr ? format.render(document) : json);
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
    }
  }
  print(text);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void add_report_options(Command& command, ReportFiles& files) {
  for (const ReportFormat& format : kReportFormats)
    command.text(format.option, "FILE", format.help, files.*format.path);
}

void check_report_files(const ReportFiles& files) {
  std::map<Path, const char*> taken;
  for (const ReportFormat& format : kReportFormats) {
    const std::string& path = files.*format.path;
    if (path.empty()) continue;
    std::error_code error;
    if (std::filesystem::is_directory(path, error))
      reject(path, "{} needs a file, and this is a folder", format.option);
    if (!std::filesystem::exists(path, error)) {
      expect_writable_folder(Path(path).parent_path());
    } else if (!std::filesystem::is_regular_file(path, error)) {
      continue;  // a pipe or a device can take several
    }
    const auto [first, is_new] =
        taken.emplace(std::filesystem::absolute(path).lexically_normal(), format.option);
    if (!is_new) reject(path, "{} and {} cannot both write it", first->second, format.option);
  }
}

void publish(const Report& report, const ReportFiles& files) {
  write_and_print(document_of(report), report_json(report), report_text(report), files);
}

void publish(const Comparison& comparison, const ReportFiles& files) {
  const Document document = document_of(comparison);
  write_and_print(document, comparison_json(comparison), document_text(document), files);
}

}  // namespace kernfuzz
