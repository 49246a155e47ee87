// Strict reading of JSON that people write. Every error is an InputError that names its place.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/error.hpp"

namespace kernfuzz {

using Json = nlohmann::ordered_json;

/// Also rejects a repeated key and deep nesting.
Json parse_json(std::string_view text);
/// One line. Bytes that are not UTF-8 are replaced.
std::string json_text(const Json& value);
/// `text` as a JSON string.
std::string json_string(std::string_view text);

/// A value within a document, which must outlive it.
class Node {
 public:
  Node(const Json& value, std::string place) : value_(&value), place_(std::move(place)) {}

  const Json& json() const { return *value_; }
  std::string place() const { return place_.empty() ? "top level" : place_; }

  /// Rejects any other key of this object.
  void allow_keys(std::span<const std::string_view> keys) const;
  void allow_keys(std::initializer_list<std::string_view> keys) const {
    allow_keys(std::span(keys.begin(), keys.size()));
  }
  /// A key whose value is null counts as absent.
  std::optional<Node> find(std::string_view key) const;
  Node at(std::string_view key) const;
  std::vector<std::pair<std::string, Node>> members() const;

  bool is_list() const;
  bool is_boolean() const;
  size_t size() const;
  Node item(size_t index) const;

  bool boolean() const;
  int64_t integer() const;
  /// "inf", "-inf" and "nan" are numbers too.
  double number() const;
  std::string text() const;
  std::vector<int64_t> integers() const;
  std::vector<std::string> texts() const;
  /// The position of this string among `names`.
  size_t choice(std::span<const std::string_view> names) const;
  template <typename Enum>
  Enum as(std::span<const std::string_view> names) const {
    return static_cast<Enum>(choice(names));
  }

 private:
  void expect(bool holds, std::string_view kind) const;
  std::string place_of(std::string_view key) const;

  const Json* value_;
  std::string place_;
};

}  // namespace kernfuzz
