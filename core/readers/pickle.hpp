// Python's pickle format, read as data. A call is recorded, and never made.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace kernfuzz {

struct PickleValue {
  enum class Kind : uint8_t {
    other,    ///< None, or a huge integer.
    integer,  ///< Booleans too.
    real,
    text,  ///< UTF-8.
    bytes,
    global,     ///< `text` within the module `callee->text`.
    container,  ///< A tuple, list or dict.
    set,
    call,        ///< `callee(*arguments)`, and what was then put into the result.
    persistent,  ///< Something stored outside the pickle, which `arguments` describes.
  };

  Kind kind = Kind::other;
  bool is_bool = false;
  int64_t integer = 0;
  double real = 0;
  std::string_view text;
  const PickleValue* callee = nullptr;
  const PickleValue* arguments = nullptr;
  const PickleValue* state = nullptr;  ///< What `__setstate__` would get.
  std::vector<const PickleValue*> items;
  std::vector<const PickleValue*> keys;  ///< One for each item of a dict; otherwise empty.
};

/// Values may be shared, and may form cycles. They point into the bytes that they were read from.
struct Pickle {
  std::deque<PickleValue> values;
  const PickleValue* root = nullptr;
};

/// Reads the pickle, of protocol 1 to 5, at the start of `bytes`, and removes it from them. Throws
/// InputError.
Pickle read_pickle(std::string_view& bytes);

}  // namespace kernfuzz
