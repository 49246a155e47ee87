// JSON, and what Python prints for tensors and for lists and dicts of them. One grammar covers
// both; a JSON library would refuse the -Infinity that Python's json module writes for a mask.
#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "core/readers/formats.hpp"
#include "core/readers/labels.hpp"
#include "core/readers/text_cursor.hpp"
#include "core/readers/text_values.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kMaxBracketDepth = 64;

constexpr std::string_view kElidedAdvice =
    "the print left values out (\"...\"). Save the whole tensor with torch.save(tensor, "
    "\"mask.pt\") or "
    "np.save(\"mask.npy\", array), or print it after torch.set_printoptions(profile=\"full\") or "
    "np.set_printoptions(threshold=sys.maxsize)";

std::string_view after_last_dot(std::string_view word) { return word.substr(word.rfind('.') + 1); }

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
    bool labelled = false;
    std::string name;
    for (; !cursor_.rest().empty(); ++count) {
      const std::string_view rest = cursor_.rest();
      std::optional<size_t> label = label_length(rest);
      // What seemed a tag is all that there is, so its error is wanted.
      if (count == 0 && !label) label = 0;
      if (!label && !((printed_ || labelled) && is_mere_text(rest)))
        cursor_.fail_expecting("another tensor or the end");
      for (Scalar& scalar : scalars_in_label(rest.substr(0, label.value_or(rest.size()))))
        contents_.add_scalar(std::move(scalar));
      if (!label) {
        contents_.notes.push_back(
            fmt::format("the text from {} on holds no tensor", cursor_.place(cursor_.position())));
        break;
      }
      labelled = labelled || *label > 0;
      const std::string own = name_in_label(rest.substr(0, *label));
      // A dict names its own tensors, so only a label that is just a name goes before those.
      if (!own.empty() && (rest[*label] != '{' || rest.starts_with(own)))
        name = names_.insert(own).second ? own : dotted(std::to_string(count), own);
      cursor_.advance(*label);
      const size_t before = contents_.tensors.size();
      read_value(name, 0);
      // In "mask: torch.Size([2]) tensor([0, 1])" the name waits for the tensor.
      if (contents_.tensors.size() > before) name.clear();
      if (!cursor_.take(',')) cursor_.take(';');
    }
    for (size_t i = 0; contents_.tensors.size() > 1 && i < contents_.tensors.size(); ++i) {
      if (contents_.tensors[i].name.empty()) contents_.tensors[i].name = std::to_string(i);
    }
    contents_.format = json && count == 1 && !printed_ && !labelled ? "JSON" : "printed tensor";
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
    if (name.size() > kMaxNameLength)
      cursor_.fail(fmt::format("a name is over {} bytes", kMaxNameLength));
    if (cursor_.peek() == '{') {
      read_dict(name, depth);
    } else if (starts_printed_tensor(cursor_.rest())) {
      read_printed(name);
    } else if (closer_of(cursor_.peek()) == 0) {
      read_scalar(name);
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

  /// `1e-06`, `True`, `"top_left"` or `np.float32(0.5)`. Anything else is skipped.
  void read_scalar(const std::string& name) {
    TextCursor inside(cursor_.take_balanced());
    if (inside.rest().empty()) cursor_.fail_expecting("a value");
    if (inside.at_string()) return contents_.add_scalar({name, excerpt(inside.take_string())});
    std::string_view word = inside.take_word();
    if (inside.take('(') && (word.starts_with("np.") || word == "float")) word = inside.take_word();
    if (const std::optional<TextValue> value = parse_text_value(word))
      contents_.add_scalar({name, text_of(*value)});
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
  std::set<std::string> names_;  ///< That labels have given. A log may repeat one.
  bool printed_ = false;
  bool has_fractions_ = false;
};

}  // namespace

bool is_bracketed(std::string_view text) {
  text = TextCursor(text).rest();
  // A table may have a title in brackets, but then it has further lines.
  const bool one_line = without_spaces(text).find_first_of("\r\n") == std::string_view::npos;
  return label_length(text).has_value() || (one_line && text.find_first_of("[(") == 0);
}

Contents read_bracketed(std::string_view text) { return BracketParser(text).read_all(); }

Array read_bare_list(std::string_view text) { return BracketParser(text).read_bare(); }

}  // namespace kernfuzz
