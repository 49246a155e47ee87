#include "properties/declare/redeclare.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/cases/op.hpp"

namespace kernfuzz {
namespace {

// Eager PyTorch stores every tensor between two steps in the dtype, and multiplies a masked weight
// of 0 by V. A mask of the least finite number gives a row with no key the mean of all V.
constexpr std::string_view kPresets = R"({
  "transformers": {
    "precision": {"products": "input", "scores": "input"},
    "conventions": {"mask": "additive", "empty_row": "undefined", "masked_nan": "may_spread"}}})";

constexpr size_t kDeepestKey = 3;  // sizes.width.max

Names split_at(std::string_view text, char separator) {
  Names parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

struct Assignment {
  std::string key;
  Names path;
  char sign = '=';  ///< Or '+' or '-'.
  std::string value;
};

Assignment read_assignment(std::string_view change) {
  const std::string place = fmt::format("--declare {}", change);
  const size_t equals = change.find('=');
  if (equals == std::string_view::npos)
    reject(place, "must be KEY=VALUE, KEY+=VALUE or KEY-=VALUE, such as precision.lanes=1");
  Assignment a{.key = std::string(change.substr(0, equals)),
               .value = std::string(change.substr(equals + 1))};
  if (a.key.ends_with('+') || a.key.ends_with('-')) {
    a.sign = a.key.back();
    a.key.pop_back();
  }
  a.path = split_at(a.key, '.');
  if (contains(a.path, std::string()) || a.path.size() > kDeepestKey)
    reject(place, "its key must be like takes, precision.lanes or sizes.width.max");
  return a;
}

/// Whether the key takes a list even of one value.
bool is_list_key(const Assignment& a, const Json& value) {
  if (a.path[0] == "options") return a.path.size() > 1;
  if (a.key == "backward") return !value.is_boolean();
  return a.key.ends_with("dtypes") ||
         contains(Words{"takes", "requires", "promises", "outputs", "excludes"}, a.key);
}

Json word_value(const Assignment& a, const std::string& word) {
  const bool is_text =
      a.path[0] == "options" || a.path[0] == "versions" || a.key == "conventions.lse_base";
  Json value = Json::parse(word, nullptr, false);
  return !is_text && (value.is_number() || value.is_boolean()) ? value : Json(word);
}

Json value_of(const Assignment& a) {
  if (a.value.starts_with('{') || a.value.starts_with('[')) return parse_json(a.value);
  Json list = Json::array();
  if (a.value.empty()) return list;
  for (const std::string& word : split_at(a.value, ',')) list.push_back(word_value(a, word));
  // The words are one set of conditions that do not go together.
  if (a.key == "excludes") return Json::array({list});
  return list.size() > 1 || is_list_key(a, list[0]) ? list : list[0];
}

Json as_list(const Json& value) {
  if (value.is_null()) return Json::array();
  return value.is_array() ? value : Json::array({value});
}

void change_list(const Assignment& a, Json& place) {
  const bool is_unlimited_size = a.path[0] == "sizes" && (place.is_null() || place.is_object());
  if (place.is_boolean() || is_unlimited_size)
    reject(a.key, "is no list in this declaration; give the whole value with =");
  Json list = as_list(place);
  for (const Json& item : as_list(value_of(a))) {
    const auto found = std::find(list.begin(), list.end(), item);
    if (a.sign == '+' && found == list.end()) list.push_back(item);
    if (a.sign == '+') continue;
    if (found == list.end()) reject(a.key, "has no {}; it is {}", json_text(item), json_text(list));
    list.erase(found);
  }
  place = std::move(list);
}

void assign(const Assignment& a, Json& declaration) {
  Json* parent = &declaration;
  for (const std::string& key : std::span(a.path).first(a.path.size() - 1)) {
    parent = &(*parent)[key];
    if (!parent->is_object()) *parent = Json::object();
  }
  const std::string& key = a.path.back();
  if (a.sign != '=') return change_list(a, (*parent)[key]);
  if (!a.value.empty() || a.key == "outputs") {
    (*parent)[key] = value_of(a);
  } else if (parent->erase(key) == 0) {
    reject(a.key, "is not in this declaration, so it cannot be taken out");
  }
}

}  // namespace

std::string changed_key(std::string_view change) { return read_assignment(change).path[0]; }

std::string redeclared(std::string_view json, const Names& changes) {
  if (changes.empty()) return std::string(json);
  Json declaration = parse_json(json);
  for (const std::string& change : changes) assign(read_assignment(change), declaration);
  return json_text(declaration);
}

const Json& presets() {
  static const Json all = parse_json(kPresets);
  return all;
}

Json with_preset(Json declaration) {
  const std::optional<Node> named = Node(declaration, "").find("preset");
  if (!named) return declaration;
  Words names;
  for (const auto& item : presets().items()) names.emplace_back(item.key());
  const Json& preset = presets().at(std::string(names[named->choice(names)]));
  for (const auto& group : preset.items()) {
    Json& own = declaration[group.key()];
    if (own.is_null()) own = Json::object();
    for (const auto& item : group.value().items()) {
      if (own.is_object() && !own.contains(item.key())) own[item.key()] = item.value();
    }
  }
  return declaration;
}

}  // namespace kernfuzz
