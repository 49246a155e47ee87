// JSON, and what Python prints for tensors and for lists and dicts of them. One grammar covers
// both; a JSON library would refuse the -Infinity that Python's json module writes for a mask.
#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "readers/formats.hpp"
#include "readers/text_cursor.hpp"
#include "readers/text_values.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kMaxBracketDepth = 64;
constexpr size_t kMaxLabelBytes = 400;

constexpr std::string_view kElidedAdvice =
    "the print left values out (\"...\"). Save the whole tensor with torch.save(tensor, "
    "\"mask.pt\") or "
    "np.save(\"mask.npy\", array), or print it after torch.set_printoptions(profile=\"full\") or "
    "np.set_printoptions(threshold=sys.maxsize)";

std::string_view after_last_dot(std::string_view word) { return word.substr(word.rfind('.') + 1); }

/// `tensor(`, `np.array(`, JAX's `Array(` and the like.
bool starts_printed_tensor(std::string_view text) {
  TextCursor cursor(text.substr(0, kMaxLabelBytes));
  const std::string_view word = after_last_dot(cursor.take_word());
  return cursor.peek() == '(' &&
         (word.ends_with("ensor") || word.ends_with("rray") || word == "matrix" || word == "Size");
}

bool is_name_byte(char byte) {
  return std::isalnum(static_cast<uint8_t>(byte)) != 0 || byte == '_' || byte == '.' || byte == ']';
}

/// The length of what comes before a value, such as "mask = ". Nothing if no value follows.
std::optional<size_t> label_length(std::string_view text) {
  if (text.find_first_of("[{(") == 0) return 0;
  if (text.empty() || text.find_first_of("0123456789+-.,;\"") == 0) return std::nullopt;
  for (size_t at = 0; at < std::min(text.size(), kMaxLabelBytes); ++at) {
    if (at > 0 && is_name_byte(text[at - 1])) continue;
    if (is_name_byte(text[at]) && starts_printed_tensor(text.substr(at))) return at;
    if (text[at] != '[' && text[at] != '{') continue;
    // Not the brackets of a title, as in "Mask [first batch]".
    TextCursor inside(text.substr(at + 1, kMaxLabelBytes));
    if (inside.peek() == '[' || inside.at_string() || parse_text_value(inside.peek_word()))
      return at;
  }
  return std::nullopt;
}

/// The "mask" of "mask = " or "mask:". A sentence or a prompt names nothing.
std::string name_in_label(std::string_view label) {
  label = without_spaces(label);
  if (label.ends_with('=') || label.ends_with(':'))
    label = without_spaces(label.substr(0, label.size() - 1));
  return std::string(label.find_first_of(" \t\r\n") == std::string_view::npos ? label : "");
}

/// Nested lists of numbers.
struct Grid {
  TextValues values;
  Shape shape;                 ///< -1 until a list of that depth has closed.
  std::optional<size_t> rank;  ///< The depth at which values lie.
  std::optional<Element> element;
  bool has_numbers = false;
  std::string problem;  ///< The first reason why it is not a tensor.
  size_t problem_position = 0;
};

class BracketParser {
 public:
  explicit BracketParser(std::string_view text) : cursor_(text) {}

  Contents read_all() {
    const bool json = cursor_.peek() == '[' || cursor_.peek() == '{';
    size_t count = 0;
    for (; !cursor_.rest().empty(); ++count) {
      const std::optional<size_t> label = label_length(cursor_.rest());
      if (!label) cursor_.fail_expecting("another tensor or the end");
      const std::string name = name_in_label(cursor_.rest().substr(0, *label));
      cursor_.advance(*label);
      read_value(name, 0);
      if (!cursor_.take(',')) cursor_.take(';');
    }
    for (size_t i = 0; contents_.tensors.size() > 1 && i < contents_.tensors.size(); ++i) {
      if (contents_.tensors[i].name.empty()) contents_.tensors[i].name = std::to_string(i);
    }
    contents_.format = json && count == 1 && !printed_ ? "JSON" : "printed tensor";
    if (printed_ && has_fractions_)
      contents_.notes.emplace_back("a print holds only the digits that it shows");
    return std::move(contents_);
  }

  Array read_bare() {
    Grid grid;
    read_items(grid, 0, 0);
    if (!cursor_.rest().empty()) cursor_.fail_expecting("a number");
    if (!grid.problem.empty()) reject(cursor_.place(grid.problem_position), "{}", grid.problem);
    return std::move(grid.values).to_array(grid.shape);
  }

 private:
  static char closer_of(char opener) { return opener == '[' ? ']' : (opener == '(' ? ')' : 0); }

  void read_value(const std::string& name, size_t depth) {
    if (depth == kMaxBracketDepth)
      cursor_.fail(fmt::format("it is nested over {} deep", kMaxBracketDepth));
    if (name.size() > kMaxLabelBytes)
      cursor_.fail(fmt::format("a name is over {} bytes", kMaxLabelBytes));
    if (cursor_.peek() == '{') {
      read_dict(name, depth);
    } else if (starts_printed_tensor(cursor_.rest())) {
      read_printed(name);
    } else if (closer_of(cursor_.peek()) == 0) {
      if (cursor_.take_balanced().empty()) cursor_.fail_expecting("a value");
    } else if (holds_containers()) {
      const char closer = closer_of(cursor_.peek());
      cursor_.advance(1);
      for (size_t index = 0; !cursor_.take(closer); ++index) {
        read_value(dotted(name, std::to_string(index)), depth + 1);
        if (cursor_.peek() != closer) cursor_.expect(',');
      }
    } else {
      Grid grid;
      read_item(grid, 0);
      add(name, std::move(grid));
    }
  }

  /// Whether the list here starts with a dict or a whole tensor, and so is not one tensor itself.
  bool holds_containers() const {
    TextCursor ahead = cursor_;
    for (size_t depth = 0; depth < kMaxBracketDepth && closer_of(ahead.peek()) != 0; ++depth)
      ahead.advance(1);
    if (!starts_printed_tensor(ahead.rest())) return ahead.peek() == '{';
    ahead.take_word();
    return ahead.take('(') && ahead.peek() == '[';
  }

  void read_dict(const std::string& name, size_t depth) {
    cursor_.expect('{');
    while (!cursor_.take('}')) {
      if (!cursor_.at_string() && cursor_.peek_word().empty()) cursor_.fail_expecting("a key");
      const std::string key =
          cursor_.at_string() ? cursor_.take_string() : std::string(cursor_.take_word());
      cursor_.expect(':');
      read_value(dotted(name, key), depth + 1);
      if (cursor_.peek() != '}') cursor_.expect(',');
    }
  }

  void read_printed(const std::string& name) {
    printed_ = true;
    // A shape is often printed beside its tensor.
    const bool is_shape = after_last_dot(cursor_.take_word()) == "Size";
    cursor_.expect('(');
    Grid grid;
    read_item(grid, 0);
    read_keywords(grid);
    if (!is_shape) add(name, std::move(grid));
  }

  /// `, device='cuda:0', dtype=torch.int32)`
  void read_keywords(Grid& grid) {
    while (cursor_.take(',') && cursor_.peek() != ')') {
      const std::string_view keyword = cursor_.take_word();
      cursor_.expect('=');
      const std::string_view value = without_spaces(cursor_.take_balanced());
      if (keyword == "dtype") grid.element = element_named(after_last_dot(value));
    }
    cursor_.expect(')');
  }

  void read_item(Grid& grid, size_t depth) {
    const char closer = closer_of(cursor_.peek());
    if (closer == 0) return read_number(grid, depth);
    if (depth == kMaxArrayRank)
      cursor_.fail(fmt::format("lists are nested over {} deep", kMaxArrayRank));
    cursor_.advance(1);
    read_items(grid, depth, closer);
    cursor_.advance(1);
  }

  /// Up to `closer`. NumPy puts spaces between the items, and the others commas.
  void read_items(Grid& grid, size_t depth, char closer) {
    if (grid.shape.size() <= depth) grid.shape.resize(depth + 1, -1);
    if (grid.rank && *grid.rank <= depth) note(grid, "a list stands where there were numbers");
    int64_t count = 0;
    bool commas = false;
    for (; cursor_.peek() != closer; ++count) {
      read_item(grid, depth + 1);
      const bool comma = cursor_.take(',') || cursor_.take(';');
      if (count == 0) commas = comma;
      if (comma != commas && closer != 0 && cursor_.peek() != closer) {
        if (commas) cursor_.fail_expecting(fmt::format(R"("," or "{}")", closer));
        cursor_.fail("values are separated by spaces and by commas; write decimals with a point");
      }
    }
    if (grid.shape[depth] < 0) grid.shape[depth] = count;
    if (grid.shape[depth] != count && grid.problem.empty()) {
      note(grid, fmt::format("this list has {} items, but those before it have {}", count,
                             grid.shape[depth]));
    }
  }

  void read_number(Grid& grid, size_t depth) {
    const size_t start = cursor_.position();
    std::string quoted;
    std::string_view word = take_scalar(quoted);
    // np.int64(5), tensor(5, device='cuda:0') or float("-inf")
    if (cursor_.rest().starts_with('(') && cursor_.position() == start + word.size()) {
      const bool negated = word.starts_with('-');
      cursor_.advance(1);
      word = closer_of(cursor_.peek()) != 0 ? cursor_.take_balanced() : take_scalar(quoted);
      if (negated) word = quoted = fmt::format("-{}", word);
      Grid ignored;
      read_keywords(ignored);
    }
    const std::optional<TextValue> value = parse_text_value(word);
    if (value) {
      grid.values.add(*value);
      grid.has_numbers = true;
      has_fractions_ |= std::abs(value->number - std::round(value->number)) > 0;
    } else if (grid.problem.empty()) {
      note(grid, word == "..." || word == "\u2026"
                     ? std::string(kElidedAdvice)
                     : fmt::format("\"{}\" is not a number", excerpt(word)));
      grid.problem_position = start;
    }
    if (!grid.rank) grid.rank = depth;
    if (grid.rank != depth || grid.shape.size() > depth)
      note(grid, "a number stands where there were lists");
  }

  std::string_view take_scalar(std::string& quoted) {
    if (cursor_.at_string()) return quoted = cursor_.take_string();
    if (cursor_.peek() == '{') return cursor_.take_balanced();
    const std::string_view word = cursor_.take_word();
    if (word.empty()) cursor_.fail_expecting("a value or a closing bracket");
    return word;
  }

  void note(Grid& grid, std::string_view problem) const {
    if (!grid.problem.empty()) return;
    grid.problem = problem;
    grid.problem_position = cursor_.position();
  }

  void add(const std::string& name, Grid grid) {
    if (grid.problem.empty()) {
      Array array = std::move(grid.values).to_array(grid.shape, grid.element);
      contents_.add({name, [array = std::move(array)] { return Array(array); }});
    } else if (grid.has_numbers || name.empty()) {
      contents_.add(
          {name, [cursor = cursor_, at = grid.problem_position, problem = grid.problem]() -> Array {
             reject(cursor.place(at), "{}", problem);
           }});
    } else {
      contents_.add({.name = name, .refusal = grid.problem});
    }
  }

  TextCursor cursor_;
  Contents contents_;
  bool printed_ = false;
  bool has_fractions_ = false;
};

}  // namespace

bool is_bracketed(std::string_view text) {
  return label_length(TextCursor(text).rest()).has_value();
}

Contents read_bracketed(std::string_view text) { return BracketParser(text).read_all(); }

Array read_bare_list(std::string_view text) { return BracketParser(text).read_bare(); }

}  // namespace kernfuzz
