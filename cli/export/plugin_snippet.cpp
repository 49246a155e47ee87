#include "cli/export/plugin_snippet.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

namespace kernfuzz {
namespace {

PluginSnippet sorted_parts(const SnippetRequest& reply, const std::string& label) {
  constexpr std::string_view kExtra = "extra:";
  PluginSnippet snippet;
  const std::map<std::string, Names*> lists{{"setup", &snippet.setup},
                                            {"statement", &snippet.statements},
                                            {"import", &snippet.imports},
                                            {"definition", &snippet.definitions},
                                            {"note", &snippet.notes}};
  for (const auto& [part, text] : reply.parts) {
    if (lists.contains(part)) {
      lists.at(part)->push_back(text);
    } else if (part == "framework") {
      snippet.framework = text;
    } else if (part == "refusal") {
      snippet.refusal = text;
    } else if (part.starts_with(kExtra)) {
      snippet.extras[part.substr(kExtra.size())] = text;
    } else {
      throw TargetError(fmt::format(
          "the export snippet of {} has a part \"{}\"; the parts are statement, import, "
          "definition, note, refusal and extra:NAME",
          label, part));
    }
  }
  return snippet;
}

}  // namespace

bool PluginSnippet::mentions(const std::string& variable) const {
  const std::regex pattern(R"(\$)" + variable + R"(\b)");
  return std::ranges::any_of(
      statements, [&](const std::string& code) { return std::regex_search(code, pattern); });
}

std::optional<PluginSnippet> snippet_of(const ExportRequest& request, const Case& called,
                                        bool python, std::string* refusal) {
  const Target& target = request.target;
  SnippetRequest asked{python ? "python" : "cpp"};
  const std::vector<OutputSpec> outputs = output_specs(called, target.domain.declaration());
  const std::array requests{CallRequest{&called, outputs, {}, request.timeout}};
  const Reply reply =
      request.job.worker(target.command).run(target.name, requests, {.snippet = &asked}).front();
  if (refusal != nullptr) *refusal = reply.fatal ? reply.fatal->detail : reply.refusal;
  // A malformed call may lack a dimension that the writer reads.
  if (!reply.refusal.empty() || (reply.fatal && called.expect_error)) return std::nullopt;
  if (reply.fatal) {
    throw TargetError(fmt::format("{} could not write its export snippet: {}", target.label,
                                  reply.fatal->detail));
  }
  PluginSnippet snippet = sorted_parts(asked, target.label);
  if (target.python) return snippet;
  for (const OutputSpec& output : outputs) {
    if (output.name.starts_with("grad_") || !output.over.empty() || snippet.mentions(output.name))
      continue;
    throw TargetError(
        fmt::format("the export snippet of {} does not define ${}", target.label, output.name));
  }
  return snippet;
}

std::string with_variables(const std::string& code, const std::string& suffix) {
  return std::regex_replace(code, std::regex(R"(\$(\w+))"), "$01" + suffix);
}

}  // namespace kernfuzz
