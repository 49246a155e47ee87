// One file decodes and runs each family of instructions. To add one, write a function of one lane,
// emit it from the family's decoder through `lanewise`, and list its opcode in families.cpp.
#pragma once

#include "emulator/program/decoder.hpp"

namespace kernfuzz::emulator {

using Family = void (*)(Decoder&);
/// Null if there is none.
Family family_of(std::string_view opcode);

void decode_integer(Decoder& d);
void decode_float(Decoder& d);
void decode_half(Decoder& d);
void decode_approximate(Decoder& d);
void decode_logic(Decoder& d);
void decode_bit_field(Decoder& d);
void decode_comparison(Decoder& d);
void decode_conversion(Decoder& d);
/// False if neither of its types is a pair of floats of eight bits or fewer.
bool decode_small_conversion(Decoder& d);
void decode_move(Decoder& d);
void decode_load_store(Decoder& d);
void decode_atomic(Decoder& d);
void decode_async_copy(Decoder& d);
void decode_exchange(Decoder& d);
void decode_barrier(Decoder& d);
void decode_mbarrier(Decoder& d);
void decode_cluster(Decoder& d);
/// cp.async.bulk and cp.reduce.async.bulk, with a tensor map or without.
void decode_bulk_copy(Decoder& d);
/// st.async and red.async.
void decode_async_store(Decoder& d);
void decode_tensor_map(Decoder& d);
void decode_wgmma(Decoder& d);
void decode_control(Decoder& d);
void decode_matrix_move(Decoder& d);
void decode_matrix_product(Decoder& d);

// Steps that several families, and the decoder, build on.
Handler move_of(Type type);
Handler resize_to(Width width, bool is_signed);
/// For an instruction with several addresses: one as a generic address, with its offset added.
Value generic_address(Decoder& d, const Address& address);
Handler negate_predicate();
/// `op` counts through and, or and xor.
Handler logic_of(uint8_t op, Type type);
Masking masking_of(uint8_t op);  ///< Of those.
Handler shift_right_of(Type type);
/// Of an FP32: subnormals to zero; and to [0, 1], with NaN as 0.
Handler flush_subnormals();
Handler saturate_of(Type type);
/// Runs the step in `rounding`.
void round_as(Step& step, Rounding rounding);
/// The half in the low or the high 16 bits of `packed`, as an FP32.
Value half_to_float(Decoder& d, Value packed, Type type, bool high, bool ftz = false);
/// Rounds to nearest. With no `high`, the upper half is zero.
void floats_to_halves(Decoder& d, Value to, Type type, Value low, std::optional<Value> high);

std::optional<Value> read_special_register(Decoder& d, const Operand& operand);
/// vprintf and __assertfail. False if it is neither.
bool call_system_function(Decoder& d, std::string_view name, const std::vector<Symbol>& actuals);
void stop_as_unsupported(Warp& warp, const Instruction& instruction, Mask active);

}  // namespace kernfuzz::emulator
