#include "emulator/program/translator.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "emulator/instructions/families.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

// Calls are inlined, so recursion is unrolled, and stops a thread only if it goes deeper.
constexpr int64_t kMaxRecursion = 12;
constexpr size_t kMaxCallDepth = 100;
constexpr size_t kMaxSteps = 1'500'000;
constexpr size_t kMaxStepsForRecursion = 200'000;
constexpr uint64_t kMaxLocalBytes = 512 * 1024;
constexpr uint64_t kMaxParameterBytes = 32764;
constexpr uint32_t kDynamicAlignment = 16;
constexpr size_t kMostVectorParts = 4;

/// Something unsupported that is not confined to one instruction, and so stops the whole kernel.
struct Untranslatable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string mnemonic(const Statement& statement) {
  std::string name(statement.name);
  for (const std::string_view modifier : statement.modifiers) name += text(".", modifier);
  return name;
}

}  // namespace

Translator::Translator(Module& module, const Function& entry, Kernel& kernel)
    : module_(module), kernel_(kernel), layout_(shared_layout(module, entry)) {
  for (const auto& [declared, offset] : layout_.offsets) {
    if (offset + declared->bytes > kMaxSharedBytes)
      throw Unsupported("more static shared memory than a GPU has");
    kernel_.static_shared_bytes =
        std::max<uint32_t>(kernel_.static_shared_bytes, offset + declared->bytes);
  }
  kernel_.sites.emplace_back();
  carry_ = new_value({});
  frames_.push_back({&entry, 0});
  scopes_.emplace_back();
  declare_parameters(entry);
  place_label(new_label());
  walk(module.body(entry));
  emit({{.flow = Flow::exit}});
  kernel_.static_shared_bytes = aligned(kernel_.static_shared_bytes, kDynamicAlignment);
  kernel_.local_bytes = aligned(kernel_.local_bytes, kDynamicAlignment);
  for (SharedVariable& variable : kernel_.shared) {
    if (variable.dynamic) variable.start = kernel_.static_shared_bytes;
  }
}

void Translator::declare_parameters(const Function& entry) {
  uint64_t bytes = 0;
  for (const Declaration& declared : entry.parameters) {
    const uint64_t start = aligned(bytes, declared.alignment);
    bytes = start + declared.bytes;
    if (bytes > kMaxParameterBytes) throw Unsupported("parameters larger than a GPU takes");
    kernel_.parameters.push_back(
        {static_cast<uint32_t>(start), static_cast<uint32_t>(declared.bytes)});
  }
  kernel_.arguments = module_.allocate(bytes, "the kernel's parameters", true).data();
  for (size_t i = 0; i < entry.parameters.size(); ++i) {
    const auto [start, size] = kernel_.parameters[i];
    scopes_.back().symbols[entry.parameters[i].name] = {
        Symbol::Form::variable, reinterpret_cast<uint64_t>(kernel_.arguments + start), Space::param,
        size};
  }
}

Value Translator::new_value(ValueInfo info) {
  draft_.values.push_back(info);
  return draft_.values.size() - 1;
}

Value Translator::constant(Width width, uint64_t bits) {
  if (width != Width::wide) bits = static_cast<uint32_t>(bits);
  const auto [entry, is_new] = constants_.try_emplace({width, bits});
  if (is_new) entry->second = new_value({.width = width, .constant = bits});
  return entry->second;
}

Symbol Translator::new_register(const Declaration& declared) {
  const size_t parts = declared.parts();
  if (declared.type.bits > 64 || parts == 0 || parts > kMostVectorParts)
    throw Unsupported("128-bit registers, and arrays of registers");
  const Value first = new_value({width_for(declared.type)});
  for (size_t i = 1; i < parts; ++i) new_value({width_for(declared.type)});
  return {.form = parts == 1 ? Symbol::Form::reg : Symbol::Form::vector,
          .number = first,
          .parts = parts};
}

// A function's shared variable is the same one in every call. All dynamic ones are one.
Symbol Translator::shared_variable(const Declaration& declared) {
  const auto known = shared_.find(declared.is_extern ? nullptr : &declared);
  if (known != shared_.end()) return known->second;
  const auto placed = layout_.offsets.find(&declared);
  const uint64_t start =
      placed != layout_.offsets.end()
          ? placed->second
          : aligned(kernel_.static_shared_bytes, std::max(declared.alignment, 4U));
  if (start + declared.bytes > kMaxSharedBytes ||
      kernel_.shared.size() == kWindowBytes / kVariableSpacing)
    throw Unsupported("more static shared memory than a GPU has");
  const uint64_t address =
      kernel_.shared.size() * kVariableSpacing + kVariableSpacing / 2 +
      (declared.is_extern ? layout_.dynamic_offset : start) % kSharedOffsetBytes;
  kernel_.shared.push_back({variable_name(declared.name), static_cast<uint32_t>(start),
                            static_cast<uint32_t>(declared.bytes), declared.is_extern,
                            static_cast<uint32_t>(address)});
  if (!declared.is_extern)
    kernel_.static_shared_bytes =
        std::max<uint32_t>(kernel_.static_shared_bytes, start + declared.bytes);
  return shared_[declared.is_extern ? nullptr : &declared] = {Symbol::Form::variable, address,
                                                              Space::shared, declared.bytes};
}

uint64_t Translator::reserved_shared_memory() {
  static const Declaration kReserved{.space = Space::shared,
                                     .name = "reserved memory",
                                     .alignment = kDynamicAlignment,
                                     .bytes = kReservedSharedBytes};
  const uint64_t address = shared_variable(kReserved).number;
  kernel_.reserved_shared = kernel_.shared[address / kVariableSpacing].start;
  return address;
}

void Translator::declare(const Declaration& declared) {
  Scope& scope = scopes_.back();
  if (declared.space == Space::reg) {
    scope.symbols.erase(declared.name);
    scope.numbered[declared.name] = &declared;
    has_vectors_ = has_vectors_ || declared.parts() > 1;
  } else if (declared.space == Space::shared) {
    if (declared.is_extern || layout_.offsets.contains(&declared) || declared.name.starts_with('%'))
      scope.symbols[declared.name] = shared_variable(declared);
  } else if (declared.space == Space::local || declared.space == Space::param) {
    const uint64_t start = aligned(stack_bytes_, declared.alignment);
    stack_bytes_ = start + declared.bytes;
    if (stack_bytes_ > kMaxLocalBytes) throw Unsupported("more local memory than a GPU has");
    kernel_.local_bytes = std::max<uint64_t>(kernel_.local_bytes, stack_bytes_);
    scope.symbols[declared.name] = {Symbol::Form::variable, kVariableSpacing / 2 + start,
                                    Space::local, declared.bytes};
  }
}

std::optional<Symbol> Translator::find(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  int64_t index = INT64_MAX;
  std::from_chars(std::to_address(stem.end()), std::to_address(name.end()), index);
  for (size_t i = scopes_.size(); i-- > frames_.back().first_scope;) {
    Scope& scope = scopes_[i];
    if (const auto found = scope.symbols.find(name); found != scope.symbols.end())
      return found->second;
    for (const std::string_view key : {name, stem}) {
      const auto found = scope.numbered.find(key);
      if (found == scope.numbered.end()) continue;
      const int64_t count = found->second->numbered;
      if (count == 0 ? key == name : index < count)
        return scope.symbols[name] = new_register(*found->second);
    }
  }
  if (const std::optional<uint64_t> address = module_.address_of(name))
    return Symbol{Symbol::Form::variable, *address, Space::global};
  for (const Declaration& declared : module_.syntax().variables) {
    if (declared.name == name && declared.space == Space::shared) return shared_variable(declared);
  }
  return std::nullopt;
}

uint32_t Translator::site_of(const SourcePlace& place, uint32_t caller) {
  const auto file = module_.syntax().files.find(place.file);
  if (file == module_.syntax().files.end() || place.line == 0) return caller;
  const auto [entry, is_new] =
      sites_.try_emplace({place.file, place.line, caller}, kernel_.sites.size());
  if (is_new) kernel_.sites.push_back({&file->second, static_cast<int>(place.line), caller});
  return entry->second;
}

// Line 0 is code that the compiler made up or merged.
void Translator::move_to(const Statement& statement) {
  Frame& frame = frames_.back();
  uint32_t caller = frame.call_site;
  if (statement.inlined_at) {
    const auto outer = frame.latest.find(*statement.inlined_at);
    caller = outer != frame.latest.end() ? outer->second : site_of(*statement.inlined_at, caller);
  }
  const uint32_t site = frame.latest[statement.place] = site_of(statement.place, caller);
  frame.own_line = statement.place.line != 0;
  if (frame.own_line) frame.site = site;
}

Step& Translator::emit(Step step) {
  if (draft_.steps.size() == kMaxSteps)
    throw Untranslatable(text("room for a kernel of more than ", kMaxSteps, " instructions"));
  step.instruction.site = frames_.back().site;
  return draft_.steps.emplace_back(std::move(step));
}

void Translator::place_label(uint32_t label) {
  draft_.steps.push_back({{.flow = Flow::enter, .target = label}});
}

Step Translator::unsupported_step(std::string what) {
  kernel_.unsupported.push_back(std::move(what));
  return {{.run = stop_as_unsupported,
           .target = static_cast<uint32_t>(kernel_.unsupported.size() - 1)}};
}

void Translator::translate_instruction(const Statement& statement) {
  const size_t first = draft_.steps.size();
  std::optional<Statement> rewritten;
  try {
    if (has_vectors_) rewritten = with_vectors_as_lists(*this, statement);
  } catch (const Unsupported&) {
    rewritten.reset();  // The decoder meets the same register, and reports it.
  }
  Decoder decoder(*this, rewritten ? *rewritten : statement);
  try {
    decoder.decode();
  } catch (const Unsupported& error) {
    draft_.steps.resize(first);
    const std::string_view reason = error.what();
    decoder.emit(
        unsupported_step(text("the instruction ", mnemonic(statement), reason.empty() ? "" : " (",
                              reason, reason.empty() ? "" : ")")));
  }
  // A hint does nothing here, and yet its line has been reached.
  if (draft_.steps.size() == first) decoder.emit([](Warp&, const Instruction&, Mask) {}, {}, {});
  draft_.steps[first].counted = true;
  draft_.steps[first].own_line = frames_.back().own_line;
}

void Translator::walk(const std::vector<Statement>& statements) {
  using Form = Statement::Form;
  const uint64_t outer_stack = stack_bytes_;
  Scope& scope = scopes_.emplace_back();
  for (const Statement& statement : statements) {
    if (statement.form == Form::label)
      scope.symbols[statement.name] = {Symbol::Form::label, new_label()};
    if (statement.form == Form::targets)
      scope.symbols[statement.name] = {.form = Symbol::Form::targets, .targets = &statement};
  }
  for (const Statement& statement : statements) {
    for (const Declaration& declared : statement.declarations) declare(declared);
    if (statement.form == Form::instruction) translate_instruction(statement);
    if (statement.form == Form::scope) walk(statement.body);
    if (statement.form == Form::place) move_to(statement);
    if (statement.form == Form::unreadable)
      emit(unsupported_step(text("a reading of the PTX \"", statement.name.substr(0, 80), "\"")));
    if (statement.form != Form::label) continue;
    const auto label = scope.symbols.find(statement.name);
    if (label == scope.symbols.end() || label->second.form != Symbol::Form::label)
      throw Unsupported(text("a reading of PTX in which ", statement.name, " has two meanings"));
    place_label(label->second.number);
  }
  scopes_.pop_back();
  stack_bytes_ = outer_stack;
}

void Translator::inline_call(const Function& function, const std::vector<Symbol>& actuals) {
  const int64_t depth = std::ranges::count(frames_, &function, &Frame::function);
  if (depth >= kMaxRecursion || frames_.size() >= kMaxCallDepth ||
      (depth > 0 && draft_.steps.size() > kMaxStepsForRecursion)) {
    emit(unsupported_step(text("calls of ", kernel_name(function.name), " nested this deep")));
    return;
  }
  const uint32_t call_site = frames_.back().site;
  const uint32_t end = new_label();
  frames_.push_back({&function, scopes_.size(), end, call_site, call_site});
  Scope& formals = scopes_.emplace_back();
  auto actual = actuals.begin();
  for (const auto* list : {&function.results, &function.parameters}) {
    for (const Declaration& declared : *list) formals.symbols[declared.name] = *actual++;
  }
  try {
    walk(module_.body(function));
  } catch (const Unsupported& error) {
    throw Untranslatable(error.what());  // half a body cannot be taken back
  }
  scopes_.pop_back();
  frames_.pop_back();
  place_label(end);
}

std::unique_ptr<Kernel> translate(Module& module, const Function& entry, bool fuse) {
  auto kernel = std::make_unique<Kernel>();
  kernel->name = kernel_name(entry.name);
  kernel->hash = std::hash<std::string>()(kernel->name);
  kernel->max_threads = entry.max_threads;
  kernel->required_threads = entry.required_threads;
  kernel->cluster = entry.cluster;
  kernel->is_debug = module.syntax().is_debug;
  Draft draft;
  try {
    draft = Translator(module, entry, *kernel).take_draft();
  } catch (const Untranslatable& error) {
    throw Unsupported(text(error.what(), ", for ", kernel->name));
  }
  std::vector<BasicBlock> blocks = ordered_blocks(std::move(draft.steps), draft.labels);
  mark_stores_of_totals(blocks, draft.values);
  mark_loads_for_swaps(blocks);
  drop_unused_results_of_sums(blocks, draft.values.size());
  if (fuse) kernel->fused = fuse_products(blocks, draft.values.size());
  assemble(blocks, draft.values, *kernel);
  mark_body_calls(*kernel);
  return kernel;
}

}  // namespace kernfuzz::emulator
