#include "emulator/program/decoder.hpp"

#include <algorithm>
#include <utility>

#include "emulator/instructions/families.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {

void Decoder::decode() {
  if (!statement_.guard.name.empty()) guard_ = source({.name = statement_.guard.name}, kPred);
  const Family family = family_of(statement_.name);
  if (family == nullptr) unsupported();
  const Value guard = guard_;
  try {
    family(*this);
    if (!modifiers_.empty()) unsupported(text("with .", modifiers_.front()));
  } catch (const Unsupported&) {
    guard_ = guard;
    throw;
  }
  for (Step& step : afterwards_) {
    step.instruction.flow == Flow::enter ? translator_.place_label(step.instruction.target)
                                         : static_cast<void>(emit(std::move(step)));
  }
}

bool Decoder::has(std::string_view modifier) const {
  return std::find(modifiers_.begin(), modifiers_.end(), modifier) != modifiers_.end();
}

bool Decoder::take(std::string_view modifier) { return take_one({modifier}).has_value(); }

std::optional<uint8_t> Decoder::take_one(Words words) {
  const auto found =
      std::find_first_of(modifiers_.begin(), modifiers_.end(), words.begin(), words.end());
  if (found == modifiers_.end()) return std::nullopt;
  const uint8_t place = std::find(words.begin(), words.end(), *found) - words.begin();
  modifiers_.erase(found);
  return place;
}

uint8_t Decoder::require_one(Words words) {
  const std::optional<uint8_t> place = take_one(words);
  if (!place) unsupported();
  return *place;
}

void Decoder::take_hints() {
  std::erase_if(modifiers_, [](std::string_view modifier) {
    return modifier.starts_with("L1::") || modifier.starts_with("L2::");
  });
  while (take_one({"ca", "cg", "cs", "lu", "wb", "wt", "nc", "cta", "cluster", "gpu", "sys"})) {
  }
}

bool Decoder::take_strength() {
  take("mmio");
  return take_one({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "cv"}) > 0;
}

size_t Decoder::take_vector() {
  const std::optional<uint8_t> place = take_one({"v2", "v4", "v8"});
  return place ? size_t{2} << *place : 1;
}

Space Decoder::take_space() {
  for (const std::string_view modifier : modifiers_) {
    const std::optional<Space> space = space_named(modifier);
    if (space && space != Space::reg && take(modifier)) return *space;
  }
  return Space::generic;
}

std::optional<Rounding> Decoder::take_rounding() {
  const std::optional<uint8_t> place = take_one({"rn", "rz", "rm", "rp"});
  return place ? std::optional(static_cast<Rounding>(*place)) : std::nullopt;
}

Type Decoder::last_type() const {
  for (size_t i = modifiers_.size(); i-- > 0;) {
    if (const std::optional<Type> type = type_named(modifiers_[i])) return *type;
  }
  unsupported();
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    const std::optional<Type> type = type_named(modifier);
    if (type && type->bits <= 64 && take(modifier)) return *type;
  }
  unsupported();
}

const Operand& Decoder::operand(size_t index) const {
  if (index >= size()) unsupported("with so few operands");
  return statement_.operands[index];
}

std::span<const Operand> Decoder::items(size_t index, size_t count) const {
  const Operand& whole = operand(index);
  const bool several = whole.form == Operand::Form::list || whole.form == Operand::Form::pair;
  const std::span<const Operand> all = several ? std::span(whole.items) : std::span(&whole, 1);
  if (all.size() != count) unsupported(text("with ", all.size(), " registers in place of ", count));
  return all;
}

Symbol Decoder::symbol(const Operand& operand) {
  std::optional<Symbol> found = translator_.find(operand.name);
  if (found && !operand.component.empty()) found = part_of(*found, operand.component);
  if (!found) unsupported(text("with ", operand.name, ", which this module does not define"));
  return *found;
}

Value Decoder::named_source(const Operand& operand, Type type) {
  if (const std::optional<Value> special = read_special_register(*this, operand)) return *special;
  const Symbol named = symbol(operand);
  if (named.form == Symbol::Form::reg && operand.value == 0) return named.number;
  if (named.form != Symbol::Form::variable) unsupported(text("with ", operand.name, " as a value"));
  const uint64_t address = named.number + operand.value;
  if (type.width() < 64 && address >= kWindowBytes) unsupported("with a 32-bit global address");
  return constant(type, address);
}

Value Decoder::source(const Operand& operand, Type type) {
  using Form = Operand::Form;
  if (operand.form == Form::list && operand.items.size() == 1)
    return source(operand.items[0], type);
  if (operand.form == Form::integer || operand.form == Form::fp32 || operand.form == Form::fp64)
    return constant(type, literal_bits(operand, type));
  if (operand.form != Form::name) unsupported("with an operand of this form");
  const Value value = named_source(operand, type);
  const Width have = translator_.width_of(value);
  const Width want = width_for(type);
  if ((have == Width::predicate) != (want == Width::predicate))
    unsupported(text("with ", operand.name, ", which is of another type"));
  if (operand.negated && want != Width::predicate) unsupported("with ! before a number");
  if (operand.negated) return compute(negate_predicate(), kPred, {value});
  return have == want ? value : compute(resize_to(want, false), type, {value});
}

Values Decoder::sources(size_t index, size_t count, Type type) {
  Values values;
  for (const Operand& item : items(index, count)) values.push_back(source(item, type));
  return values;
}

Value Decoder::destination(const Operand& operand, Type type) {
  if (operand.form == Operand::Form::list && operand.items.size() == 1)
    return destination(operand.items[0], type);
  if (operand.form != Operand::Form::name) unsupported("with a result of this form");
  if (operand.name == "_") return temporary(type);
  const Symbol named = symbol(operand);
  if (named.form != Symbol::Form::reg) unsupported(text("with ", operand.name, " as a result"));
  const auto value = static_cast<Value>(named.number);
  const Width have = translator_.width_of(value);
  if (have == width_for(type)) return value;
  if (have != Width::wide || type == kPred)
    unsupported(text("with ", operand.name, ", which is of another type"));
  const Value narrow = temporary(type);
  afterwards_.push_back({{resize_to(Width::wide, type.is_signed())}, {value}, {narrow}});
  return narrow;
}

Values Decoder::destinations(size_t index, size_t count, Type type) {
  Values values;
  for (const Operand& item : items(index, count)) values.push_back(destination(item, type));
  return values;
}

Values Decoder::destination_and_predicate(Type type) {
  const Operand& whole = operand(0);
  if (whole.form != Operand::Form::pair) return {destination(whole, type), temporary(kPred)};
  return {destination(whole.items[0], type), destination(whole.items[1], kPred)};
}

Address Decoder::address(size_t index, Space space) {
  const Operand& place = operand(index);
  if (place.form != Operand::Form::address) unsupported("without an address");
  if (place.name.empty()) return {constant(kB64, 0), place.value, space};
  const Symbol named = symbol(place);
  if (named.form == Symbol::Form::reg) {
    const Width width = translator_.width_of(named.number);
    if (width == Width::predicate) unsupported("with a predicate as an address");
    return {static_cast<Value>(named.number), place.value, space, width == Width::narrow};
  }
  if (named.form != Symbol::Form::variable)
    unsupported(text("with ", place.name, " as an address"));
  Address address{constant(kB64, 0), static_cast<int64_t>(named.number + place.value), named.space};
  if (named.space == Space::param && place.value >= 0)
    address.parameter_room = static_cast<int64_t>(named.bytes) - place.value;
  return address;
}

int64_t Decoder::immediate(size_t index) const {
  if (operand(index).form != Operand::Form::integer) unsupported("without a constant");
  return operand(index).value;
}

Value Decoder::temporary(Type type) { return translator_.new_value({width_for(type), true}); }

Step& Decoder::emit(Step step) {
  step.instruction.guard = guard_;
  step.instruction.guard_negated = statement_.guard.negated;
  return translator_.emit(std::move(step));
}

Step& Decoder::emit(Handler run, Values destinations, Values sources, Mode mode) {
  if (run == nullptr) unsupported();
  return emit({{.run = run, .mode = mode}, std::move(destinations), std::move(sources)});
}

Step& Decoder::emit_access(Handler run, Values destinations, const Address& address, Values sources,
                           Mode mode) {
  sources.insert(sources.begin(), address.base);
  mode.space = address.space;
  mode.narrow_address = address.narrow;
  Step& step = emit(run, std::move(destinations), std::move(sources), mode);
  step.instruction.offset = address.offset;
  step.instruction.tracks_taint = true;
  step.instruction.accesses_memory = true;
  step.instruction.steering = 1;
  return step;
}

Value Decoder::compute(Handler run, Type type, Values sources, Mode mode) {
  const Value result = temporary(type);
  emit(run, {result}, std::move(sources), mode);
  return result;
}

Step& Decoder::emit_uniform(Handler run, Type type, size_t source_count, Mode mode) {
  if (size() != source_count + 1) unsupported(text("with ", counted(size(), "operand")));
  Values values;
  for (size_t i = 1; i <= source_count; ++i) values.push_back(source(i, type));
  mode.type = type;
  return emit(run, {destination(0, type)}, std::move(values), mode);
}

void Decoder::leave(Flow flow, uint32_t label) {
  emit({{.flow = flow, .target = label}});
  translator_.place_label(translator_.new_label());
}

void Decoder::branch_on_guard() {
  if (guard_ == kNoGuard) return;
  const uint32_t past = translator_.new_label();
  translator_.emit({{.guard = std::exchange(guard_, kNoGuard),
                     .guard_negated = !statement_.guard.negated,
                     .flow = Flow::branch,
                     .target = past}});
  translator_.place_label(translator_.new_label());
  afterwards_.push_back({{.flow = Flow::enter, .target = past}});
}

}  // namespace kernfuzz::emulator
