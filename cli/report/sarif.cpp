// The findings that have a source line, as SARIF 2.1.0, for a code host's annotations.
#include <cctype>
#include <nlohmann/json.hpp>

#include "cli/report/document.hpp"
#include "cli/report/text.hpp"

namespace kernfuzz {
namespace {

/// Relative if the path is, which a host takes to start from the repository's top.
std::string uri_of(const std::string& path) {
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const char c : Path(path).lexically_normal().string()) {
    const auto byte = static_cast<uint8_t>(c);
    const bool is_plain =
        byte < 0x80 && (std::isalnum(byte) != 0 || contains(std::string_view("/-._~"), c));
    uri += is_plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return uri;
}

/// In a message, brackets would start a link and braces a placeholder.
Json message_of(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (c == '[' || c == ']' || c == '\\') escaped += '\\';
    escaped.append(c == '{' || c == '}' ? 2 : 1, c);
  }
  return {{"text", escaped}};
}

Json location_of(const std::string& file, int64_t line) {
  return {{"physicalLocation",
           {{"artifactLocation", {{"uri", uri_of(file)}}}, {"region", {{"startLine", line}}}}}};
}

Json result_of(const FindingEntry& entry, TestStatus status) {
  const Failure& failure = entry.finding->failure;
  const Site& site = *failure.site;
  std::string text = entry.headline + ": " + entry.detail;
  for (const auto& [label, command] : entry.commands)
    text += fmt::format("\n{}: {}", label, command);
  Json result{{"ruleId", name_of(failure.symptom.check)},
              {"level", status == TestStatus::failed ? "error" : "note"},
              {"message", message_of(text)}};
  // A fault in a helper is fixed, and annotated, at the kernel's own line.
  const bool is_in_helper = site.kernel_line > 0;
  const Json own = location_of(site.file, site.line);
  result["locations"] =
      Json::array({is_in_helper ? location_of(site.kernel_file, site.kernel_line) : own});
  if (is_in_helper) result["relatedLocations"] = Json::array({own});
  if (entry.known)
    result["suppressions"] = Json::array({{{"kind", "external"}, {"justification", *entry.known}}});
  return result;
}

}  // namespace

std::string sarif_text(const Json& results, bool is_complete) {
  const Json run{{"tool", {{"driver", {{"name", "kernfuzz"}, {"version", KERNFUZZ_VERSION}}}}},
                 {"invocations", Json::array({{{"executionSuccessful", is_complete}}})},
                 {"results", results}};
  return json_file_text({{"version", "2.1.0"}, {"runs", Json::array({run})}});
}

std::string document_sarif(const Document& document) {
  Json results = Json::array();
  for (const Section& section : document.sections) {
    for (const FindingEntry& entry : section.findings) {
      const std::optional<Site>& site = entry.finding->failure.site;
      if (section.status != TestStatus::passed && site && site->line > 0 && !site->file.empty())
        results.push_back(result_of(entry, section.status));
    }
  }
  return sarif_text(results, document.outcome.untested.empty());
}

}  // namespace kernfuzz
