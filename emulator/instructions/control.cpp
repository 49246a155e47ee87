// Branches, calls, exits and traps.
#include "emulator/instructions/lanewise.hpp"
#include "emulator/machine/faults.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

enum class Trap : uint8_t { asked_for, no_such_label, no_such_function };

void run_trap(Warp& warp, const Instruction& at, Mask active) {
  static constexpr std::array kReasons{"it trapped",
                                       "it jumped past the end of a table of branches",
                                       "it called through a pointer to no function of that type"};
  stop_at(warp, at, first_lane(active), FaultKind::trap, kReasons[at.mode.op]);
}

void emit_trap(Decoder& d, Trap trap) {
  d.emit(run_trap, {}, {}, {static_cast<uint8_t>(trap)});
  d.leave(Flow::exit);
}

bool is_same(uint64_t a, uint64_t b) { return a == b; }

void branch_if_equal(Decoder& d, Value value, uint64_t constant, bool equal, uint32_t label) {
  const Value same = d.compute(lanewise<is_same>, kPred, {value, d.constant(kB64, constant)});
  Translator& translator = d.translator();
  translator.emit(
      {{.guard = same, .guard_negated = !equal, .flow = Flow::branch, .target = label}});
  translator.place_label(translator.new_label());
}

uint32_t label_named(Decoder& d, const Operand& operand) {
  const Symbol symbol = d.symbol(operand);
  if (symbol.form != Symbol::Form::label) d.unsupported(text("with ", operand.name, " as a label"));
  return symbol.number;
}

void decode_indexed_branch(Decoder& d) {
  d.require_one({"idx"});
  const Statement* table = d.symbol(d.operand(1)).targets;
  if (table == nullptr) d.unsupported("without a table");
  d.branch_on_guard();
  const Value index = d.source(0, kB64);
  for (size_t i = 0; i < table->operands.size(); ++i)
    branch_if_equal(d, index, i, true, label_named(d, table->operands[i]));
  emit_trap(d, Trap::no_such_label);
}

bool takes(const Function& function, const std::vector<Symbol>& actuals) {
  if (function.is_kernel || function.results.size() + function.parameters.size() != actuals.size())
    return false;
  auto actual = actuals.begin();
  for (const auto* list : {&function.results, &function.parameters}) {
    for (const Declaration& declared : *list) {
      const Symbol& given = *actual++;
      const Symbol::Form in_registers =
          declared.parts() > 1 ? Symbol::Form::vector : Symbol::Form::reg;
      if (given.form != (declared.space == Space::reg ? in_registers : Symbol::Form::variable))
        return false;
      if (given.form == Symbol::Form::vector && given.parts != declared.parts()) return false;
      if (given.form == Symbol::Form::variable && given.bytes != declared.bytes) return false;
    }
  }
  return true;
}

void call_directly(Decoder& d, const Function& function, const std::vector<Symbol>& actuals) {
  if (!takes(function, actuals)) d.unsupported("with arguments that do not fit");
  if (!function.body.empty()) return d.translator().inline_call(function, actuals);
  if (!call_system_function(d, function.name, actuals))
    d.emit(d.translator().unsupported_step(text("the function ", kernel_name(function.name))));
}

// It becomes a choice among the functions that fit, and whose address is taken somewhere.
void call_indirectly(Decoder& d, Value pointer, const std::vector<Symbol>& actuals) {
  Translator& translator = d.translator();
  Module& module = translator.module();
  const uint32_t end = translator.new_label();
  for (const std::string_view name : module.addressed_functions()) {
    const Function& function = module.syntax().functions.at(name);
    if (!takes(function, actuals)) continue;
    const uint32_t next = translator.new_label();
    branch_if_equal(d, pointer, *module.address_of(name), false, next);
    call_directly(d, function, actuals);
    d.leave(Flow::branch, end);
    translator.place_label(next);
  }
  emit_trap(d, Trap::no_such_function);
  translator.place_label(end);
}

// call (results), function, (arguments), prototype
void decode_call(Decoder& d) {
  const size_t callee = d.operand(0).form == Operand::Form::list ? 1 : 0;
  std::vector<Symbol> actuals;
  for (size_t i = 0; i < d.size(); ++i) {
    for (const Operand& item : d.operand(i).items) actuals.push_back(d.symbol(item));
  }
  d.branch_on_guard();
  const auto& functions = d.translator().module().syntax().functions;
  const auto function = functions.find(d.operand(callee).name);
  function != functions.end() ? call_directly(d, function->second, actuals)
                              : call_indirectly(d, d.source(callee, kB64), actuals);
}

}  // namespace

void stop_as_unsupported(Warp& warp, const Instruction& instruction, Mask /*active*/) {
  unsupported_at(warp, instruction, warp.grid->kernel.unsupported[instruction.target]);
}

void decode_control(Decoder& d) {
  d.take("uni");
  const std::optional<uint32_t> return_label = d.translator().return_label();
  if (d.is("bra")) return d.leave(Flow::branch, label_named(d, d.operand(0)));
  if (d.is("brx")) return decode_indexed_branch(d);
  if (d.is("call")) return decode_call(d);
  if (d.is("ret") && return_label) return d.leave(Flow::branch, *return_label);
  if (d.is("ret") || d.is("exit")) return d.leave(Flow::exit);
  if (d.is("trap") || d.is("brkpt")) return emit_trap(d, Trap::asked_for);
  if (d.is("setmaxnreg")) {  // only ptxas knows the registers
    d.require_one({"inc", "dec"});
    d.require_one({"sync"});
    d.take("aligned");
  }
  // The rest only change when things happen, and one launch here ends before the next starts.
  d.take_one({"u32", "mask", "wait", "launch_dependents"});
}

}  // namespace kernfuzz::emulator
