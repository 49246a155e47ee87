#include "core/readers/pickled_values.hpp"

#include <algorithm>
#include <numeric>

#include "core/readers/formats.hpp"

namespace kernfuzz {
namespace {

/// `numpy.core.multiarray.scalar(dtype, bytes)`
std::optional<TextValue> numpy_scalar(const PickleValue& call) {
  const auto& arguments = call.arguments->items;
  if (call.callee->kind != PickleValue::Kind::global || call.callee->text != "scalar" ||
      arguments.size() != 2)
    return std::nullopt;
  const PickleValue& dtype = *arguments[0];
  if (dtype.arguments == nullptr || dtype.arguments->items.empty()) return std::nullopt;
  const Held bytes = pickled_bytes(*arguments[1], {}, sizeof(double));
  // A scalar is always in the byte order of its machine.
  const Listed listed = numpy_array(dtype.arguments->items[0]->text, {}, false, bytes);
  if (!listed.load) return std::nullopt;
  const Array array = listed.load();
  TextValue value;
  read_values(array, 0, std::span(&value.number, 1));
  if (!is_floating(array.element) && value.number < 0x1p63) value.form = TextValue::Form::integer;
  if (array.element == Element::boolean) value.form = TextValue::Form::boolean;
  return value;
}

bool is_python_list(const PickleValue& value) {
  return value.kind == PickleValue::Kind::container && value.keys.empty();
}

struct NestedList {
  Shape shape;
  TextValues values;
  bool ragged = false;
};

/// False if it holds something that is not a number, or there is no more room.
bool read_nested(const PickleValue& value, size_t depth, NestedList& list, int64_t& room) {
  if (--room < 0 || depth > kMaxArrayRank) return false;
  if (is_python_list(value)) {
    list.ragged |= depth >= list.shape.size() || std::ssize(value.items) != list.shape[depth];
    return std::ranges::all_of(value.items, [&](const PickleValue* item) {
      return read_nested(*item, depth + 1, list, room);
    });
  }
  const std::optional<TextValue> number = pickled_number(value);
  if (number) list.values.add(*number);
  list.ragged |= depth != list.shape.size();
  return number.has_value();
}

}  // namespace

// Protocol 2 has no bytes, and writes `_codecs.encode(text, "latin1")`.
Held pickled_bytes(const PickleValue& value, const Held& pickle, size_t most) {
  if (value.kind != PickleValue::Kind::call) return pickle.part(value.text);
  if (value.arguments->items.empty()) return {};
  const std::string_view text = value.arguments->items[0]->text;
  std::string bytes;
  for (size_t i = 0; i < text.size() && bytes.size() < most; ++i) {
    unsigned code = static_cast<uint8_t>(text[i]);
    if (code >= 0x80 && i + 1 < text.size())
      code = code << 6U | (static_cast<uint8_t>(text[++i]) & 0x3fU);
    bytes += static_cast<char>(code);
  }
  return hold(std::move(bytes));
}

std::optional<TextValue> pickled_number(const PickleValue& value) {
  using Form = TextValue::Form;
  if (value.kind == PickleValue::Kind::call) return numpy_scalar(value);
  if (value.kind == PickleValue::Kind::real) return TextValue{value.real};
  if (value.kind != PickleValue::Kind::integer) return std::nullopt;
  return TextValue{static_cast<double>(value.integer),
                   value.is_bool ? Form::boolean : Form::integer};
}

std::optional<Listed> pickled_list(const PickleValue& value, int64_t& room) {
  NestedList list;
  const PickleValue* first = &value;
  while (is_python_list(*first) && !first->items.empty() && list.shape.size() < kMaxArrayRank) {
    list.shape.push_back(std::ssize(first->items));
    first = first->items.front();
  }
  if (list.shape.empty() || !pickled_number(*first)) return std::nullopt;
  if (!read_nested(value, 0, list, room)) {
    if (room >= 0) return std::nullopt;
    return Listed{.refusal = "the file's lists are too long; save it as a tensor"};
  }
  if (list.ragged) return Listed{.refusal = "its rows differ in length; pad them first"};
  return Listed{
      .load = [array = std::move(list.values).to_array(list.shape)] { return Array(array); }};
}

Array permuted(const Array& array, const Shape& axes) {
  Shape each(array.shape.size());
  std::iota(each.begin(), each.end(), 0);
  if (!std::ranges::is_permutation(axes, each))
    throw InputError("it is damaged: the order of its axes does not fit its shape");
  Array result = array;
  for (size_t dim = 0; dim < axes.size(); ++dim) {
    result.shape[dim] = array.shape[axes[dim]];
    result.strides[dim] = array.strides[axes[dim]];
  }
  return result;
}

}  // namespace kernfuzz
