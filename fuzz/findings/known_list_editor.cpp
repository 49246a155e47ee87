#include "fuzz/findings/known_list_editor.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "fuzz/findings/corpus.hpp"

namespace kernfuzz {
namespace {

// A key to a line, so that a change to the list is easy to review.
std::string entry_text(const Json& entry) {
  Names members;
  for (const auto& [key, value] : entry.items()) {
    std::string text = json_text(value);
    for (size_t at = 0; key == "behaviour" && (at = text.find("{\"check\"", at)) != text.npos;
         at += 10)
      text.insert(at, "\n        ");
    members.push_back(fmt::format("      {}: {}", json_string(key), text));
  }
  return fmt::format("    {{\n{}\n    }}", fmt::join(members, ",\n"));
}

std::string list_file_text(const Json& json) {
  Names entries;
  for (const Json& entry : json.at("known")) entries.push_back(entry_text(entry));
  const std::string note =
      json.contains("note") ? fmt::format("  \"note\": {},\n", json_text(json.at("note"))) : "";
  return fmt::format("{{\n  \"format\": {},\n{}  \"known\": [\n{}\n  ]\n}}\n", kKnownFormat, note,
                     fmt::join(entries, ",\n"));
}

Json also_json(std::span<const Symptom> symptoms) {
  Json list = Json::array();
  for (const Symptom& symptom : symptoms)
    list.push_back({{"check", name_of(symptom.check)}, {"output", symptom.output}});
  return list;
}

/// The same for two cases that two engines or shards saved for one fault.
std::string fault_key(const Symptoms& symptoms, const Needs& needs, const FindingRecord* record) {
  Names ids;
  for (const Need& need : needs) ids.push_back(need_id(need));
  const bool is_outlier =
      record != nullptr && record->behaviour && record->behaviour->least_error > 0;
  return fmt::format("fault {} {} {} {} {}", json_text(also_json(symptoms)), ids, is_outlier,
                     record != nullptr && record->flaky,
                     record != nullptr ? place_of(*record) : "");
}

std::string case_key(const Path& path, const Symptom& symptom) {
  std::error_code error;
  return fmt::format("case {} {} {}", weakly_canonical(path, error).string(),
                     name_of(symptom.check), symptom.output);
}

std::string name_in(const std::string& label) { return label.substr(label.rfind(':') + 1); }

Path resolved(const Path& path) {
  std::error_code error;
  const Path real = canonical(path, error);
  return error ? path : real;
}

}  // namespace

KnownListEditor::KnownListEditor(Path path)
    : path_(std::move(path)),
      lock_(lock_folder(resolved(path_).parent_path())),
      document_(std::make_unique<Json>(Json{{"known", Json::array()}})) {
  if (std::error_code error; !exists(path_, error)) return;
  entries_ = read_known_list(path_);
  *document_ = read_known_document(path_);
  for (size_t i = 0; i < entries_.size(); ++i) {
    const KnownEntry& entry = entries_[i];
    const FindingRecord* record = entry.record ? &*entry.record : nullptr;
    const bool is_label = record != nullptr && record->target == entry.target;
    index(fault_key(entry.symptoms, entry.needs, record), {entry.target, i}, is_label);
    index(case_key(entry.path, entry.symptoms.front()), {entry.target, i}, is_label);
  }
}

KnownListEditor::~KnownListEditor() = default;

void KnownListEditor::index(const std::string& key, const Listed& listed, bool target_is_label) {
  index_[{key, target_is_label ? name_in(listed.target) : ""}].push_back(listed);
}

std::optional<size_t> KnownListEditor::find(const std::string& key,
                                            const std::string& label) const {
  for (const std::string& name : {name_in(label), std::string()}) {
    const auto found = index_.find({key, name});
    if (found == index_.end()) continue;
    for (const Listed& listed : found->second) {
      if (names_target(listed.target, label)) return listed.entry;
    }
  }
  return std::nullopt;
}

KnownListEditor::Result KnownListEditor::accept(const Path& case_path, const FindingRecord& record,
                                                const std::string& reason) {
  const Symptoms symptoms = symptoms_in(record);
  const std::string fault = fault_key(symptoms, needs_in(record), &record);
  const std::string file = case_key(case_path, symptoms.front());
  if (find(file, record.target)) return Result::listed;
  // Two faults that need nothing are too easily alike.
  std::optional<size_t> old =
      record.needs.empty() && !record.worse ? std::nullopt : find(fault, record.target);
  if (old && !record.worse) return Result::listed;

  Json entry{{"target", record.target}, {"check", record.check}, {"output", record.output}};
  if (symptoms.size() > 1) entry["also"] = also_json(std::span(symptoms).subspan(1));
  entry["needs"] = record.needs;
  entry["case"] = proximate(case_path, absolute(path_).parent_path()).string();
  entry["reason"] = reason;
  if (record.flaky) entry["flaky"] = true;
  if (record.behaviour) entry["behaviour"] = behaviour_json(*record.behaviour);
  Json& known = document_->at("known");
  if (old && known[*old].contains("target")) entry["target"] = known[*old]["target"];
  const size_t place = old.value_or(known.size());
  known[place] = std::move(entry);
  if (!old) index(fault, {record.target, place}, true);
  index(file, {record.target, place}, true);
  return old ? Result::updated : Result::added;
}

void KnownListEditor::record(size_t entry, const Symptoms& also, const Behaviour& behaviour) {
  Json& json = document_->at("known").at(entry);
  if (also.size() + 1 < entries_.at(entry).symptoms.size()) json["also"] = also_json(also);
  json["behaviour"] = behaviour_json(behaviour);
}

void KnownListEditor::write() const {
  write_atomically(resolved(path_), list_file_text(*document_));
}

}  // namespace kernfuzz
