// What an instruction family sees of one PTX statement, and emits its steps through.
#pragma once

#include <initializer_list>

#include "emulator/program/translator.hpp"

namespace kernfuzz::emulator {

inline Width width_for(Type type) {
  if (type == kPred) return Width::predicate;
  return type.width() == 64 ? Width::wide : Width::narrow;
}

/// A register and what is added to it.
struct Address {
  Value base = 0;
  int64_t offset = 0;
  Space space = Space::generic;
  bool narrow = false;
  /// Set if it names a kernel's parameter: the bytes from it to that parameter's end.
  std::optional<int64_t> parameter_room;
};

/// Its functions throw Unsupported. A modifier that no family takes is unsupported too, so none is
/// ever ignored unseen.
class Decoder {
 public:
  using Words = std::initializer_list<std::string_view>;

  Decoder(Translator& translator, const Statement& statement)
      : translator_(translator), statement_(statement), modifiers_(statement.modifiers) {}

  void decode();
  Translator& translator() { return translator_; }
  bool is(std::string_view opcode) const { return statement_.name == opcode; }
  [[noreturn]] static void unsupported(const std::string& reason = "") {
    throw Unsupported(reason);
  }

  bool has(std::string_view modifier) const;
  /// Whether it is the last modifier of all, taken or not.
  bool ends_with(std::string_view modifier) const {
    return !statement_.modifiers.empty() && statement_.modifiers.back() == modifier;
  }
  bool take(std::string_view modifier);
  /// The place in `words` of the first modifier that is one of them.
  std::optional<uint8_t> take_one(Words words);
  uint8_t require_one(Words words);
  /// Takes hints that change no result: cache policies, prefetch sizes and scopes.
  void take_hints();
  /// Takes .volatile or an ordering. True unless the access is weak.
  bool take_strength();
  /// 4 for .v4, and 1 if there is none.
  size_t take_vector();
  Space take_space();
  std::optional<Rounding> take_rounding();
  /// The last modifier that is a type, left in place.
  Type last_type() const;
  /// The first.
  Type take_type();

  size_t size() const { return statement_.operands.size(); }
  const Operand& operand(size_t index) const;
  /// Those of a list or pair, or else the operand alone. There must be `count`.
  std::span<const Operand> items(size_t index, size_t count) const;
  Value source(const Operand& operand, Type type);
  Value source(size_t index, Type type) { return source(operand(index), type); }
  Values sources(size_t index, size_t count, Type type);
  /// A register that is wider than the type is extended, as after ld and cvt.
  Value destination(const Operand& operand, Type type);
  Value destination(size_t index, Type type) { return destination(operand(index), type); }
  Values destinations(size_t index, size_t count, Type type);
  /// Of "d" or "d|p"; the second is a temporary if there is no p.
  Values destination_and_predicate(Type type);
  Address address(size_t index, Space space);
  int64_t immediate(size_t index) const;
  Symbol symbol(const Operand& operand);

  Value temporary(Type type);
  Value constant(Type type, uint64_t bits) { return translator_.constant(width_for(type), bits); }

  /// Each step has the statement's guard. The reference lasts until the next.
  Step& emit(Step step);
  Step& emit(Handler run, Values destinations, Values sources, Mode mode = {});
  /// The address becomes the first source.
  Step& emit_access(Handler run, Values destinations, const Address& address, Values sources,
                    Mode mode);
  /// Into a temporary.
  Value compute(Handler run, Type type, Values sources, Mode mode = {});
  /// For "op d, a, b, ...", where all have one type.
  Step& emit_uniform(Handler run, Type type, size_t source_count, Mode mode = {});
  /// Lanes that the guard leaves out go on to a new block.
  void leave(Flow flow, uint32_t label = 0);
  /// Makes the guard a branch around all that is emitted from here on.
  void branch_on_guard();

 private:
  Value named_source(const Operand& operand, Type type);

  Translator& translator_;
  const Statement& statement_;
  std::vector<std::string_view> modifiers_;
  Value guard_ = kNoGuard;
  std::vector<Step> afterwards_;
};

}  // namespace kernfuzz::emulator
