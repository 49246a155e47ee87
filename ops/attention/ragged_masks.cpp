#include "ops/attention/ragged_masks.hpp"
#include <algorithm>

namespace kernfuzz {
namespace {

constexpr std::array kScoreMasks{"mask", "bias"};

/// The tensor's own number for a dimension of the scores; empty if it is broadcast along that.
std::optional<size_t> own_dim(const Tensor& tensor, size_t dim) {
  if (dim + tensor.shape.size() < 4) return std::nullopt;
  const size_t own = dim + tensor.shape.size() - 4;
  return tensor.shape[own] != 1 ? std::optional(own) : std::nullopt;
}

void set_size(Tensor& tensor, size_t dim, int64_t size) {
  const int64_t old = tensor.shape[dim];
  if (old == size) return;
  if (old == 0) {
    Shape shape = tensor.shape;
    shape[dim] = size;
    tensor = filled(tensor.dtype, shape, tensor.dtype == DType::boolean ? 1 : 0);
    return;
  }
  Indices kept = index_range(0, std::min(old, size));
  kept.resize(size, old - 1);
  tensor = take(tensor, dim, kept);
}

/// For each segment, the places within it that a cut keeps, padded to one length.
std::vector<Indices> kept_in_segments(const Indices& boundaries, const Indices& kept) {
  std::vector<Indices> places(boundaries.size() - 1);
  size_t longest = 1;
  for (size_t s = 0; s < places.size(); ++s) {
    const auto last = std::ranges::lower_bound(kept, boundaries[s + 1]);
    for (auto token = std::ranges::lower_bound(kept, boundaries[s]); token != last; ++token)
      places[s].push_back(*token - boundaries[s]);
    longest = std::max(longest, places[s].size());
  }
  for (Indices& own : places) own.resize(longest, 0);
  return places;
}

/// As it is for a kernel that finds a query's row, or a key's column, by another rule.
template <typename Move>
Reading as_moved_entries(std::string id, std::string text, Move move) {
  return as_other_case(std::move(id), std::move(text), "", [move](Case& c) {
    if (!has_ragged_mask(c)) return;
    store_broadcast_tensors(c);
    const Case before = c;
    const AttentionMask mask(before);
    const Shape whole = score_shape(c);
    for (const char* name : kScoreMasks) {
      if (!c.has(name)) continue;
      Tensor& moved = c.at(name) = filled(before.at(name).dtype, whole, 0);
      mask.for_each_query([&](const Query& query) {
        const int64_t row = (query.sequence.index * whole[1] + query.head) * whole[2] + query.index;
        for (int64_t key = 0; key < query.sequence.keys; ++key) {
          const auto [other, column] = move(c, query, key);
          const int64_t entry = mask.entry(name, other, std::min(column, whole[3] - 1));
          moved.values[row * whole[3] + key] = before.at(name).values[entry];
        }
      });
    }
    drop_backward(c);
  });
}

}  // namespace

void fit_score_masks(Case& c) {
  if (!c.has("mask") && !c.has("bias")) return;
  const Shape whole = score_shape(c);
  for (const char* name : kScoreMasks) {
    for (size_t dim = 2; dim < 4 && c.has(name); ++dim) {
      if (const auto own = own_dim(c.at(name), dim))
        set_size(c.at(name), *own, is_ragged(c) ? std::max<int64_t>(whole[dim], 1) : whole[dim]);
    }
  }
}

void follow_packed_cut(Case& c, size_t dim, const Indices& boundaries, const Indices& kept) {
  if (boundaries.empty() || !has_ragged_mask(c)) return;
  const std::vector<Indices> places = kept_in_segments(boundaries, kept);
  for (const char* name : kScoreMasks) {
    const std::optional<size_t> own = c.has(name) ? own_dim(c.at(name), dim) : std::nullopt;
    if (!own || c.at(name).values.empty()) continue;
    Tensor& tensor = c.at(name);
    // One matrix for all segments cannot follow each, so it follows the first.
    Tensor cut = take(tensor, *own, places.front());
    const size_t size = cut.values.size() / places.size();
    for (int64_t s = 1; own_dim(tensor, 0) && s < std::ssize(places); ++s) {
      const Tensor matrices = take(take(tensor, 0, Indices{s}), *own, places[s]);
      std::ranges::copy(matrices.values, cut.values.data() + s * size);
    }
    tensor = std::move(cut);
  }
}

void drop_dense_masks(const Declaration& declaration, Case& c) {
  for (const char* name : {"key_mask", "block_mask"}) drop_tensor(c, name);
  if (!declaration.can("ragged_mask")) ragged_mask_condition().remove(c);
}

void draw_draft_tree(Recipe& recipe, Case& c) {
  const Shape whole = score_shape(c);
  Tensor* allowed = c.has("mask") ? &c.at("mask") : nullptr;
  if (allowed == nullptr || allowed->shape != Shape{whole[0], 1, whole[2], whole[3]} ||
      !recipe.chance(0.5))
    return;
  const AttentionMask mask(c);
  for (const Sequence& s : mask.sequences()) {
    const int64_t cached = s.keys - s.queries;
    float* matrix = allowed->values.data() + s.index * whole[2] * whole[3];
    for (int64_t i = 0; cached >= 0 && i < s.queries; ++i) {
      float* row = matrix + i * whole[3];
      const int64_t parent = recipe.between(-1, i - 1);
      for (int64_t key = 0; key < s.keys; ++key)
        row[key] = parent >= 0 ? matrix[parent * whole[3] + key] : (key < cached ? 1.0F : 0.0F);
      row[cached + i] = 1;
    }
  }
}

Condition ragged_mask_condition() {
  return {"ragged_mask", "a mask or bias over packed or paged sequences", Kind::feature,
          has_ragged_mask, [](Case& c) {
            for (const char* name : kScoreMasks) drop_tensor(c, name);
          }};
}

void add_ragged_mask_readings(const Case& c, Readings& readings) {
  if (!has_ragged_mask(c)) return;
  readings.push_back(as_moved_entries("mask_shared", "every sequence gets the first one's mask",
                                      [](const Case&, Query query, int64_t key) {
                                        query.sequence.index = 0;
                                        return std::pair(query, key);
                                      }));
  if (c.params.leftpad_k.empty()) return;
  readings.push_back(as_moved_entries(
      "left_padding", "it counts the columns of the mask from the start of the left padding",
      [](const Case& e, const Query& query, int64_t key) {
        return std::pair(query, key + (is_paged(e) ? query.sequence.first_key : 0));
      }));
}

}  // namespace kernfuzz
