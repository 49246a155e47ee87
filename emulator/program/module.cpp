#include "emulator/program/module.hpp"

#include <bit>
#include <cstring>

#include "emulator/program/translator.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint64_t kFunctionWindow = uint64_t{0x53} << 56U;

}  // namespace

uint64_t literal_bits(const Operand& literal, Type type) {
  using Form = Operand::Form;
  if (type == kPred) return literal.value != 0 ? kAllLanes : 0;
  const bool wide = type.width() == 64;
  if (literal.form == Form::integer ? type != kF32 && type != kF64
                                    : wide == (literal.form == Form::fp64))
    return literal.value;
  auto number = static_cast<double>(literal.value);
  if (literal.form == Form::fp64) number = std::bit_cast<double>(literal.value);
  if (literal.form == Form::fp32)
    number = std::bit_cast<float>(static_cast<uint32_t>(literal.value));
  return wide ? std::bit_cast<uint64_t>(number)
              : std::bit_cast<uint32_t>(static_cast<float>(number));
}

Module::Module(std::string ptx, GlobalMemory& memory)
    : ptx_(std::move(ptx)), syntax_(parse_module(ptx_)), memory_(memory) {
  for (const Declaration& declared : syntax_.variables) {
    if (declared.is_extern ||
        (declared.space != Space::global && declared.space != Space::constant))
      continue;
    variables_[declared.name] =
        allocate(declared.bytes, variable_name(declared.name), declared.space == Space::constant);
  }
  for (const Declaration& declared : syntax_.variables) initialise(declared);
}

std::span<std::byte> Module::allocate(size_t bytes, std::string name, bool read_only) {
  Region* region = memory_.allocate(bytes, std::move(name), Role::input, 0);
  if (region == nullptr) throw Unsupported(text("room for a variable of ", bytes, " bytes"));
  region->read_only = read_only;
  region->permanent = true;
  return {region->data, bytes};
}

void Module::initialise(const Declaration& declared) {
  const std::span<std::byte> bytes = variable(declared.name);
  const size_t size = declared.type.bytes();
  for (size_t i = 0; i < declared.initial.size() && (i + 1) * size <= bytes.size(); ++i) {
    const Operand& initial = declared.initial[i];
    // What is defined in another module is null, so that using it stops the kernel.
    const uint64_t bits = initial.form == Operand::Form::name
                              ? address_of(initial.name).value_or(0) + initial.value
                              : literal_bits(initial, declared.type);
    std::memcpy(bytes.data() + i * size, &bits, std::min(size, sizeof(bits)));
  }
}

std::span<std::byte> Module::variable(std::string_view name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? std::span<std::byte>() : found->second;
}

std::optional<uint64_t> Module::address_of(std::string_view name) const {
  if (const std::byte* first = variable(name).data()) return reinterpret_cast<uint64_t>(first);
  const auto function = syntax_.functions.find(name);
  if (function == syntax_.functions.end()) return std::nullopt;
  // Pointers to member functions use the lowest bit.
  return kFunctionWindow + 16 * (function->second.name.data() - ptx_.data());
}

const std::vector<Statement>& Module::body(const Function& function) {
  const auto found = bodies_.find(function.name);
  if (found != bodies_.end()) return found->second;
  if (!function.unknown_directive.empty())
    throw Unsupported(
        text("the directive .", function.unknown_directive, ", on ", kernel_name(function.name)));
  return bodies_.emplace(function.name, parse_body(function.body)).first->second;
}

void Module::note_addresses(const std::vector<Statement>& statements) {
  for (const Statement& statement : statements) {
    note_addresses(statement.body);
    if (statement.name == "call") continue;
    for (const Operand& operand : statement.operands) {
      if (syntax_.functions.contains(operand.name)) addressed_->insert(operand.name);
    }
  }
}

const std::set<std::string_view>& Module::addressed_functions() {
  if (addressed_) return *addressed_;
  addressed_.emplace();
  for (const Declaration& declared : syntax_.variables)
    note_addresses({{.operands = declared.initial}});
  for (const auto& [name, function] : syntax_.functions) {
    if (!function.body.empty()) note_addresses(body(function));
  }
  return *addressed_;
}

const Kernel* Module::kernel(std::string_view name, bool fuse) {
  const auto found = syntax_.functions.find(name);
  if (found == syntax_.functions.end() || !found->second.is_kernel || found->second.body.empty())
    return nullptr;
  std::unique_ptr<Kernel>& kernel = kernels_[{found->first, fuse}];
  if (!kernel) {
    kernel = translate(*this, found->second, fuse);
    bodies_.erase(found->first);
  }
  return kernel.get();
}

}  // namespace kernfuzz::emulator
