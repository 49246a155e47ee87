// Writing Python or C++. Text from a case file or a target goes only through `string` and
// `comment`.
#pragma once

#include <set>
#include <span>
#include <string>

#include "core/cases/case.hpp"

namespace kernfuzz {

enum class Language : uint8_t { python, cpp };

/// Makes the expressions of one file, and remembers which helpers and imports they need.
class Source {
 public:
  explicit Source(Language language) : language_(language) {}

  bool python() const { return language_ == Language::python; }
  std::string pick(std::string in_python, std::string in_cpp) const {
    return python() ? std::move(in_python) : std::move(in_cpp);
  }

  std::string string(std::string_view text) const;
  /// Whole lines, each ended. A line that starts with a space is not wrapped.
  std::string comment(std::string_view text) const;
  std::string boolean(bool value) const;
  std::string number(double value);
  std::string integers(const Shape& values) const;

  /// A list of the elements of a tensor, with repeats shortened. C++ needs its type put before it
  /// if it starts with a brace. Throws InputError once the file has too many literals.
  std::string values(const Tensor& tensor);
  /// NaN stands for any value.
  std::string values(std::span<const double> values, const Shape& shape);
  int64_t literals() const { return literals_; }

  /// `open`, the items and `close`: on one line if they fit, or else an item to a line.
  std::string enclosed(std::string_view open, const Names& items, std::string_view close) const;
  std::string list(const Names& items) const;
  std::string call(const std::string& function, const Names& arguments) const;
  std::string statement(const std::string& expression) const;
  std::string define(const std::string& name, const std::string& value) const;
  /// A whole line, for the top level of the file.
  std::string constant(const std::string& python_name, const std::string& cpp_declaration,
                       const std::string& value) const;
  /// An argument with its name.
  std::string keyword(const std::string& name, const std::string& value) const;

  /// Asks for a helper from support/, if this language has one of that name.
  void use(const std::string& helper) { helpers_.insert(helper); }
  /// Asks for a Python module or a C++ header.
  void import(const std::string& module);
  /// The definitions of the helpers that were asked for. Call it before `imports`.
  Names helpers();
  std::string imports() const;

 private:
  std::string list_with_repeats(const Names& literals, size_t row_length);

  Language language_;
  std::set<std::string> helpers_;
  std::set<std::string> imports_;  ///< Whole lines.
  int64_t literals_ = 0;
};

}  // namespace kernfuzz
