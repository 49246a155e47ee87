#include "core/cases/site.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

namespace kernfuzz {

Site read_site(const Node& node) {
  Site site{node.at("kind").text()};
  if (const auto kernel = node.find("kernel")) site.kernel = kernel->text();
  if (const auto file = node.find("file")) site.file = file->text();
  if (const auto line = node.find("line")) site.line = line->integer();
  if (const auto block = node.find("block")) site.block = block->integers();
  if (const auto thread = node.find("thread")) site.thread = thread->integers();
  if (const auto file = node.find("kernel_file")) site.kernel_file = file->text();
  if (const auto line = node.find("kernel_line")) site.kernel_line = line->integer();
  return site;
}

Json site_json(const Site& site) {
  Json json{{"kind", site.kind}};
  if (!site.kernel.empty()) json["kernel"] = site.kernel;
  if (!site.file.empty()) json.update({{"file", site.file}, {"line", site.line}});
  if (!site.kernel_file.empty())
    json.update({{"kernel_file", site.kernel_file}, {"kernel_line", site.kernel_line}});
  if (!site.block.empty()) json["block"] = site.block;
  if (!site.thread.empty()) json["thread"] = site.thread;
  return json;
}

std::string kernel_place(const Site& site) {
  if (!site.kernel_file.empty()) return fmt::format("{}:{}", site.kernel_file, site.kernel_line);
  return site.file.empty() ? "" : fmt::format("{}:{}", site.file, site.line);
}

std::string site_text(const Site& site) {
  std::vector<std::string> parts;
  if (!site.file.empty()) parts.push_back(fmt::format("{}:{}", site.file, site.line));
  if (!site.kernel.empty()) parts.push_back("in " + site.kernel);
  if (!site.block.empty()) parts.push_back(fmt::format("block ({})", fmt::join(site.block, ",")));
  if (!site.thread.empty())
    parts.push_back(fmt::format("thread ({})", fmt::join(site.thread, ",")));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace kernfuzz
