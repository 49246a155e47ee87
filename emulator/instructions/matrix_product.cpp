// mma and wmma.mma. The sources are the registers of A, B and C, and `offset` holds the numbers of
// the four fragments.
#include "emulator/instructions/numbers.hpp"
#include "emulator/instructions/tensor_core.hpp"
#include "emulator/instructions/vector_products.hpp"
#include "emulator/machine/faults.hpp"

namespace kernfuzz::emulator {
namespace {

using FragmentNumbers = std::array<uint16_t, 4>;

template <typename T>
using Elements = std::array<T, kMostMatrixElements>;

/// A fragment in an instruction's operands, from number `first`.
struct Held {
  const Fragment& fragment;
  int first;

  Slot slot(const Instruction& at, size_t reg) const { return at.operands[first + reg]; }
};

struct Matrices {
  Held d, a, b, c;

  MatrixShape shape() const { return {d.fragment.rows, d.fragment.columns, a.fragment.columns}; }
};

Matrices matrices_of(const Instruction& at) {
  const auto numbers = std::bit_cast<FragmentNumbers>(at.offset);
  int first = 0;
  const auto next = [&](size_t i) {
    const Fragment& fragment = fragment_numbered(numbers[i]);
    return Held{fragment, std::exchange(first, first + static_cast<int>(fragment.registers))};
  };
  return {next(0), next(1), next(2), next(3)};
}

template <typename Word>
using Registers = std::array<Lanes<Word>, kMostFragmentRegisters>;

template <typename Word>
Registers<Word> read_fragment(const Warp& warp, const Instruction& at, const Held& held) {
  Registers<Word> words;
  for (size_t reg = 0; reg < held.fragment.row_lines.size(); ++reg)
    words[reg] = lanes_of<Word>(warp, held.slot(at, reg));
  return words;
}

template <typename Word>
void write_fragment(Warp& warp, const Instruction& at, const Held& held,
                    const Registers<Word>& words) {
  for (size_t reg = 0; reg < held.fragment.registers; ++reg)
    write_lanes(warp, held.slot(at, reg), words[reg], kAllLanes);
}

template <typename T, typename Read>
void unpack(const Fragment& fragment, const Registers<Stored<T>>& words, Elements<T>& to,
            Read read) {
  const Lanes<uint16_t>* places = fragment.places.data();
  for (size_t reg = 0; reg < fragment.row_lines.size(); ++reg) {
    for (uint32_t part = 0; part < fragment.per_register; ++part, ++places) {
      const uint32_t shift = part * fragment.type.bits;
      Lanes<T> values;
      for (uint32_t lane = 0; lane < kWarpSize; ++lane)
        values[lane] = read(words[reg][lane] >> shift);
#pragma GCC unroll 8
      for (uint32_t lane = 0; lane < kWarpSize; ++lane) to[(*places)[lane]] = values[lane];
    }
  }
}

template <typename T, typename Write>
void pack(const Fragment& fragment, const Elements<T>& from, Registers<Stored<T>>& words,
          Write write) {
  const Lanes<uint16_t>* places = fragment.places.data();
  for (size_t reg = 0; reg < fragment.registers; ++reg) {
    words[reg] = {};
    for (uint32_t part = 0; part < fragment.per_register; ++part, ++places) {
#pragma GCC unroll 8
      for (uint32_t lane = 0; lane < kWarpSize; ++lane)
        words[reg][lane] |= write(from[(*places)[lane]]) << (part * fragment.type.bits);
    }
  }
}

// A tainted element of A taints a row of D; one of B, a column; and one of C, one element.
void spread_matrix_taint(Warp& warp, const Instruction& at, const Matrices& all) {
  Taint any;
  const auto tainted_lanes = [&](const Held& held, size_t reg) {
    const Taint taint = taint_in(warp, at, held.slot(at, reg), kAllLanes);
    any = any | taint;
    return taint.lanes;
  };
  const auto tainted = [&](const Held& held, const std::vector<Lines>& lines) {
    uint32_t found = 0;
    for (size_t reg = 0; reg < lines.size(); ++reg) {
      if (const Mask lanes = tainted_lanes(held, reg); lanes != 0)
        found |= lines[reg].held_by(lanes);
    }
    return found;
  };
  const uint32_t rows = tainted(all.a, all.a.fragment.row_lines);
  const uint32_t columns = tainted(all.b, all.b.fragment.column_lines);
  const Fragment& result = all.d.fragment;
  std::array<Mask, kMostFragmentRegisters> lanes{};
  for (size_t element = 0; element < result.places.size(); ++element)
    lanes[element / result.per_register] |=
        tainted_lanes(all.c, element / all.c.fragment.per_register);
  for (size_t reg = 0; reg < result.registers; ++reg) {
    if (rows != 0) lanes[reg] |= result.row_lines[reg].holding(rows);
    if (columns != 0) lanes[reg] |= result.column_lines[reg].holding(columns);
    set_taint(warp, all.d.slot(at, reg), {lanes[reg], any.origin}, kAllLanes);
  }
}

void unpack_floats(const Fragment& fragment, const Registers<uint32_t>& words,
                   Elements<float>& to) {
  with_widening(fragment.type, [&](auto widen) { unpack(fragment, words, to, widen); });
}

void set_lanes(Lanes<uint32_t>& words, Mask lanes, uint32_t value) {
  for (uint32_t lane = 0; lane < kWarpSize; ++lane)
    words[lane] = (lanes & kLaneBits[lane]) != 0 ? value : words[lane];
}

/// Of the rows of A, or the columns of B.
struct Survey {
  uint32_t with_nan = 0;
  uint32_t largest = 0;  ///< The bits of the largest size in the others.
};

// A NaN decides its whole line, so that line is made zeros.
Survey take_out_nans(Registers<uint32_t>& words, const std::vector<Lines>& lines,
                     uint32_t infinity) {
  const auto larger = [](uint32_t pair) { return std::max(pair & 0x7fffU, pair >> 16U & 0x7fffU); };
  Survey survey;
  for (size_t reg = 0; reg < lines.size(); ++reg) {
    Mask nans = 0;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane)
      nans |= kLaneBits[lane] & (larger(words[reg][lane]) > infinity ? kAllLanes : 0);
    if (nans != 0) survey.with_nan |= lines[reg].held_by(nans);
  }
  for (size_t reg = 0; reg < lines.size(); ++reg) {
    if (survey.with_nan != 0) set_lanes(words[reg], lines[reg].holding(survey.with_nan), 0);
    for (const uint32_t pair : words[reg]) survey.largest = std::max(survey.largest, larger(pair));
  }
  return survey;
}

// From sm_90 on, ptxas makes two FP16 products of an FP8 mma: of the low halves of its registers,
// and then of the high ones. It adds C last, with an ordinary sum. `values` are A, B and C.
void add_fp8_as_fp16(const DeviceModel& model, MatrixShape shape, Type accumulator,
                     std::array<Elements<float>, 3>& values) {
  auto& [a, b, c] = values;
  const MatrixShape part{shape.m, shape.n, shape.k / 2};
  Elements<float> sums{};
  for (const uint32_t half : {0, 1}) {
    Elements<float> left;
    Elements<float> right;
    for (uint32_t k = 0; k < part.k; ++k) {
      const uint32_t from = k / 2 * 4 + 2 * half + k % 2;
      for (uint32_t i = 0; i < shape.m; ++i) left[i * part.k + k] = a[i * shape.k + from];
      std::copy_n(&b[from * shape.n], shape.n, &right[k * shape.n]);
    }
    add_matrix_product(model, part, {kF16, kF16, accumulator}, left.data(), right.data(),
                       sums.data());
  }
  for (uint32_t i = 0; i < shape.m * shape.n; ++i) {
    c[i] = accumulator == kF16 ? Fp16::widen(fused_half<Fp16>(sums[i], 1, c[i]))
                               : canonical(sums[i] + c[i]);
  }
}

// Whether its operands are those of `TileRegisters`.
bool is_tile(const Matrices& all) {
  return all.a.fragment.registers == 4 && all.b.fragment.registers == 2 && all.shape().m == 16 &&
         all.shape().n == 8 && all.a.fragment.type == all.b.fragment.type &&
         all.c.fragment.type == kF32 && all.d.fragment.type == kF32;
}

// The result takes C's place in `c`.
void add_products(const Matrices& all, const Registers<uint32_t>& a, const Registers<uint32_t>& b,
                  Registers<uint32_t>& c, const DeviceModel& model) {
  std::array<Elements<float>, 3> values;
  unpack_floats(all.a.fragment, a, values[0]);
  unpack_floats(all.b.fragment, b, values[1]);
  unpack_floats(all.c.fragment, c, values[2]);
  const bool to_fp16 = all.d.fragment.type == kF16;
  const ProductTypes types{all.a.fragment.type, all.b.fragment.type,
                           to_fp16 && all.c.fragment.type == kF16 ? kF16 : kF32};
  if (types.a.is_fp8() && model.capability >= kHopper) {
    add_fp8_as_fp16(model, all.shape(), types.accumulator, values);
  } else {
    add_matrix_product(model, all.shape(), types, values[0].data(), values[1].data(),
                       values[2].data());
  }
  if (to_fp16) return pack(all.d.fragment, values[2], c, [](float x) { return Fp16::narrow(x); });
  pack(all.d.fragment, values[2], c, [](float x) { return bits_of(x); });
}

// In a small case most tiles are padding, which is zeros or the poison's NaNs. Those need no sums.
void add_half_products(const Matrices& all, Registers<uint32_t>& a, Registers<uint32_t>& b,
                       Registers<uint32_t>& c, const DeviceModel& model) {
  const uint32_t infinity = all.a.fragment.type == kF16 ? Fp16::kInfinity : Bf16::kInfinity;
  const Survey rows = take_out_nans(a, all.a.fragment.row_lines, infinity);
  const Survey columns = take_out_nans(b, all.b.fragment.column_lines, infinity);
  const Fragment& result = all.d.fragment;
  std::array<Mask, kMostFragmentRegisters> nans{};
  for (size_t reg = 0; reg < result.registers; ++reg) {
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      const float x = float_of(c[reg][lane]);
      nans[reg] |= kLaneBits[lane] & (std::isnan(x) ? kAllLanes : 0);
      c[reg][lane] = std::isnan(x) || x == 0 ? 0 : c[reg][lane];  // a sum is never -0
    }
    if (rows.with_nan != 0) nans[reg] |= result.row_lines[reg].holding(rows.with_nan);
    if (columns.with_nan != 0) nans[reg] |= result.column_lines[reg].holding(columns.with_nan);
  }
  const auto [less, more] = std::minmax(rows.largest, columns.largest);
  const auto add_in_vectors = [&] {
    return vector_product_for(model, all.a.fragment.type)({{&a[0], &a[1], &a[2], &a[3]},
                                                           {&b[0], &b[1]},
                                                           {&c[0], &c[1], &c[2], &c[3]},
                                                           {&c[0], &c[1], &c[2], &c[3]}});
  };
  if ((less != 0 || more == infinity) && !(is_tile(all) && add_in_vectors()))
    add_products(all, a, b, c, model);
  for (size_t reg = 0; reg < result.registers; ++reg) {
    if (nans[reg] != 0) set_lanes(c[reg], nans[reg], bits_of(canonical(NAN)));
  }
}

void multiply_floats(Warp& warp, const Instruction& at, const Matrices& all) {
  Registers<uint32_t> a = read_fragment<uint32_t>(warp, at, all.a);
  Registers<uint32_t> b = read_fragment<uint32_t>(warp, at, all.b);
  Registers<uint32_t> c = read_fragment<uint32_t>(warp, at, all.c);
  const DeviceModel& model = warp.grid->model;
  if (all.a.fragment.type.is_half() && all.c.fragment.type == kF32 && all.d.fragment.type == kF32) {
    add_half_products(all, a, b, c, model);
  } else {
    add_products(all, a, b, c, model);
  }
  write_fragment(warp, at, all.d, c);
}

// FP64 and integers lose nothing to alignment. `sum` adds a row of A times a column of B to C.
template <typename T, typename Read, typename Sum>
void multiply_plainly(Warp& warp, const Instruction& at, const Matrices& all, Read read, Sum sum) {
  std::array<Elements<T>, 3> values;
  size_t index = 0;
  for (const Held* held : {&all.a, &all.b, &all.c})
    unpack(held->fragment, read_fragment<Stored<T>>(warp, at, *held), values[index++],
           [&](auto x) { return read(x, held->fragment.type); });
  auto& [a, b, c] = values;
  const MatrixShape shape = all.shape();
  for (uint32_t place = 0; place < shape.m * shape.n; ++place)
    c[place] = sum(&a[place / shape.n * shape.k], &b[place % shape.n], shape, c[place]);
  Registers<Stored<T>> result;
  pack(all.d.fragment, c, result, [](T x) { return to_stored(x); });
  write_fragment(warp, at, all.d, result);
}

void multiply_matrices(Warp& warp, const Instruction& at, Mask active) {
  require_whole_warp(warp, at, active);
  const Matrices all = matrices_of(at);
  if (all.a.fragment.type.is_fp8() && warp.grid->model.capability < kAda)
    needs_other_gpu(warp, at, "mma in FP8", "sm_89");
  if (has_tainted_operand(warp, at)) spread_matrix_taint(warp, at, all);
  if (all.a.fragment.type == kF64) {
    multiply_plainly<double>(
        warp, at, all, [](uint64_t x, Type) { return std::bit_cast<double>(x); },
        [](const double* a, const double* b, MatrixShape shape, double c) {
          for (uint32_t k = 0; k < shape.k; ++k) c = std::fma(a[k], b[k * shape.n], c);
          return c;
        });
  } else if (all.a.fragment.type.is_float()) {
    multiply_floats(warp, at, all);
  } else {
    multiply_plainly<int32_t>(
        warp, at, all,
        [](uint32_t x, Type type) -> int32_t { return extended(x, type.bits, type.is_signed()); },
        [&](const int32_t* a, const int32_t* b, MatrixShape shape, int64_t c) {
          for (uint32_t k = 0; k < shape.k; ++k) c += a[k] * b[k * shape.n];
          return static_cast<int32_t>(at.mode.sat ? std::clamp<int64_t>(c, INT32_MIN, INT32_MAX)
                                                  : c);
        });
  }
}

// The same for one tile, whose factors are of the type `from`.
void multiply_tile(Warp& warp, const Instruction& at, Mask active) {
  const VectorProduct multiply = vector_product_for(warp.grid->model, at.mode.from);
  const auto lanes = [cells = warp.cells.data(), slots = at.operands](int i) {
    return &cells[slots[i]].words;
  };
  const TileRegisters tile{{lanes(4), lanes(5), lanes(6), lanes(7)},
                           {lanes(8), lanes(9)},
                           {lanes(10), lanes(11), lanes(12), lanes(13)},
                           {lanes(0), lanes(1), lanes(2), lanes(3)}};
  if (active != kAllLanes || multiply == nullptr || !multiply(tile))
    return multiply_matrices(warp, at, active);
  if (has_tainted_operand(warp, at)) spread_matrix_taint(warp, at, matrices_of(at));
}

// Those of D, A, B and C. wmma leaves out A's and B's when they are FP16.
std::array<Type, 4> take_matrix_types(Decoder& d) {
  const bool all_named =
      d.is("mma") || !(d.has("f16") || d.has("f32")) || d.has("bf16") || d.has("tf32");
  if (all_named) return {d.take_type(), d.take_type(), d.take_type(), d.take_type()};
  return {d.take_type(), kF16, kF16, d.take_type()};
}

}  // namespace

void decode_matrix_product(Decoder& d) {
  const bool is_wmma = d.take("mma");
  // A wmma fragment is the same however its matrix lay in memory.
  const uint8_t a_layout = d.require_one({"row", "col"});
  if ((d.require_one({"row", "col"}) != 1 || a_layout != 0) && !is_wmma) d.unsupported();
  const MatrixShape shape = take_shape(d);
  const std::array<Type, 4> types = take_matrix_types(d);
  if ((types[1] == kF64) != (types[0] == kF64) || (types[2] == kF64) != (types[3] == kF64) ||
      (types[1] == kF64) != (types[2] == kF64) || types[1].bits != types[2].bits)
    d.unsupported();
  static constexpr std::array kMatrices{Matrix::accumulator, Matrix::a, Matrix::b,
                                        Matrix::accumulator};
  FragmentNumbers numbers{};
  Values destinations;
  Values sources;
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = fragment_number(kMatrices[i], shape, types[i], is_wmma);
    const Fragment& fragment = fragment_numbered(numbers[i]);
    for (const Operand& item : d.items(i, fragment.registers)) {
      i == 0 ? destinations.push_back(d.destination(item, fragment.register_type()))
             : sources.push_back(d.source(item, fragment.register_type()));
    }
  }
  Step& step = d.emit(multiply_matrices, destinations, sources,
                      {.sat = d.take("satfinite"), .from = types[1]});
  step.instruction.offset = std::bit_cast<int64_t>(numbers);
  if (is_tile(matrices_of(step.instruction))) step.instruction.run = multiply_tile;
  if (types[1] == kF64) round_as(step, d.take_rounding().value_or(Rounding::nearest));
  gather_whole_warp(d);
}

}  // namespace kernfuzz::emulator
