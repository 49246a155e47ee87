#pragma once

#include <memory>
#include <set>
#include <span>

#include "emulator/machine/global_memory.hpp"
#include "emulator/program/kernel.hpp"
#include "emulator/ptx/syntax.hpp"

namespace kernfuzz::emulator {

/// One PTX text, its variables, and the kernels made from it so far.
class Module {
 public:
  /// Throws Unsupported, as do the others.
  Module(std::string ptx, GlobalMemory& memory);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  std::string_view ptx() const { return ptx_; }
  const ModuleSyntax& syntax() const { return syntax_; }
  const std::vector<Statement>& body(const Function& function);
  /// Null if there is no such kernel.
  const Kernel* kernel(std::string_view name, bool fuse);
  /// Empty unless it is of the global or constant space.
  std::span<std::byte> variable(std::string_view name) const;
  /// Of such a variable, or of a function.
  std::optional<uint64_t> address_of(std::string_view name) const;
  /// Those that an indirect call can reach.
  const std::set<std::string_view>& addressed_functions();
  /// Memory that lasts as long as the device.
  std::span<std::byte> allocate(size_t bytes, std::string name, bool read_only);

 private:
  void initialise(const Declaration& declared);
  void note_addresses(const std::vector<Statement>& statements);

  std::string ptx_;
  ModuleSyntax syntax_;
  GlobalMemory& memory_;
  std::map<std::string_view, std::span<std::byte>> variables_;
  std::map<std::string_view, std::vector<Statement>> bodies_;
  std::map<std::pair<std::string_view, bool>, std::unique_ptr<Kernel>> kernels_;
  std::optional<std::set<std::string_view>> addressed_;
};

/// A literal as a value of `type`.
uint64_t literal_bits(const Operand& literal, Type type);

}  // namespace kernfuzz::emulator
