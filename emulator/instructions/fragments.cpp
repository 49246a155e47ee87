#include "emulator/instructions/fragments.hpp"

#include <deque>

#include "emulator/machine/faults.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

// They are few, and the same for every kernel.
std::deque<Fragment>& all_fragments() {
  static std::deque<Fragment> fragments;
  return fragments;
}

struct Place {
  uint32_t row;
  uint32_t column;
};

// The PTX ISA's layouts for mma, in which four lanes share a row of A or C, or a column of B. Those
// of wmma are not documented; on sm_80 they are tiles of the same, one after another.
Place place_of(Matrix matrix, MatrixShape shape, uint32_t per_register, uint32_t lane,
               uint32_t element) {
  const uint32_t group = lane / 4;
  const uint32_t reg = element / per_register;
  const uint32_t within = lane % 4 * per_register + element % per_register;
  const uint32_t stride = 4 * per_register;  // of k, between registers
  const uint32_t steps = shape.k / stride;
  if (matrix == Matrix::a)
    return {group + reg % 2 * 8 + reg / (2 * steps) * 16, within + reg / 2 % steps * stride};
  if (matrix == Matrix::b) return {within + reg % steps * stride, group + reg / steps * 8};
  const uint32_t tile = element / 4;
  const uint32_t tiles_across = shape.n / 8;
  return {group + element / 2 % 2 * 8 + tile / tiles_across * 16,
          lane % 4 * 2 + element % 2 + tile % tiles_across * 8};
}

// m8n32 is m32n8, transposed.
Place any_place_of(Matrix matrix, MatrixShape shape, uint32_t per_register, uint32_t lane,
                   uint32_t element) {
  if (shape.n <= shape.m) return place_of(matrix, shape, per_register, lane, element);
  if (matrix != Matrix::accumulator) matrix = matrix == Matrix::a ? Matrix::b : Matrix::a;
  const Place place = place_of(matrix, {shape.n, shape.m, shape.k}, per_register, lane, element);
  return {place.column, place.row};
}

}  // namespace

MatrixShape take_shape(Decoder& d) {
  static constexpr std::array<MatrixShape, 10> kShapes{{{16, 8, 16},
                                                        {16, 8, 8},
                                                        {16, 8, 4},
                                                        {16, 8, 32},
                                                        {8, 8, 4},
                                                        {8, 8, 16},
                                                        {16, 16, 16},
                                                        {16, 16, 8},
                                                        {32, 8, 16},
                                                        {8, 32, 16}}};
  for (const MatrixShape shape : kShapes) {
    if (d.take(text("m", shape.m, "n", shape.n, "k", shape.k))) return shape;
  }
  d.unsupported();
}

uint32_t fragment_number(Matrix matrix, MatrixShape shape, Type type, bool is_wmma) {
  Fragment fragment{type, matrix == Matrix::b ? shape.k : shape.m,
                    matrix == Matrix::a ? shape.k : shape.n};
  const uint32_t elements = fragment.rows * fragment.columns / kWarpSize;
  if (type.bits < 8 || type.count != 1) Decoder::unsupported();
  fragment.per_register = std::max(32 / type.bits, 1);
  if (matrix != Matrix::accumulator && shape.k % (4 * fragment.per_register) != 0)
    Decoder::unsupported();
  const bool repeats = is_wmma && type == kF16 && matrix != Matrix::accumulator;
  fragment.registers = repeats ? 8 : elements / fragment.per_register;
  if (elements % fragment.per_register != 0 || fragment.registers > kMostFragmentRegisters)
    Decoder::unsupported();
  fragment.places.resize(elements);
  fragment.row_lines.resize(elements / fragment.per_register);
  fragment.column_lines = fragment.row_lines;
  for (uint32_t element = 0; element < elements; ++element) {
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      const Place place = any_place_of(matrix, shape, fragment.per_register, lane, element);
      if (place.row >= fragment.rows || place.column >= fragment.columns) Decoder::unsupported();
      fragment.places[element][lane] = place.row * fragment.columns + place.column;
      fragment.row_lines[element / fragment.per_register].holders[place.row] |= kLaneBits[lane];
      fragment.column_lines[element / fragment.per_register].holders[place.column] |=
          kLaneBits[lane];
    }
  }
  std::deque<Fragment>& all = all_fragments();
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i].type == type && all[i].columns == fragment.columns &&
        all[i].registers == fragment.registers && all[i].places == fragment.places)
      return i;
  }
  all.push_back(std::move(fragment));
  return all.size() - 1;
}

const Fragment& fragment_numbered(uint32_t number) { return all_fragments()[number]; }

void gather_whole_warp(Decoder& d) {
  d.require_one({"sync"});
  d.take("aligned");
  const Value members = d.constant(kB32, kAllLanes);
  Step& step = d.translator().steps().back();
  step.sources.push_back(members);
  step.instruction.flow = Flow::gather_here;
  step.instruction.tracks_taint = true;
}

void require_whole_warp(const Warp& warp, const Instruction& at, Mask active) {
  if (active == kAllLanes) return;
  stop_at(warp, at, first_lane(active), FaultKind::barrier_divergence,
          text("a matrix instruction needs all 32 lanes of a warp, and only ",
               std::popcount(active), " are left"));
}

}  // namespace kernfuzz::emulator
