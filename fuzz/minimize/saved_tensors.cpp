// Real q, k and v, or activations, brought into the shapes of a case.
#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/minimize/array_views.hpp"
#include "fuzz/minimize/saved_parts.hpp"

namespace kernfuzz {
namespace {

constexpr std::array kTokenTensors{"q", "k", "v", "grad_out"};

/// Whether 4-D tensors make sense with their heads in dimension `heads` and tokens in the other.
bool fits_layout(const SavedArrays& arrays, const Import& import, size_t heads) {
  const auto size = [&](const char* name, size_t dim) {
    const auto found = arrays.tensors.find(name);
    const bool known = found != arrays.tensors.end() && found->second.array.shape.size() == 4;
    return known ? found->second.array.shape[dim] : 0;
  };
  if (import.heads > 0 && size("q", heads) > 0 && size("q", heads) != import.heads) return false;
  if (size("k", heads) > 0 && size("q", heads) % size("k", heads) != 0) return false;
  return size("k", heads) == 0 || std::ranges::all_of(arrays.masks, [&](const NamedArray& mask) {
           return mask.array.shape.empty() || mask.array.shape.back() == size("k", 3 - heads);
         });
}

bool has_tokens_first(const SavedArrays& arrays, const Import& import, const Shape& shape,
                      SavedCall& call) {
  if (!import.layout.empty()) return import.layout == "blhd";
  const bool bhld = fits_layout(arrays, import, 1);
  if (bhld != fits_layout(arrays, import, 2)) return !bhld;
  const bool tokens_first = shape[1] > shape[2] && shape[2] > 1;
  if (bhld) {
    call.reading.push_back(
        {"ambiguous",
         fmt::format("{} was read as {}; --layout {} reads it the other way", shape_text(shape),
                     tokens_first ? "[B,L,H,D]" : "[B,H,L,D]", tokens_first ? "bhld" : "blhd")});
  }
  return tokens_first;
}

/// The view that is [B,H,L,D], and what its own dimensions were taken to be.
std::pair<Array, const char*> as_heads_and_tokens(const NamedArray& saved, bool packed,
                                                  bool tokens_first, int64_t head_dim) {
  const Array& array = saved.array;
  const size_t rank = array.shape.size();
  if (rank < 2 || rank > 4 || (packed && rank == 4 && array.shape[0] != 1)) {
    reject(saved.label, "its shape is {}, but must be {}", array.shape,
           packed ? "[T,H,D] or [T,E], with cu_seqlens" : "[B,H,L,D], [B,L,H,D], [B,L,E] or [L,E]");
  }
  if (rank == 4)
    return {tokens_first ? transposed(array, 1, 2) : array,
            tokens_first ? "[B,L,H,D]" : "[B,H,L,D]"};
  if (packed && rank == 3) return {transposed(unsqueezed(array, 0, 4), 1, 2), "[T,H,D]"};
  const int64_t width = array.shape.back();
  if (head_dim > 0 && width % head_dim != 0)
    reject(saved.label, "its {} columns are not whole heads of {}", width, head_dim);
  return {transposed(split(unsqueezed(array, 0, 3), 2, head_dim > 0 ? width / head_dim : 1), 1, 2),
          rank == 3 ? "[B,L,H x D]" : "[L,H x D]"};
}

void read_attention_tensors(const SavedArrays& arrays, const Import& import, SavedCall& call) {
  const bool packed = !arrays.cu_seqlens.empty() || !arrays.lengths.empty();
  std::optional<bool> tokens_first;
  int64_t head_dim = 0;
  for (const char* name : kTokenTensors) {
    if (!arrays.tensors.contains(name)) continue;
    const NamedArray& saved = arrays.tensors.at(name);
    const Shape& shape = saved.array.shape;
    if (!tokens_first && shape.size() == 4)
      tokens_first = has_tokens_first(arrays, import, shape, call);
    const bool joined = shape.size() == 2 || (shape.size() == 3 && !packed);
    if (joined && head_dim == 0 && import.heads > 0) {
      if (shape.back() % import.heads != 0)
        reject("--heads", "it does not divide the {} columns of {}", shape.back(), saved.label);
      head_dim = shape.back() / import.heads;
    } else if (joined && import.heads == 0 && call.tensors.empty()) {
      call.reading.push_back(
          {"ambiguous",
           saved.label + " was read as one head; --heads N splits its last dimension"});
    }
    const auto [view, dims] =
        as_heads_and_tokens(saved, packed, tokens_first.value_or(false), head_dim);
    call.tensors[name] = view;
    call.reading.push_back({name, fmt::format("{}, read as {}", array_text(saved), dims)});
    const bool of_keys = contains(std::array{"k", "v"}, std::string_view(name));
    for (const auto& [score_dim, dim] :
         {std::pair{0, 0}, {of_keys ? 3 : 2, 2}, {of_keys ? 0 : 1, of_keys ? 0 : 1}}) {
      int64_t& size = call.scores[score_dim];
      if (size != 0 && size != view.shape[dim])
        reject(saved.label, "as {}, its shape {} does not go with the tensors before it", dims,
               shape);
      size = view.shape[dim];
    }
  }
}

void report_bad_values(const NamedArray& saved, SavedCall& call) {
  int64_t count = 0;
  int64_t first = 0;
  const bool masks_itself = call.op == Op::softmax;
  for_each_block(saved.array, {0, element_count(saved.array.shape)},
                 [&](int64_t start, std::span<double> values) {
                   for (int64_t i = 0; i < std::ssize(values); ++i) {
                     const bool bad = !std::isfinite(values[i]) && !(masks_itself && values[i] < 0);
                     if (bad && count++ == 0) first = start + i;
                   }
                 });
  if (count == 0) return;
  call.reading.push_back(
      {"warning",
       fmt::format("{} already holds NaN or infinity in {}, first at {}. Unless that is masked, "
                   "the run went wrong before this kernel",
                   saved.label, counted(count, "element"), unravel(first, saved.array.shape))});
}

}  // namespace

void read_tensors(const SavedArrays& arrays, const Import& import, SavedCall& call) {
  for (const auto& [name, saved] : arrays.tensors) {
    if (saved.array.shape.empty() || element_count(saved.array.shape) == 0)
      reject(saved.label, "its shape is {}, which leaves nothing to run", saved.array.shape);
    if (element_count(saved.array.shape) > int64_t{1} << 32)
      reject(saved.label, "it has over 2^32 elements");
    if (saved.array.typed && !is_floating(saved.array.element))
      reject(saved.label, "it holds {}, and {} must be floating-point",
             name_of(saved.array.element), name);
  }
  if (call.op == Op::attention) read_attention_tensors(arrays, import, call);
  for (const auto& [name, saved] : arrays.tensors) {
    if (call.tensors.try_emplace(name, saved.array).second)
      call.reading.push_back({name, array_text(saved)});
    report_bad_values(saved, call);
    const Input* input = find_input(call.op, name);
    if (input != nullptr && input->role == Role::data && saved.array.typed && !call.dtype)
      call.dtype = dtype_of(saved.array.element);
  }
  if (call.op == Op::attention) return;
  if (!call.tensors.empty() && !call.tensors.contains("x"))
    reject("--tensors", "the activations are missing; name them, as in --tensors x=FILE");
  if (call.tensors.contains("grad_out") &&
      call.tensors["grad_out"].shape != call.tensors["x"].shape)
    reject(arrays.tensors.at("grad_out").label, "its shape must be that of x, {}",
           call.tensors["x"].shape);
  if (arrays.masks.empty()) return;
  for (auto& [name, array] : call.tensors) {
    if (array.shape.size() > 4)
      reject(arrays.tensors.at(name).label, "with a mask it may have at most 4 dimensions");
    array = unsqueezed(array, array.shape.size() == 3 ? 1 : 0, 4);
    std::ranges::copy(array.shape, call.scores.begin());
  }
}

}  // namespace kernfuzz
