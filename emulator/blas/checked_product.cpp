#include "emulator/blas/checked_product.hpp"

#include <vector>

#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator::blas {
namespace {

// More than any memory, and small enough that two of them add up without overflow.
constexpr int64_t kFarBytes = int64_t{1} << 60U;

/// From the first of `count` items to the last, in bytes.
int64_t distance(int64_t count, int64_t step, int64_t element_bytes) {
  const double bytes = static_cast<double>(count - 1) * static_cast<double>(step) *
                       static_cast<double>(element_bytes);
  return static_cast<int64_t>(std::clamp<double>(bytes, -kFarBytes, kFarBytes));
}

/// A matrix lies in one allocation, so its lowest and highest elements decide.
void check_bounds(const char* caller, const Matrix& matrix, bool writes) {
  const int64_t size = bytes_of(matrix.type);
  const int64_t down = distance(matrix.rows, matrix.row_step, size);
  const int64_t across = distance(matrix.columns, matrix.column_step, size);
  const void* lowest =
      matrix.at(down < 0 ? matrix.rows - 1 : 0, across < 0 ? matrix.columns - 1 : 0);
  if (!runtime().device.check_access(lowest, std::abs(down) + std::abs(across) + size,
                                     is_complex(matrix.type) ? size / 2 : size, caller, writes))
    throw DeviceStopped{};
}

/// Calls `visit(row, column, taint)` for each tainted element of a matrix that is being read.
template <typename Visit>
void read_taints(const char* caller, const Matrix& matrix, const Visit& visit) {
  check_bounds(caller, matrix, false);
  Device& device = runtime().device;
  const int64_t size = bytes_of(matrix.type);
  // Most operands are clean, which one look at each contiguous line shows.
  const bool by_rows = matrix.column_step == 1 && (matrix.row_step != 1 || matrix.rows == 1);
  const bool contiguous = by_rows || matrix.row_step == 1;
  const int64_t length = by_rows ? matrix.columns : matrix.rows;
  for (int64_t line = 0; line < (by_rows ? matrix.rows : matrix.columns); ++line) {
    const void* first = by_rows ? matrix.at(line, 0) : matrix.at(0, line);
    if (contiguous && device.taint_of(first, length * size, caller) == 0) continue;
    for (int64_t along = 0; along < length; ++along) {
      const int64_t row = by_rows ? line : along;
      const int64_t column = by_rows ? along : line;
      if (const Origin taint = device.taint_of(matrix.at(row, column), size, caller))
        visit(row, column, taint);
    }
  }
}

/// Element (i, j) of D depends on row i of A, column j of B, element (i, j) of C and bias i.
struct ResultTaints {
  Origin all = 0;
  std::vector<Origin> rows;
  std::vector<Origin> columns;
  std::vector<Origin> elements;  ///< Column by column. Empty if C is clean.
};

Number read_scale(const char* caller, const void* address, const Scales& scales, Origin& taint) {
  if (scales.on_device) {
    read_taints(caller, {address, scales.type},
                [&](int64_t, int64_t, Origin found) { taint = found; });
  }
  return load(address, scales.type);
}

void read_operands(const char* caller, const Product& product, ResultTaints& taints) {
  const Matrix& d = product.d;
  taints.rows.resize(d.rows);
  taints.columns.resize(d.columns);
  const auto taint_row = [&](int64_t row, int64_t, Origin taint) { taints.rows[row] = taint; };
  if (product.bias) read_taints(caller, *product.bias, taint_row);
  if (product.reads_factors()) {
    read_taints(caller, product.a, taint_row);
    read_taints(caller, product.b,
                [&](int64_t, int64_t column, Origin taint) { taints.columns[column] = taint; });
  }
  if (!product.reads_c()) return;
  read_taints(caller, product.c, [&](int64_t row, int64_t column, Origin taint) {
    taints.elements.resize(d.rows * d.columns);
    taints.elements[column * d.rows + row] = taint;
  });
}

void write_taints(const Matrix& d, const ResultTaints& taints) {
  Device& device = runtime().device;
  const int64_t size = bytes_of(d.type);
  const bool whole_columns =
      d.row_step == 1 && taints.elements.empty() && std::ranges::count(taints.rows, 0) == d.rows;
  for (int64_t j = 0; j < d.columns; ++j) {
    const Origin of_column = std::max(taints.all, taints.columns[j]);
    if (whole_columns) device.set_taint(d.at(0, j), d.rows * size, of_column);
    for (int64_t i = 0; !whole_columns && i < d.rows; ++i) {
      const Origin own = taints.elements.empty() ? 0 : taints.elements[j * d.rows + i];
      device.set_taint(d.at(i, j), size, std::max({of_column, taints.rows[i], own}));
    }
  }
}

}  // namespace

void run_product(const char* caller, Product product, const Scales& scales, bool result_on_host) {
  Device& device = runtime().device;
  if (device.stopped()) throw DeviceStopped{};
  if (product.d.rows == 0 || product.d.columns == 0) return;
  device.note_on_host(caller);
  ResultTaints taints;
  product.alpha = read_scale(caller, scales.alpha, scales, taints.all);
  product.beta = read_scale(caller, scales.beta, scales, taints.all);
  if (!result_on_host) check_bounds(caller, product.d, true);
  read_operands(caller, product, taints);
  compute(product, device.options().heartbeat);
  if (!result_on_host) write_taints(product.d, taints);
}

const void* batch_item(const char* caller, const Batched& batched, DataType type, int64_t index) {
  if (!batched.is_pointer_array)
    return Matrix{.data = batched.data, .type = type, .row_step = batched.stride}.at(index, 0);
  const Matrix pointers{.data = batched.data, .type = DataType::fp64, .rows = index + 1};
  check_bounds(caller, pointers, false);
  return load_as<const void*>(pointers.at(index, 0));
}

}  // namespace kernfuzz::emulator::blas
