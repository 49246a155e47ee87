// Real q, k and v, brought into the shapes of a case.
#include <fmt/ranges.h>
#include "core/base/error.hpp"
#include "ops/attention/saved.hpp"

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

}  // namespace

void read_attention_tensors(const SavedArrays& arrays, const Import& import, SavedCall& call) {
  if (arrays.lists.contains("page_table")) return read_paged_tensors(arrays, import, call);
  for (const auto& [name, list] : arrays.lists)
    call.reading.push_back({"note", list.label + ": not used, since there is no page table"});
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
    } else if (joined && import.heads == 0 && call.scores[0] == 0) {
      call.reading.push_back(
          {"ambiguous",
           saved.label + " was read as one head; --heads N splits its last dimension"});
    }
    const auto [view, dims] =
        as_heads_and_tokens(saved, packed, tokens_first.value_or(false), head_dim);
    call.tensors[name] = view;
    call.reading.push_back({name, fmt::format("{}, read as {}", saved.text(), dims)});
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

}  // namespace kernfuzz
