#include "fuzz/findings/known_list.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "core/base/json_reader.hpp"

namespace kernfuzz {
namespace {

Need parse_need(std::string id, const std::string& place) {
  const size_t sign = id.find(">=");
  if (sign == std::string::npos) return {id};
  std::erase(id, ' ');
  Need need{id.substr(0, id.find(">="))};
  const char* end = id.data() + id.size();
  if (std::from_chars(id.data() + need.name.size() + 2, end, need.at_least).ptr != end ||
      need.at_least < 1) {
    reject(place, "in \"{}\", the size must be a whole number of 1 or more", id);
  }
  return need;
}

Needs parse_needs(const Names& ids, const std::string& place) {
  Needs needs;
  for (const std::string& id : ids) needs.push_back(parse_need(id, place));
  return needs;
}

Check parse_check(const std::string& id, const std::string& place) {
  if (const std::optional<Check> check = check_named(id)) return *check;
  reject(place, "\"{}\" is not the name of a check, as \"non_finite\" is", id);
}

// A path that was copied from a report is relative to where the command ran.
Path case_path_in(const Node& entry, const Path& list) {
  std::string text = entry.at("case").text();
  if (text.empty()) reject(entry.at("case").place(), "it must name the finding's case file");
  std::error_code error;
  if (!exists(list.parent_path() / text, error)) std::ranges::replace(text, '\\', '/');
  const Path beside = list.parent_path() / text;
  if (!exists(beside, error)) return exists(Path(text), error) ? Path(text) : beside;
  const Path shorter = beside.lexically_normal();
  return equivalent(shorter, beside, error) ? shorter : beside;
}

// Such an entry would never apply, and nothing would say why.
void expect_exact_names(const KnownEntry& entry, const Node& node) {
  const std::string& output = entry.symptoms.front().output;
  for (const auto& [key, text] : {std::pair{"target", entry.target}, {"output", output}}) {
    if (text.starts_with(' ') || text.ends_with(' '))
      reject(node.place() + "." + key, "\"{}\" has a space at one end", text);
  }
}

KnownEntry read_entry(const Node& node, const Path& list) {
  // A finding that was copied whole from a JSON report has "known", and more that is of no use.
  if (!node.find("known")) {
    node.allow_keys(
        {"target", "check", "output", "also", "needs", "case", "reason", "flaky", "behaviour"});
  }
  KnownEntry entry{.place = fmt::format("{}: {}", list.string(), node.place()),
                   .reason = node.at("reason").text(),
                   .path = case_path_in(node, list)};
  if (entry.reason.find_first_not_of(" \t\r\n") == std::string::npos)
    reject(node.at("reason").place(), "say why it is accepted, or give a link");
  CaseFile file;
  try {
    file = read_case_file(entry.path);
  } catch (const InputError& error) {
    reject(node.at("case").place(), "{}", error.what());
  }
  entry.content = std::move(file.content);

  // What the entry leaves out is taken from the saved finding.
  const auto text = [&](std::string_view key, std::string FindingRecord::* field) {
    return file.finding && !node.find(key) ? (*file.finding).*field : node.at(key).text();
  };
  entry.target = text("target", &FindingRecord::target);
  entry.symptoms = {{parse_check(text("check", &FindingRecord::check), node.place() + ".check"),
                     text("output", &FindingRecord::output)}};
  expect_exact_names(entry, node);
  entry.needs = file.finding && !node.find("needs")
                    ? needs_in(*file.finding)
                    : parse_needs(node.at("needs").texts(), node.at("needs").place());
  if (file.finding && symptoms_in(*file.finding).front() == entry.symptoms.front()) {
    entry.record = file.finding;
    entry.record->original.reset();
  }
  if (const auto also = node.find("also")) {
    for (size_t i = 0; i < also->size(); ++i) {
      const Node other = also->item(i);
      other.allow_keys({"check", "output", "at"});
      for (size_t j = 0; j < kChecks.size(); ++j) {
        if (fnmatch(other.at("check").text().c_str(), std::string(kChecks[j].id).c_str(), 0) == 0)
          entry.symptoms.push_back({static_cast<Check>(j), other.at("output").text()});
      }
    }
  } else if (entry.record) {
    entry.symptoms = symptoms_in(*entry.record);
  }
  if (entry.record) entry.flaky = entry.record->flaky;
  if (const auto flaky = node.find("flaky")) entry.flaky = flaky->boolean();
  if (const auto behaviour = node.find("behaviour")) {
    entry.behaviour = read_behaviour(*behaviour);
  } else if (entry.record && entry.needs == needs_in(*entry.record)) {
    entry.behaviour = entry.record->behaviour;
  }
  return entry;
}

bool glob_matches(const std::string& pattern, const std::string& text) {
  return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

// A list is written in one checkout and read in another, so only the ends of two paths can agree.
bool is_same_file(const Path& a, const Path& b) {
  const std::string first = "/" + a.lexically_normal().relative_path().string();
  const std::string second = "/" + b.lexically_normal().relative_path().string();
  std::error_code error;
  return first.ends_with(second) || second.ends_with(first) || equivalent(a, b, error);
}

}  // namespace

Needs needs_in(const FindingRecord& record) { return parse_needs(record.needs, "finding.needs"); }

Symptoms symptoms_in(const FindingRecord& record) {
  Symptoms symptoms{{parse_check(record.check, "finding.check"), record.output}};
  for (const auto& [check, output] : record.also)
    symptoms.push_back({parse_check(check, "finding.also"), output});
  return symptoms;
}

Json read_known_document(const Path& path) {
  Json json = parse_json(read_text(path));
  const Node root(json, "");
  const Node format = root.at("format");
  if (format.integer() != kKnownFormat) {
    reject(format.place(), "this release reads format {}, and not {}", kKnownFormat,
           format.integer());
  }
  root.allow_keys({"format", "note", "known"});
  return json;
}

KnownList read_known_list(const Path& path) {
  try {
    const Json json = read_known_document(path);
    const Node entries = Node(json, "").at("known");
    KnownList list;
    for (size_t i = 0; i < entries.size(); ++i) list.push_back(read_entry(entries.item(i), path));
    return list;
  } catch (const InputError& error) {
    reject(path.string(), "{}", error.what());
  }
}

bool names_target(const std::string& pattern, const std::string& label) {
  if (glob_matches(pattern, label)) return true;
  const size_t colon = label.rfind(':');
  if (colon == std::string::npos) return false;
  const std::string file = label.substr(0, colon);
  const std::string name = label.substr(colon + 1);
  const size_t own_colon = pattern.rfind(':');
  if (own_colon == std::string::npos) return pattern == name || is_same_file(pattern, file);
  return is_same_file(pattern.substr(0, own_colon), file) &&
         glob_matches(pattern.substr(own_colon + 1), name);
}

}  // namespace kernfuzz
