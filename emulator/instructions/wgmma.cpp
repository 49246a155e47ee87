// wgmma. Each warp of a warpgroup computes its own 16 of the 64 rows.
//
// A lane holds columns 2t and 2t + 1 of each eight, in rows g and g + 8, where g = lane / 4 and
// t = lane % 4. A in registers is laid out as for mma.
#include "emulator/instructions/numbers.hpp"
#include "emulator/instructions/shared_tiles.hpp"
#include "emulator/instructions/tensor_core.hpp"
#include "emulator/instructions/vector_products.hpp"
#include "emulator/machine/faults.hpp"
#include "emulator/machine/products.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint32_t kWarpRows = 16;
constexpr uint32_t kRegistersOfA = 4;
constexpr uint32_t kGroupLines = 8;

/// What its `target` holds.
struct WgmmaForm {
  uint32_t columns : 9;
  uint32_t has_a_in_registers : 1;
  uint32_t transposes_a : 1;
  uint32_t transposes_b : 1;
  uint32_t b_kind : 20;
};

/// Its sources, after the accumulators. A is a descriptor, or the first of its registers.
enum WgmmaSource : uint8_t { kDescriptorOfB, kAddsToD, kFirstOfA };

/// One warp's share.
struct WarpProduct {
  WgmmaForm form;
  ProductTypes types;
  bool adds;  ///< To what D holds.
  std::array<LineGroup, kWarpRows / kGroupLines> a;
  std::array<LineGroup, kMostTileLines / kGroupLines> b;
  TileTaint rows;
  TileTaint columns;
};

/// Some of its columns as row-major matrices, with each element in the low bits of a word.
struct PlainProduct {
  MatrixShape shape;
  ProductTypes types;
  std::array<uint32_t, kMostMatrixElements> a;
  std::array<uint32_t, kMostFactorElements> b;
  std::array<uint32_t, size_t{kWarpRows} * kMostTileLines> d;
};

Slot wgmma_source(const Instruction& at, int source) { return at.s(at.destinations + source); }

void read_a_from_registers(Warp& warp, const Instruction& at, WarpProduct& product) {
  for (uint32_t reg = 0; reg < kRegistersOfA; ++reg) {
    const Slot slot = wgmma_source(at, kFirstOfA + reg);
    product.a[reg % 2][reg / 2] = lanes_of(warp, slot);
    const Taint taint = taint_in(warp, at, slot, kAllLanes);
    for_each_lane(taint.lanes, [&](int lane) { product.rows.lines.set(lane / 4 + reg % 2 * 8); });
    if (taint.lanes != 0) product.rows.origin = taint.origin;
  }
}

void negate(std::span<LineGroup> groups, Type type) {
  const uint32_t signs = type.bits == 8 ? 0x80808080 : (type.bits == 16 ? 0x80008000 : kSignBit);
  for (LineGroup& group : groups) {
    for (Lanes<uint32_t>& words : group) {
      for (uint32_t& word : words) word ^= signs;
    }
  }
}

void read_factors(Warp& warp, const Instruction& at, WarpProduct& product) {
  const ChunkMover mover{warp, at, {.operation = product_operation(warp)}};
  const WgmmaForm form = product.form;
  const auto descriptor = [&](int source) {
    return lanes_of<uint64_t>(warp, wgmma_source(at, source))[0];
  };
  product.columns =
      read_shared_tile(mover, {descriptor(kDescriptorOfB), form.transposes_b != 0, 0, form.columns},
                       product.b.data());
  if (form.has_a_in_registers != 0) {
    read_a_from_registers(warp, at, product);
  } else {
    const uint32_t first_row = warp.index % kWarpgroupWarps * kWarpRows;
    product.rows = read_shared_tile(
        mover, {descriptor(kFirstOfA), form.transposes_a != 0, first_row, kWarpRows},
        product.a.data());
  }
  if (at.mode.negate_product) negate(product.a, product.types.a);
}

// Element k of line i goes to `i * line_step + k * depth_step`.
template <uint32_t kBits>
void spread_lines(std::span<const LineGroup> groups, uint32_t line_step, uint32_t depth_step,
                  uint32_t* elements) {
  constexpr uint32_t kParts = 32 / kBits;
  for (uint32_t line = 0; line < groups.size() * kGroupLines; ++line) {
    for (uint32_t w = 0; w < kDepthBytes / sizeof(uint32_t); ++w) {
      const uint32_t word = groups[line / kGroupLines][w / 4][line % kGroupLines * 4 + w % 4];
#pragma GCC unroll 4
      for (uint32_t part = 0; part < kParts; ++part)
        elements[line * line_step + (w * kParts + part) * depth_step] = word >> (part * kBits);
    }
  }
}

/// Calls `visit(reg, row, column, shift)` for each element of lane 0, in so many columns. Another
/// lane's is `lane_offset` further on in the matrix.
template <typename Visit>
void for_each_result(Type accumulator, uint32_t columns, Visit visit) {
  const bool is_packed = accumulator == kF16;
  for (uint32_t i = 0; i < columns / 2; ++i)
    visit(is_packed ? i / 2 : i, i / 2 % 2 * 8, i / 4 * 8 + i % 2, is_packed ? i % 2 * 16 : 0);
}

uint32_t lane_offset(uint32_t columns, uint32_t lane) { return lane / 4 * columns + lane % 4 * 2; }

void add_integer_products(PlainProduct& product, bool saturates) {
  const auto [m, n, depth] = product.shape;
  const auto value = [](uint32_t word, Type type) {
    return static_cast<int32_t>(extended(word, type.bits, type.is_signed()));
  };
  for (uint32_t place = 0; place < m * n; ++place) {
    int64_t sum = static_cast<int32_t>(product.d[place]);
    for (uint32_t k = 0; k < depth; ++k) {
      sum += value(product.a[place / n * depth + k], product.types.a) *
             value(product.b[k * n + place % n], product.types.b);
    }
    product.d[place] = saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
  }
}

void widen_elements(Type type, std::span<const uint32_t> words, float* values) {
  with_widening(type, [&](auto widen) { std::ranges::transform(words, values, widen); });
}

void add_float_products(const DeviceModel& model, PlainProduct& product) {
  const auto [m, n, k] = product.shape;
  std::array<float, kMostMatrixElements> a;
  std::array<float, kMostFactorElements> b;
  std::array<float, size_t{kWarpRows} * kMostTileLines> d;
  widen_elements(product.types.a, std::span(product.a).first(size_t{m} * k), a.data());
  widen_elements(product.types.b, std::span(product.b).first(size_t{k} * n), b.data());
  widen_elements(product.types.accumulator, std::span(product.d).first(size_t{m} * n), d.data());
  add_matrix_product(model, product.shape, product.types, a.data(), b.data(), d.data());
  if (product.types.accumulator == kF16) {
    for (uint32_t i = 0; i < m * n; ++i) product.d[i] = Fp16::narrow(d[i]);
  } else {
    for (uint32_t i = 0; i < m * n; ++i) product.d[i] = bits_of(d[i]);
  }
}

// For `count` groups of columns, from number `first`.
void multiply_columns(Warp& warp, const Instruction& at, const WarpProduct& whole, uint32_t first,
                      uint32_t count) {
  const uint32_t columns = count * kGroupLines;
  const uint32_t bits = whole.types.a.bits;
  const Type accumulator = whole.types.accumulator;
  PlainProduct product;
  product.shape = {kWarpRows, columns, 8 * kDepthBytes / bits};
  product.types = whole.types;
  const auto spread =
      bits == 8 ? spread_lines<8> : (bits == 16 ? spread_lines<16> : spread_lines<32>);
  spread(whole.a, product.shape.k, 1, product.a.data());
  spread(std::span(whole.b).subspan(first, count), 1, columns, product.b.data());
  const uint32_t skipped = first * accumulator.bytes();  // registers
  for_each_result(accumulator, columns,
                  [&](uint32_t reg, uint32_t row, uint32_t column, uint32_t shift) {
                    const Lanes<uint32_t>& words = lanes_of(warp, at.s(skipped + reg));
                    for (uint32_t lane = 0; lane < kWarpSize; ++lane)
                      product.d[row * columns + column + lane_offset(columns, lane)] =
                          whole.adds ? words[lane] >> shift : 0;
                  });
  accumulator.is_float() ? add_float_products(warp.grid->model, product)
                         : add_integer_products(product, at.mode.sat);
  for_each_result(
      accumulator, columns, [&](uint32_t reg, uint32_t row, uint32_t column, uint32_t shift) {
        Lanes<uint32_t>& words = warp.cell_to_write(at.d(skipped + reg))->words;
        for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
          const uint32_t element = product.d[row * columns + column + lane_offset(columns, lane)];
          words[lane] = shift == 0 ? element : words[lane] | element << shift;
        }
      });
}

void multiply_factors(Warp& warp, const Instruction& at, const WarpProduct& product) {
  static constexpr Cell kZeros{};
  const auto& [type, other_type, accumulator] = product.types;
  const VectorProduct multiply = type == other_type && accumulator == kF32
                                     ? vector_product_for(warp.grid->model, type)
                                     : nullptr;
  const uint32_t groups = product.form.columns / kGroupLines;
  if (multiply == nullptr) return multiply_columns(warp, at, product, 0, groups);
  TileRegisters tile{{&product.a[0][0], &product.a[1][0], &product.a[0][1], &product.a[1][1]}};
  for (uint32_t group = 0; group < groups; ++group) {
    tile.b = {&product.b[group][0], &product.b[group][1]};
    for (uint32_t i = 0; i < tile.d.size(); ++i) {
      tile.d[i] = &warp.cell_to_write(at.d(4 * group + i))->words;
      tile.c[i] = product.adds ? &lanes_of(warp, at.s(4 * group + i)) : &kZeros.words;
    }
    if (!multiply(tile)) multiply_columns(warp, at, product, group, 1);
  }
}

// A tainted element of A taints a row of D; one of B, a column; and one of D, itself.
void spread_wgmma_taint(Warp& warp, const Instruction& at, const WarpProduct& product) {
  const Origin origin = product.rows.origin != 0 ? product.rows.origin : product.columns.origin;
  if (origin == 0 && !has_tainted_operand(warp, at)) return;
  for (int reg = 0; reg < at.destinations; ++reg)
    set_taint(warp, at.d(reg), product.adds ? taint_in(warp, at, at.s(reg), kAllLanes) : Taint{},
              kAllLanes);
  if (origin == 0) return;
  for_each_result(product.types.accumulator, product.form.columns,
                  [&](uint32_t reg, uint32_t row, uint32_t column, uint32_t) {
                    Mask lanes = 0;
                    for (uint32_t g = 0; g < 8; ++g)
                      lanes |= product.rows.lines[row + g] ? 0xfU << (4 * g) : 0;
                    for (uint32_t t = 0; t < 4; ++t)
                      lanes |= product.columns.lines[column + 2 * t] ? 0x11111111U << t : 0;
                    set_taint(warp, at.d(reg), {lanes, origin}, lanes);
                  });
}

void require_wgmma(const Warp& warp, const Instruction& at, Mask active) {
  if (warp.grid->model.capability != kHopper) needs_other_gpu(warp, at, "wgmma", "sm_90");
  require_whole_warp(warp, at, active);
}

// `type` is the accumulator's, and `from` is A's.
void multiply_in_warpgroup(Warp& warp, const Instruction& at, Mask active) {
  require_wgmma(warp, at, active);
  WarpProduct product;
  product.form = std::bit_cast<WgmmaForm>(at.target);
  product.types = {
      at.mode.from, {static_cast<Kind>(product.form.b_kind), at.mode.from.bits}, at.mode.type};
  read_factors(warp, at, product);
  product.adds = has_lane(predicate_of(warp, wgmma_source(at, kAddsToD)), 0);
  multiply_factors(warp, at, product);
  spread_wgmma_taint(warp, at, product);
  await_results(warp, at);
}

// `op` counts through fence, commit_group and wait_group. ptxas adds any fence that is missing.
void order_products(Warp& warp, const Instruction& at, Mask active) {
  require_wgmma(warp, at, active);
  if (at.mode.op == 1) commit_products(warp, at);
  if (at.mode.op == 2) wait_for_products(warp, at.target);
}

uint32_t take_columns(Decoder& d, uint32_t depth) {
  for (uint32_t columns = 8; columns <= kMostTileLines; columns += 8) {
    if (d.take(text("m64n", columns, "k", depth))) return columns;
  }
  d.unsupported();
}

// d, a, b, scale-d{, scale-a, scale-b{{, trans-a}, trans-b}}
void decode_warpgroup_product(Decoder& d) {
  Mode mode{.sat = d.take("satfinite"), .type = d.take_type(), .from = d.take_type()};
  const Type b = d.take_type();
  const Type a = mode.from;
  if (a.bits != b.bits || a.bits < 8 || a.width() > 32 || a.count != 1 || mode.type.count != 1 ||
      a.is_float() != mode.type.is_float() || (mode.type.bits != 32 && mode.type != kF16))
    d.unsupported();
  const bool in_registers = d.operand(1).items.size() > 1;
  WgmmaForm form{.columns = take_columns(d, kDepthBytes / a.bytes()),
                 .has_a_in_registers = in_registers ? 1U : 0,
                 .b_kind = static_cast<uint32_t>(b.kind)};
  if (a.is_float()) mode.negate_product = d.immediate(4) != d.immediate(5);
  if (a.is_half()) {
    form.transposes_a = !in_registers && d.immediate(6) != 0 ? 1 : 0;
    form.transposes_b = d.immediate(in_registers ? 6 : 7) != 0 ? 1 : 0;
  }
  const size_t count = form.columns * mode.type.bits / 64;
  Values sources = d.sources(0, count, kB32);
  sources.insert(sources.end(), {d.source(2, kB64), d.source(3, kPred)});
  for (const Value value :
       in_registers ? d.sources(1, kRegistersOfA, kB32) : Values{d.source(1, kB64)})
    sources.push_back(value);
  Instruction& product =
      d.emit(multiply_in_warpgroup, d.destinations(0, count, kB32), sources, mode).instruction;
  product.target = std::bit_cast<uint32_t>(form);
  product.accumulates = true;
}

}  // namespace

void decode_wgmma(Decoder& d) {
  d.translator().kernel().uses_async_proxy = true;
  if (d.take("mma_async")) {
    decode_warpgroup_product(d);
  } else {
    const uint8_t op = d.require_one({"fence", "commit_group", "wait_group"});
    d.emit(order_products, {}, {}, {op}).instruction.target = op == 2 ? d.immediate(0) : 0;
  }
  gather_whole_warp(d);
}

}  // namespace kernfuzz::emulator
