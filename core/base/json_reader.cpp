#include "core/base/json_reader.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

namespace kernfuzz {
namespace {

constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxKeys = 4096;
constexpr size_t kMaxQuoted = 200;

std::string shortened(const std::string& text) {
  return text.size() > kMaxQuoted ? text.substr(0, kMaxQuoted) + "..." : text;
}

// A pass that builds nothing, so that a hostile file is turned away before it costs memory.
class Screen : public nlohmann::json_sax<Json> {
 public:
  explicit Screen(std::string_view text) : text_(text) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    Level& level = levels_.back();
    level.current = name;
    if (!level.keys.insert(name).second) reject(place(), "this key is given twice");
    if (level.keys.size() > kMaxKeys) reject(place(), "an object has over {} keys", kMaxKeys);
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::detail::exception& error) override {
    const std::string_view before = text_.substr(0, position > 0 ? position - 1 : 0);
    // The library's message is "[id] parse error at PLACE: CAUSE", or "[id] CAUSE".
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    if (cause.starts_with("parse error")) cause.remove_prefix(cause.find(": ") + 2);
    reject(fmt::format("line {}, column {}", std::ranges::count(before, '\n') + 1,
                       before.size() - before.rfind('\n')),
           "not valid JSON: {}", shortened(std::string(cause)));
  }

 private:
  struct Level {
    std::set<std::string> keys;
    std::string current;
  };

  std::string place() const {
    std::string path;
    for (const Level& level : levels_) {
      if (!level.current.empty()) path += (path.empty() ? "" : ".") + level.current;
    }
    return path.empty() ? "top level" : shortened(path);
  }
  bool enter() {
    if (levels_.size() == kMaxDepth) reject(place(), "nested over {} deep", kMaxDepth);
    levels_.emplace_back();
    return true;
  }
  bool leave() {
    levels_.pop_back();
    return true;
  }

  std::string_view text_;
  std::vector<Level> levels_;
};

}  // namespace

Json parse_json(std::string_view text) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) throw InputError("it is empty");
  // The parser takes a zero byte for the end, and would miss whatever follows.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    reject(fmt::format("byte {}", zero), "not valid JSON: a zero byte");
  }
  Screen screen(text);
  Json::sax_parse(text, &screen);
  return Json::parse(text);
}

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string json_string(std::string_view text) { return json_text(Json(text)); }

void Node::expect(bool holds, std::string_view kind) const {
  if (holds) return;
  reject(place(), "must be {}, but is {}", kind,
         value_->is_structured() ? (is_list() ? "a list" : "an object")
                                 : shortened(json_text(*value_)));
}

std::string Node::place_of(std::string_view key) const {
  return fmt::format("{}{}{}", place_, place_.empty() ? "" : ".", shortened(std::string(key)));
}

void Node::allow_keys(std::span<const std::string_view> keys) const {
  for (const auto& [key, node] : members()) {
    if (std::ranges::find(keys, key) == keys.end()) {
      reject(node.place(), "unknown key; the keys here are {}", fmt::join(keys, ", "));
    }
  }
}

std::optional<Node> Node::find(std::string_view key) const {
  expect(value_->is_object(), "an object");
  const auto found = value_->find(std::string(key));
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return Node(*found, place_of(key));
}

Node Node::at(std::string_view key) const {
  if (std::optional<Node> node = find(key)) return *node;
  reject(place(), "the key \"{}\" is missing", key);
}

std::vector<std::pair<std::string, Node>> Node::members() const {
  expect(value_->is_object(), "an object");
  std::vector<std::pair<std::string, Node>> result;
  for (auto member = value_->begin(); member != value_->end(); ++member) {
    result.emplace_back(member.key(), Node(member.value(), place_of(member.key())));
  }
  return result;
}

bool Node::is_list() const { return value_->is_array(); }

bool Node::is_boolean() const { return value_->is_boolean(); }

size_t Node::size() const {
  expect(is_list(), "a list");
  return value_->size();
}

Node Node::item(size_t index) const {
  return {value_->at(index), fmt::format("{}[{}]", place_, index)};
}

bool Node::boolean() const {
  expect(is_boolean(), "true or false");
  return value_->get<bool>();
}

int64_t Node::integer() const {
  expect(value_->is_number(), "a whole number");
  const auto value = value_->get<double>();
  expect(value == std::floor(value), "a whole number");
  expect(std::abs(value) < 0x1p53, "less than 2^53 in size");
  return static_cast<int64_t>(value);
}

double Node::number() const {
  if (value_->is_number()) return value_->get<double>();
  if (*value_ == "inf") return INFINITY;
  if (*value_ == "-inf") return -INFINITY;
  expect(*value_ == "nan", R"(a number, "inf", "-inf" or "nan")");
  return NAN;
}

std::string Node::text() const {
  expect(value_->is_string(), "a string");
  return value_->get<std::string>();
}

std::vector<int64_t> Node::integers() const {
  std::vector<int64_t> result(size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = item(i).integer();
  return result;
}

std::vector<std::string> Node::texts() const {
  std::vector<std::string> result(size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = item(i).text();
  return result;
}

size_t Node::choice(std::span<const std::string_view> names) const {
  const auto found = value_->is_string() ? std::ranges::find(names, text()) : names.end();
  expect(found != names.end(), fmt::format("one of \"{}\"", fmt::join(names, "\", \"")));
  return found - names.begin();
}

}  // namespace kernfuzz
