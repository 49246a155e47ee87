// wgmma. Each warp of a warpgroup computes its own 16 of the 64 rows.
//
// A lane holds columns 2t and 2t + 1 of each eight, in rows g and g + 8, where g = lane / 4 and
// t = lane % 4. A in registers is laid out as for mma.
#include "emulator/instructions/numbers.hpp"
#include "emulator/instructions/shared_tiles.hpp"
#include "emulator/instructions/tensor_core.hpp"
#include "emulator/machine/faults.hpp"
#include "emulator/machine/products.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint32_t kWarpRows = 16;
constexpr uint32_t kRegistersOfA = 4;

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

/// One warp's share. Its matrices are row-major, with each element in the low bits of a word.
struct WarpProduct {
  WgmmaForm form;
  MatrixShape shape;
  ProductTypes types;
  std::array<uint32_t, kMostMatrixElements> a;
  std::array<uint32_t, kMostFactorElements> b;
  std::array<uint32_t, size_t{kWarpRows} * kMostTileLines> d;
  TileTaint rows;
  TileTaint columns;
};

Slot wgmma_source(const Instruction& at, int source) { return at.s(at.destinations + source); }

void read_a_from_registers(Warp& warp, const Instruction& at, WarpProduct& product) {
  const uint32_t bits = product.types.a.bits;
  const uint32_t depth = product.shape.k;
  for (uint32_t reg = 0; reg < kRegistersOfA; ++reg) {
    const Slot slot = wgmma_source(at, kFirstOfA + reg);
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      const uint32_t first =
          (lane / 4 + reg % 2 * 8) * depth + reg / 2 * depth / 2 + lane % 4 * 32 / bits;
      for (uint32_t part = 0; part * bits < 32; ++part)
        product.a[first + part] = lanes_of(warp, slot)[lane] >> (part * bits);
    }
    const Taint taint = taint_in(warp, at, slot, kAllLanes);
    for_each_lane(taint.lanes, [&](int lane) { product.rows.lines.set(lane / 4 + reg % 2 * 8); });
    if (taint.lanes != 0) product.rows.origin = taint.origin;
  }
}

void read_factors(Warp& warp, const Instruction& at, WarpProduct& product) {
  const ChunkMover mover{warp, at, {.operation = product_operation(warp)}};
  const auto [m, n, k] = product.shape;
  const uint32_t bytes = product.types.a.bytes();
  const auto descriptor = [&](int source) {
    return lanes_of<uint64_t>(warp, wgmma_source(at, source))[0];
  };
  product.columns = read_shared_tile(
      mover, {descriptor(kDescriptorOfB), bytes, product.form.transposes_b != 0, 0, n, 1, n},
      product.b.data());
  if (product.form.has_a_in_registers != 0) return read_a_from_registers(warp, at, product);
  const uint32_t first_row = warp.index % kWarpgroupWarps * m;
  product.rows = read_shared_tile(
      mover, {descriptor(kFirstOfA), bytes, product.form.transposes_a != 0, first_row, m, k, 1},
      product.a.data());
}

/// Calls `visit(reg, row, column, shift)` for each element of lane 0. Another lane's is
/// `lane_offset` further on in the matrix.
template <typename Visit>
void for_each_result(const WarpProduct& product, Visit visit) {
  const bool is_packed = product.types.accumulator == kF16;
  for (uint32_t i = 0; i < product.shape.n / 2; ++i)
    visit(is_packed ? i / 2 : i, i / 2 % 2 * 8, i / 4 * 8 + i % 2, is_packed ? i % 2 * 16 : 0);
}

uint32_t lane_offset(const WarpProduct& product, uint32_t lane) {
  return lane / 4 * product.shape.n + lane % 4 * 2;
}

void add_integer_products(WarpProduct& product, bool saturates) {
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

void add_float_products(const DeviceModel& model, WarpProduct& product, bool negates) {
  const auto [m, n, k] = product.shape;
  std::array<float, kMostMatrixElements> a;
  std::array<float, kMostFactorElements> b;
  std::array<float, size_t{kWarpRows} * kMostTileLines> d;
  widen_elements(product.types.a, std::span(product.a).first(size_t{m} * k), a.data());
  widen_elements(product.types.b, std::span(product.b).first(size_t{k} * n), b.data());
  widen_elements(product.types.accumulator, std::span(product.d).first(size_t{m} * n), d.data());
  for (uint32_t i = 0; negates && i < m * k; ++i) a[i] = -a[i];
  add_matrix_product(model, product.shape, product.types, a.data(), b.data(), d.data());
  if (product.types.accumulator == kF16) {
    for (uint32_t i = 0; i < m * n; ++i) product.d[i] = Fp16::narrow(d[i]);
  } else {
    for (uint32_t i = 0; i < m * n; ++i) product.d[i] = bits_of(d[i]);
  }
}

// A tainted element of A taints a row of D; one of B, a column; and one of D, itself.
void spread_wgmma_taint(Warp& warp, const Instruction& at, const WarpProduct& product, bool adds) {
  const Origin origin = product.rows.origin != 0 ? product.rows.origin : product.columns.origin;
  if (origin == 0 && warp.tainted_registers == 0) return;
  for (int reg = 0; reg < at.destinations; ++reg)
    set_taint(warp, at.d(reg), adds ? taint_in(warp, at, at.s(reg), kAllLanes) : Taint{},
              kAllLanes);
  if (origin == 0) return;
  for_each_result(product, [&](uint32_t reg, uint32_t row, uint32_t column, uint32_t) {
    Mask lanes = 0;
    for (uint32_t g = 0; g < 8; ++g) lanes |= product.rows.lines[row + g] ? 0xfU << (4 * g) : 0;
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
  const uint32_t columns = product.form.columns;
  product.shape = {kWarpRows, columns, kDepthBytes / at.mode.from.bytes()};
  product.types = {
      at.mode.from, {static_cast<Kind>(product.form.b_kind), at.mode.from.bits}, at.mode.type};
  read_factors(warp, at, product);
  const bool adds = has_lane(predicate_of(warp, wgmma_source(at, kAddsToD)), 0);
  for_each_result(product, [&](uint32_t reg, uint32_t row, uint32_t column, uint32_t shift) {
    const Lanes<uint32_t>& words = lanes_of(warp, at.s(reg));
    for (uint32_t lane = 0; lane < kWarpSize; ++lane)
      product.d[row * columns + column + lane_offset(product, lane)] =
          adds ? words[lane] >> shift : 0;
  });
  at.mode.type.is_float() ? add_float_products(warp.grid->model, product, at.mode.negate_product)
                          : add_integer_products(product, at.mode.sat);
  for_each_result(product, [&](uint32_t reg, uint32_t row, uint32_t column, uint32_t shift) {
    Lanes<uint32_t>& words = warp.cell_to_write(at.d(reg))->words;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      const uint32_t element = product.d[row * columns + column + lane_offset(product, lane)];
      words[lane] = shift == 0 ? element : words[lane] | element << shift;
    }
  });
  spread_wgmma_taint(warp, at, product, adds);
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
