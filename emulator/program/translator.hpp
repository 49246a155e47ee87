// Walks a kernel's statements, and those of the functions that it calls, into a draft.
#pragma once

#include <deque>
#include <unordered_map>

#include "emulator/program/draft.hpp"
#include "emulator/program/shared_layout.hpp"

namespace kernfuzz::emulator {

std::unique_ptr<Kernel> translate(Module& module, const Function& entry, bool fuse);

struct Symbol {
  enum class Form : uint8_t { reg, vector, variable, label, targets };

  Form form = Form::reg;
  /// A register's Value, a label's number, or a variable's address in its space.
  uint64_t number = 0;
  /// A kernel's parameter is of the param space, and a function's is local.
  Space space = Space::reg;
  uint64_t bytes = 0;
  const Statement* targets = nullptr;
  size_t parts = 1;  ///< Of a vector register. Their Values follow on from `number`.
};

class Translator {
 public:
  Translator(Module& module, const Function& entry, Kernel& kernel);
  Draft take_draft() { return std::move(draft_); }

  Module& module() { return module_; }
  Kernel& kernel() { return kernel_; }
  std::vector<Step>& steps() { return draft_.steps; }
  Width width_of(Value value) const { return draft_.values[value].width; }
  Value new_value(ValueInfo info);
  Value constant(Width width, uint64_t bits);
  /// The carry flag of add.cc, as 0 or 1.
  Value carry() const { return carry_; }
  /// The address of the shared memory that cooperative groups keep their tiles' state in.
  uint64_t reserved_shared_memory();
  /// Empty if it is not declared.
  std::optional<Symbol> find(std::string_view name);

  uint32_t new_label() { return draft_.labels++; }
  void place_label(uint32_t label);
  Step& emit(Step step);
  /// An instruction that stops a thread that reaches it.
  Step unsupported_step(std::string what);

  /// Where `ret` goes; empty in the kernel itself.
  std::optional<uint32_t> return_label() const { return frames_.back().return_label; }
  /// Emits the function's body here. `actuals` are its results, and then its parameters.
  void inline_call(const Function& function, const std::vector<Symbol>& actuals);

 private:
  struct Scope {
    std::unordered_map<std::string_view, Symbol> symbols;
    std::unordered_map<std::string_view, const Declaration*> numbered;
  };
  struct Frame {
    const Function* function;
    size_t first_scope;
    std::optional<uint32_t> return_label;
    uint32_t call_site = 0;
    uint32_t site = 0;
    bool own_line = false;
    std::map<SourcePlace, uint32_t> latest;  ///< The site that each place last had.
  };

  void declare_parameters(const Function& entry);
  Symbol new_register(const Declaration& declared);
  Symbol shared_variable(const Declaration& declared);
  void declare(const Declaration& declared);
  void move_to(const Statement& statement);
  uint32_t site_of(const SourcePlace& place, uint32_t caller);
  void walk(const std::vector<Statement>& statements);
  void translate_instruction(const Statement& statement);

  Module& module_;
  Kernel& kernel_;
  SharedLayout layout_;
  Draft draft_;
  std::deque<Scope> scopes_;
  std::deque<Frame> frames_;
  std::map<std::pair<Width, uint64_t>, Value> constants_;
  std::map<const Declaration*, Symbol> shared_;
  std::map<std::tuple<int64_t, int64_t, uint32_t>, uint32_t> sites_;
  uint64_t stack_bytes_ = 0;
  Value carry_ = 0;
  bool has_vectors_ = false;
};

/// With {v.x, v.y} for each operand that is a whole vector register.
Statement with_vectors_as_lists(Translator& translator, Statement statement);
/// The register v.x; empty if there is none.
std::optional<Symbol> part_of(const Symbol& whole, std::string_view component);

}  // namespace kernfuzz::emulator
