#include "emulator/instructions/families.hpp"

namespace kernfuzz::emulator {
namespace {

// These opcodes have a form for integers, for floats and for halves.
void decode_arithmetic(Decoder& d) {
  const Type type = d.last_type();
  if (type.is_half()) return decode_half(d);
  type.is_float() ? decode_float(d) : decode_integer(d);
}

void decode_wmma(Decoder& d) { d.has("mma") ? decode_matrix_product(d) : decode_matrix_move(d); }

void refuse_blackwell(Decoder& d) {
  d.unsupported("it is sm_100's own; code that is built for --arch sm_90 can be emulated");
}

}  // namespace

Family family_of(std::string_view opcode) {
  // Each opcode has a space on either side.
  static constexpr std::array<std::pair<std::string_view, Family>, 23> kFamilies{{
      {" add sub mul mad fma div abs neg min max ", decode_arithmetic},
      {" addc subc madc mul24 mad24 sad rem dp4a dp2a ", decode_integer},
      {" rcp sqrt copysign testp ", decode_float},
      {" rsqrt sin cos lg2 ex2 tanh ", decode_approximate},
      {" and or xor not cnot lop3 shl shr shf ", decode_logic},
      {" popc clz bfind brev bfe bfi prmt bmsk szext fns ", decode_bit_field},
      {" setp set selp slct ", decode_comparison},
      {" cvt ", decode_conversion},
      {" mov cvta isspacep createpolicy ", decode_move},
      {" ld ldu st prefetch prefetchu applypriority ", decode_load_store},
      {" atom red ", decode_atomic},
      {" cp ", decode_async_copy},
      {" shfl vote match redux activemask elect ", decode_exchange},
      {" bar barrier membar fence ", decode_barrier},
      {" mbarrier ", decode_mbarrier},
      {" bra brx call ret exit trap brkpt nanosleep pmevent griddepcontrol setmaxnreg ",
       decode_control},
      {" ldmatrix stmatrix movmatrix ", decode_matrix_move},
      {" mma ", decode_matrix_product},
      {" wmma ", decode_wmma},
      {" mapa getctarank ", decode_cluster},
      {" tensormap ", decode_tensor_map},
      {" wgmma ", decode_wgmma},
      {" tcgen05 clusterlaunchcontrol ", refuse_blackwell},
  }};
  const std::string word = " " + std::string(opcode) + " ";
  for (const auto& [opcodes, family] : kFamilies) {
    if (opcodes.find(word) != std::string_view::npos) return family;
  }
  return nullptr;
}

}  // namespace kernfuzz::emulator
