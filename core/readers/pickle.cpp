#include "core/readers/pickle.hpp"

#include <bit>
#include <charconv>
#include <map>

#include "core/readers/contents.hpp"

namespace kernfuzz {
namespace {

// An instruction adds at most two values, so this bounds memory too.
constexpr size_t kMaxPickleInstructions = size_t{1} << 23U;

// The instructions are named in the comments as Python's pickletools names them.
class PickleMachine {
 public:
  explicit PickleMachine(std::string_view bytes) : bytes_(bytes) {}

  Pickle run() {
    for (size_t count = 0; count < kMaxPickleInstructions; ++count) {
      const auto code = static_cast<uint8_t>(take_number(1));
      if (code == '.') {  // STOP
        pickle_.root = pop();
        return std::move(pickle_);
      }
      if (!run_literal(code) && !run_container(code) && !run_object(code) && !run_memory(code)) {
        fail(fmt::format("it is damaged: 0x{:02x} is not an instruction", code));
      }
    }
    fail("it has over 2^23 instructions; save the tensors without the other objects");
  }

  size_t position() const { return position_; }

 private:
  using Kind = PickleValue::Kind;
  using Values = std::vector<PickleValue*>;

  [[noreturn]] void fail(std::string_view cause) const {
    reject(fmt::format("pickle, byte {}", position_), "{}", cause);
  }

  std::string_view take(uint64_t size) {
    if (size > bytes_.size() - position_) fail("it is cut short");
    position_ += size;
    return bytes_.substr(position_ - size, size);
  }
  uint64_t take_number(size_t size) { return little_endian(take(size)); }
  std::string_view take_line() {
    const std::string_view line = take(bytes_.substr(position_).find('\n'));
    take(1);
    return line;
  }

  PickleValue* make(PickleValue value) { return &pickle_.values.emplace_back(std::move(value)); }
  void push(PickleValue value) { stack_.push_back(make(std::move(value))); }
  void push_integer(int64_t value) { push({.kind = Kind::integer, .integer = value}); }
  void push_bool(bool value) {
    push({.kind = Kind::integer, .is_bool = true, .integer = value ? 1 : 0});
  }
  void push_real(uint64_t big_endian) {
    push({.kind = Kind::real, .real = std::bit_cast<double>(__builtin_bswap64(big_endian))});
  }
  void push_counted(Kind kind, size_t length_bytes) {
    push({.kind = kind, .text = take(take_number(length_bytes))});
  }
  void push_signed(std::string_view bytes) {
    if (bytes.size() > 8) return push({});
    if (bytes.empty()) return push_integer(0);
    const size_t unused_bits = 64 - 8 * bytes.size();
    push_integer(static_cast<int64_t>(little_endian(bytes) << unused_bits) >> unused_bits);
  }
  void push_decimal(std::string_view line) {
    int64_t value = 0;
    if (std::from_chars(line.begin(), line.end(), value).ec != std::errc()) return push({});
    push_integer(value);
  }

  void expect_values(size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back())) {
      fail("it is damaged: an instruction lacks its operands");
    }
  }
  PickleValue* top() const {
    expect_values(1);
    return stack_.back();
  }
  Values pop(size_t count) {
    expect_values(count);
    Values values(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }
  PickleValue* pop() { return pop(1)[0]; }
  Values pop_to_mark() {
    if (marks_.empty()) fail("it is damaged: an instruction lacks its mark");
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  void push_sequence(const Values& items, Kind kind = Kind::container) {
    push({.kind = kind, .items = {items.begin(), items.end()}});
  }
  void append(const Values& items) {
    if (!top()->keys.empty()) fail("it is damaged: it appends to a dict");
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }
  void set_items(const Values& pairs) {
    PickleValue& dict = *top();
    if (pairs.size() % 2 != 0 || dict.keys.size() != dict.items.size()) {
      fail("it is damaged: keys and values do not pair up");
    }
    for (size_t i = 0; i < pairs.size(); i += 2) {
      dict.keys.push_back(pairs[i]);
      dict.items.push_back(pairs[i + 1]);
    }
  }
  void push_call(const Values& operands) {
    push({.kind = Kind::call, .callee = operands[0], .arguments = operands[1]});
  }
  void recall(uint64_t index) {
    const auto found = memo_.find(index);
    if (found == memo_.end()) fail("it is damaged: it refers to an object that it never saved");
    stack_.push_back(found->second);
  }

  // clang-format off
  bool run_literal(uint8_t code) {
    switch (code) {
      case 'N': push({}); break;                                     // NONE
      case 'G': push_real(take_number(8)); break;                    // BINFLOAT
      case 0x88: push_bool(true); break;                             // NEWTRUE
      case 0x89: push_bool(false); break;                            // NEWFALSE
      case 'K': push_integer(take_number(1)); break;                 // BININT1
      case 'M': push_integer(take_number(2)); break;                 // BININT2
      case 'J': push_signed(take(4)); break;                         // BININT
      case 0x8a: push_signed(take(take_number(1))); break;           // LONG1
      case 0x8b: push_signed(take(take_number(4))); break;           // LONG4
      case 'I': case 'L': push_decimal(take_line()); break;          // INT, LONG
      case 'U': case 0x8c: push_counted(Kind::text, 1); break;       // SHORT_BIN{STRING,UNICODE}
      case 'T': case 'X': push_counted(Kind::text, 4); break;        // BIN{STRING,UNICODE}
      case 0x8d: push_counted(Kind::text, 8); break;                 // BINUNICODE8
      case 'C': push_counted(Kind::bytes, 1); break;                 // SHORT_BINBYTES
      case 'B': push_counted(Kind::bytes, 4); break;                 // BINBYTES
      case 0x8e: case 0x96: push_counted(Kind::bytes, 8); break;     // BINBYTES8, BYTEARRAY8
      default: return false;
    }
    return true;
  }

  bool run_container(uint8_t code) {
    switch (code) {
      case ')': case ']': case '}': push_sequence({}); break;                // EMPTY_*
      case 0x8f: push_sequence({}, Kind::set); break;                        // EMPTY_SET
      case 0x85: case 0x86: case 0x87: push_sequence(pop(code - 0x84)); break;  // TUPLE1 to 3
      case 't': case 'l': push_sequence(pop_to_mark()); break;               // TUPLE, LIST
      case 0x91: push_sequence(pop_to_mark(), Kind::set); break;             // FROZENSET
      case 'a': append(pop(1)); break;                                       // APPEND
      case 'e': case 0x90: append(pop_to_mark()); break;                     // APPENDS, ADDITEMS
      case 's': set_items(pop(2)); break;                                    // SETITEM
      case 'u': set_items(pop_to_mark()); break;                             // SETITEMS
      default: return false;
    }
    return true;
  }

  bool run_memory(uint8_t code) {
    switch (code) {
      case 0x80: take(1); break;                             // PROTO
      case 0x95: take(8); break;                             // FRAME
      case '(': marks_.push_back(stack_.size()); break;      // MARK
      case '0': pop(); break;                                // POP
      case '1': pop_to_mark(); break;                        // POP_MARK
      case '2': stack_.push_back(top()); break;              // DUP
      case 'q': memo_[take_number(1)] = top(); break;        // BINPUT
      case 'r': memo_[take_number(4)] = top(); break;        // LONG_BINPUT
      case 0x94: memo_[memo_.size()] = top(); break;         // MEMOIZE
      case 'h': recall(take_number(1)); break;               // BINGET
      case 'j': recall(take_number(4)); break;               // LONG_BINGET
      default: return false;
    }
    return true;
  }
  // clang-format on

  bool run_object(uint8_t code) {
    if (code == 'c') {  // GLOBAL
      const PickleValue* module = make({.kind = Kind::text, .text = take_line()});
      push({.kind = Kind::global, .text = take_line(), .callee = module});
    } else if (code == 0x93) {  // STACK_GLOBAL
      const Values names = pop(2);
      push({.kind = Kind::global, .text = names[1]->text, .callee = names[0]});
    } else if (code == 'R' || code == 0x81) {  // REDUCE, NEWOBJ
      push_call(pop(2));
    } else if (code == 0x92) {  // NEWOBJ_EX
      push_call(pop(3));
    } else if (code == 'b') {  // BUILD
      const PickleValue* state = pop();
      top()->state = state;
    } else if (code == 'Q') {  // BINPERSID
      push({.kind = Kind::persistent, .arguments = pop()});
    } else {
      return false;
    }
    return true;
  }

  std::string_view bytes_;
  size_t position_ = 0;
  Pickle pickle_;
  Values stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, PickleValue*> memo_;
};

}  // namespace

Pickle read_pickle(std::string_view& bytes) {
  PickleMachine machine(bytes);
  Pickle pickle = machine.run();
  bytes.remove_prefix(machine.position());
  return pickle;
}

}  // namespace kernfuzz
