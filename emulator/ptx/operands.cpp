#include "emulator/ptx/operands.hpp"

#include <bit>
#include <charconv>

namespace kernfuzz::emulator {
namespace {

using Form = Operand::Form;

template <typename T, typename... Base>
T digits_of(const Lexer& lexer, std::string_view digits, Base... base) {
  T value = 0;
  const char* last = std::to_address(digits.end());
  const auto [stop, error] = std::from_chars(std::to_address(digits.begin()), last, value, base...);
  if (error != std::errc() || stop != last) lexer.fail("a number");
  return value;
}

Operand parse_literal(Lexer& lexer) {
  if (lexer.token() != Lexer::Token::number) lexer.fail("an operand");
  std::string_view digits = lexer.peek();
  const char marker = digits.size() > 2 && digits[0] == '0' ? static_cast<char>(digits[1] | 32) : 0;
  Operand number{Form::integer};
  if (marker == 'f' || marker == 'd') {
    number.form = marker == 'f' ? Form::fp32 : Form::fp64;
    number.value = digits_of<uint64_t>(lexer, digits.substr(2), 16);
  } else if (marker != 'x' && digits.find_first_of(".eE") != std::string_view::npos) {
    number.form = Form::fp64;
    number.value = std::bit_cast<int64_t>(digits_of<double>(lexer, digits));
  } else {
    if (digits.ends_with('U')) digits.remove_suffix(1);
    const bool prefixed = marker == 'x' || marker == 'b';
    const int base = prefixed ? (marker == 'x' ? 16 : 2) : (digits[0] == '0' ? 8 : 10);
    number.value = digits_of<uint64_t>(lexer, digits.substr(prefixed ? 2 : 0), base);
  }
  lexer.take();
  return number;
}

Operand parse_sum(Lexer& lexer, int depth);

Operand parse_factor(Lexer& lexer, int depth) {
  if (depth > kMaxNesting) lexer.fail("less nesting");
  if (lexer.accept('(')) {
    Operand inner = parse_sum(lexer, depth + 1);
    lexer.expect(')');
    return inner;
  }
  if (!lexer.at('-') && !lexer.at('+') && !lexer.at('~')) return parse_literal(lexer);
  const char sign = lexer.take()[0];
  Operand number = parse_factor(lexer, depth + 1);
  auto bits = static_cast<uint64_t>(number.value);
  if (sign == '~') bits = ~bits;
  if (sign == '-' && number.form == Form::integer) bits = -bits;
  if (sign == '-' && number.form != Form::integer)
    bits ^= uint64_t{1} << (number.form == Form::fp32 ? 31 : 63);
  number.value = static_cast<int64_t>(bits);
  return number;
}

Operand parse_product(Lexer& lexer, int depth) {
  Operand product = parse_factor(lexer, depth);
  while (product.form == Form::integer && lexer.accept('*'))
    product.value = static_cast<uint64_t>(product.value) * parse_factor(lexer, depth).value;
  return product;
}

// A minus sign is left to the next factor.
uint64_t parse_terms(Lexer& lexer, int depth) {
  uint64_t sum = 0;
  while (lexer.accept('+') || lexer.at('-')) {
    const Operand term = parse_product(lexer, depth);
    if (term.form != Form::integer) lexer.fail("integers in a sum");
    sum += term.value;
  }
  return sum;
}

Operand parse_sum(Lexer& lexer, int depth) {
  Operand sum = parse_product(lexer, depth);
  if (sum.form == Form::integer) sum.value += parse_terms(lexer, depth);
  return sum;
}

Operand parse_name(Lexer& lexer, int depth) {
  Operand named{.negated = lexer.accept('!')};
  named.name = lexer.take(Lexer::Token::word, "a name");
  if (named.name == "WARP_SZ") return {.form = Form::integer, .value = 32};
  // A variable of the global or constant space has one address here.
  if (named.name == "generic" && lexer.accept('(')) {
    named.name = lexer.take(Lexer::Token::word, "a name");
    lexer.expect(')');
  }
  if (lexer.token() == Lexer::Token::directive) named.component = lexer.take();
  named.value = parse_terms(lexer, depth);
  return named;
}

}  // namespace

int64_t parse_count(Lexer& lexer) {
  const Operand number = parse_literal(lexer);
  if (number.form != Form::integer || number.value < 0) lexer.fail("a count before this");
  return number.value;
}

Operand parse_operand(Lexer& lexer, int depth) {
  if (depth > kMaxNesting) lexer.fail("less nesting");
  if (lexer.accept('[')) {
    Operand address = parse_operand(lexer, depth + 1);
    address.form = Form::address;
    if (lexer.accept(',')) address.items = parse_operand(lexer, depth + 1).items;
    lexer.expect(']');
    return address;
  }
  if (lexer.at('{') || lexer.at('(')) {
    const char closing = lexer.take() == "{" ? '}' : ')';
    Operand list{Form::list};
    while (!lexer.accept(closing)) {
      if (!list.items.empty()) lexer.expect(',');
      list.items.push_back(parse_operand(lexer, depth + 1));
    }
    const bool is_number =
        closing == ')' && list.items.size() == 1 && list.items[0].form == Form::integer;
    return is_number ? list.items[0] : list;
  }
  if (lexer.token() != Lexer::Token::word && !lexer.at('!')) return parse_sum(lexer, depth);
  Operand first = parse_name(lexer, depth);
  if (!lexer.accept('|')) return first;
  return {.form = Form::pair, .items = {std::move(first), parse_name(lexer, depth)}};
}

}  // namespace kernfuzz::emulator
