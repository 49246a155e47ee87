#include <fmt/ranges.h>
#include "core/base/error.hpp"
#include "core/cases/saved_layout.hpp"
#include "ops/shared/saved_parts.hpp"
#include "properties/generate/draw_values.hpp"

namespace kernfuzz {

void check_activations(const SavedArrays& arrays, const SavedCall& call) {
  if (call.tensors.empty()) return;
  if (!call.tensors.contains("x"))
    reject("--tensors", "the activations are missing; name them, as in --tensors x=FILE");
  const Shape& shape = call.tensors.at("x").shape;
  if (call.tensors.contains("grad_out") && call.tensors.at("grad_out").shape != shape)
    reject(arrays.tensors.at("grad_out").label, "its shape must be that of x, {}", shape);
}

CallParts row_parts(const SavedCall& call, int64_t batch, bool by_image) {
  const Shape& shape = call.tensors.at("x").shape;
  const int64_t elements = element_count(shape);
  const int64_t rows = by_image ? 1 : elements / shape.back() / batch;
  const int64_t block = by_image ? 1 : std::max<int64_t>(kRowBlock / shape.back(), 1);
  const bool can_split = elements > kRowBlock && (!by_image || batch > 1);
  CallParts parts;
  for (int64_t b = 0; can_split && b < batch; ++b) {
    for (int64_t first = 0; first < rows; first += block) {
      const int64_t count = std::min(block, rows - first);
      parts.faithful.push_back(
          {{b, 1},
           {},
           {first, count},
           by_image ? fmt::format("batch {}", b)
                    : fmt::format("rows {} to {}", b * rows + first, b * rows + first + count - 1),
           batch});
    }
  }
  add_whole(parts, {{0, batch}, {0, 1}, {0, rows}, "", batch}, static_cast<double>(elements));
  return parts;
}

Case rows_case(const Declaration& declaration, const SavedCall& call, const CallPart& part,
               bool by_image, const Guess& guess, Recipe& recipe) {
  Case c{call.op, guess.dtype, call.params};
  const Shape& saved_shape = call.tensors.at("x").shape;
  const int64_t width = saved_shape.back();
  Shape shape = by_image ? saved_shape : Shape{part.batch.count * part.rows.count, width};
  if (by_image) shape[0] = shape[0] / part.batches * part.batch.count;
  const int64_t first =
      part.batch.first * (element_count(saved_shape) / part.batches) + part.rows.first * width;
  for (const std::string_view name : tensor_names(c.op)) {
    const auto saved = call.tensors.find(name);
    const Input* input = find_input(c.op, name);
    if (saved == call.tensors.end() ||
        (input != nullptr && input->dims != c.op->inputs.front().dims))
      continue;
    const Array& array = saved->second;
    if (array.shape != saved_shape) reject("--tensors", "{} must have the shape of x", name);
    const DType dtype = dtype_for(declaration, c, name, array);
    Tensor& tensor = c.tensors[saved->first] = load_tensor(array, dtype, shape, first);
    (by_image ? lay_out_like : lay_out_rows_like)(array, tensor);
  }
  if (!c.has("grad_out"))
    c.tensors["grad_out"] = draw_tensor(recipe, c.dtype, shape, {-8, 3}, guess.hard);
  drop_strides_unless_taken(declaration, c);
  return c;
}

}  // namespace kernfuzz
