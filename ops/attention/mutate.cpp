// How an attention case is mutated and shrunk, beyond what its schema tells.
#include <algorithm>
#include <bit>
#include "ops/attention/cache.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/ragged_masks.hpp"
#include "ops/attention/rotation.hpp"
#include "ops/attention/sparse.hpp"
#include "ops/shared/quantize.hpp"
#include "properties/generate/mutate_steps.hpp"

namespace kernfuzz {
namespace {

Exponents range_of_numbers(const Case& c, std::string_view name) {
  const int room = c.dtype == DType::fp16 ? 5 : 16;
  if (name == "v") return {-2 * room, room};
  if (name == "grad_out") return {-2 * room, room / 2};
  return {-8, name == "alibi_slopes" ? 0 : 6};
}

// Codes and their scales share the range of the numbers that they stand for.
Exponents attention_range(const Case& c, std::string_view name) {
  if (name == "cos" || name == "sin") return {-4, 0};
  if (name == "given_scale") return {-12, 2};
  const bool is_scale = name.ends_with("_scale");
  const std::string_view operand = is_scale ? name.substr(0, 1) : name;
  const Exponents range = range_of_numbers(c, operand);
  const Tensor* codes = c.find(operand);
  if (codes == nullptr || codes->dtype == c.dtype || codes->dtype == DType::boolean ||
      !contains(Words{"q", "k", "v"}, operand))
    return range;
  const int top = std::ilogb(largest(codes->dtype));
  const int most = is_scale ? range.most - std::ilogb(std::max(peak(*codes), 1.0))
                            : std::clamp(range.most - std::ilogb(peak_scale(c, operand)), 1, top);
  return {is_scale ? most - 12 : std::min(range.least, most - 1), most};
}

Tensor draw_attention_input(Recipe& recipe, const Case& c, const Input& input) {
  const AttentionShape s = attention_shape(c);
  if (input.name == "block_mask" && c.has("block_mask"))
    return draw_input(recipe, c, input, c.at("block_mask").shape, true);
  if (input.name == "key_mask") return draw_input(recipe, c, input, {s.sequences, s.keys});
  if (input.name == "cos" || input.name == "sin")
    return draw_input(recipe, c, input, c.has("cos") ? c.at("cos").shape : Shape{1, 1});
  if (input.name.ends_with("_scale")) {
    const int64_t heads = input.name == "q_scale" ? s.heads : s.kv_heads;
    return draw_input(recipe, c, input, {recipe.use("head_scales", 0.5) ? heads : 1});
  }
  if (input.name != "mask" && input.name != "bias") return draw_input(recipe, c, input, {s.heads});
  const Shape scores = score_shape(c);
  Shape shape{recipe.chance(0.8) ? scores[2] : 1, scores[3]};
  if (recipe.use("batched_mask", 0.5))
    shape.insert(shape.begin(), {s.sequences, recipe.chance(0.4) ? s.heads : 1});
  return draw_input(recipe, c, input, shape, true);
}

/// To packed or paged attention.
void rearrange(Recipe& recipe, Case& c) {
  if (change_cache(recipe, c) || is_ragged(c)) return;
  const AttentionShape s = attention_shape(c);
  drop_dense_masks(recipe.declaration(), c);
  Params& p = c.params;
  if (recipe.chance(0.4)) {
    for (int64_t i = 0; i < s.sequences; ++i) p.page_table.push_back({i});
    p.seqused_k.resize(s.sequences, s.keys);
    return;
  }
  for (const char* name : {"q", "k", "v", "grad_out"}) {
    if (c.has(name)) pack_tokens(c.at(name));
  }
  for (int64_t i = 0; i <= s.sequences; ++i) {
    p.cu_seqlens_q.push_back(i * s.queries);
    p.cu_seqlens_k.push_back(i * s.keys);
  }
}

// Moving one onto its neighbour makes an empty segment, and moving the last makes spare tokens.
void move_segment_end(Draw& draw, Case& c) {
  Params& p = c.params;
  const bool tied = p.cu_seqlens_q == p.cu_seqlens_k && draw.chance(0.7);
  const bool of_keys = !tied && has_packed_keys(c) && draw.chance(0.5);
  Indices& ends = of_keys ? p.cu_seqlens_k : p.cu_seqlens_q;
  const int64_t i = draw.between(1, std::ssize(ends) - 1);
  const int64_t tokens = c.at(of_keys ? "k" : "q").shape[0];
  ends[i] =
      moved_within(draw, ends[i], ends[i - 1], i + 1 < std::ssize(ends) ? ends[i + 1] : tokens);
  if (tied) p.cu_seqlens_k = p.cu_seqlens_q;
  for (size_t j = 0; j < p.seqused_k.size(); ++j)
    p.seqused_k[j] =
        std::min(p.seqused_k[j], stored_keys(c, attention_shape(c), static_cast<int64_t>(j)));
}

/// A window's side, a count of keys in use, or the end of a segment.
void move_boundary(Recipe& recipe, Case& c) {
  if (mutate_sparse_masks(recipe, c)) return;
  const Declaration& d = recipe.declaration();
  if ((d.can("cos") || d.can("rope_theta")) && recipe.chance(0.5) &&
      draw_attention_rotation(recipe, c, 0.7))
    return;
  Params& p = c.params;
  const auto weight = [](bool present) { return present ? 1.0 : 0.0; };
  const size_t kind = recipe.weighted({weight(p.window != Window{}), weight(!p.seqused_k.empty()),
                                       2 * weight(is_packed(c)), weight(is_paged(c)), 0});
  if (kind == 0) {
    const AttentionShape s = attention_shape(c);
    int64_t& side = recipe.chance(0.5) ? p.window.left : p.window.right;
    side = moved_within(recipe, side, -1, std::max(s.queries, s.keys));
  } else if (kind == 1) {
    const int64_t i = recipe.between(0, std::ssize(p.seqused_k) - 1);
    p.seqused_k[i] = moved_within(recipe, p.seqused_k[i], 0, stored_keys(c, attention_shape(c), i));
  } else if (kind == 2) {
    move_segment_end(recipe, c);
  } else if (kind == 3) {
    // Each sequence gains a page.
    for (Indices& row : p.page_table) row.push_back(recipe.between(0, c.at("k").shape[0] - 1));
  }
}

// Online softmax goes wrong where a tile, a row or a sequence has nothing in it.
void add_empty_row_traits(const Case& c, const AddTrait& add) {
  const AttentionMask mask(c);
  for (const Sequence& s : mask.sequences()) {
    int64_t empty = 0;
    int64_t latest_first_key = 0;
    for (int64_t i = 0; i < s.queries && mask.shape().heads > 0; ++i) {
      const int64_t key = mask.first_key({s, 0, i});
      latest_first_key = std::max(latest_first_key, key);
      // A bit each for the first row, the last one, and those between.
      if (key < 0) empty |= i == 0 ? 1 : (i == s.queries - 1 ? 2 : 4);
    }
    const int64_t place = s.index == 0 ? 0 : (s.index + 1 == mask.shape().sequences ? 1 : 2);
    add("empty rows", {empty, place, s.queries == 0, s.keys == 0, c.forward_only()});
    add("first key", {std::bit_width(static_cast<uint64_t>(latest_first_key)), c.forward_only()});
  }
}

std::vector<Change> simpler_masks_and_padding(const Case& c) {
  std::vector<Change> changes;
  for (size_t i = 0; i < c.params.leftpad_k.size(); ++i) {
    const int64_t padding = c.params.leftpad_k[i];
    for (const int64_t less : {int64_t{0}, padding / 2, padding - 1}) {
      if (less >= 0 && less < padding)
        changes.emplace_back([i, less](Case& e) { e.params.leftpad_k[i] = less; });
    }
  }
  for (const char* name : {"mask", "bias"}) {
    const Tensor* tensor = c.find(name);
    if (tensor != nullptr && tensor->shape.size() > 2 && tensor->shape[0] == 1)
      changes.emplace_back([name](Case& e) { drop_dim(e.at(name), 0); });
  }
  add_sparse_simplifications(c, changes);
  add_cuts_past_equal_inputs(c, changes);
  return changes;
}

int64_t size_of_boundaries_and_pages(const Case& c) {
  const Params& p = c.params;
  int64_t size = std::ssize(p.cu_seqlens_q) + p.chunk + p.block_rows + p.block_columns;
  for (size_t i = 0; i < p.page_table.size(); ++i)
    size += p.seqused_k[i] + left_padding(c, static_cast<int64_t>(i)) + std::ssize(p.page_table[i]);
  return size;
}

Conditions all_attention_conditions(const Op* /*op*/) {
  Conditions all = attention_mask_conditions();
  std::ranges::move(attention_limits(), std::back_inserter(all));
  std::ranges::move(attention_conditions(), std::back_inserter(all));
  return all;
}

}  // namespace

void draw_scale(Recipe& recipe, Case& c) {
  const double magnitude = recipe.magnitude(-8, 2);
  c.params.scale = static_cast<float>(recipe.one_of({magnitude, magnitude, 1.0, -magnitude, 0.0}));
}

void draw_window_side(Recipe& recipe, Case& c) {
  const AttentionShape s = attention_shape(c);
  const int64_t reach = recipe.length(std::max(s.queries, s.keys) + 1) - 1;
  (recipe.chance(0.6) ? c.params.window.left : c.params.window.right) = reach;
}

void draw_softcap(Recipe& recipe, Case& c) {
  c.params.softcap = round_to(DType::bf16, recipe.magnitude(-1, 6));
}

void draw_seqused_k(Recipe& recipe, Case& c) {
  const AttentionShape s = attention_shape(c);
  c.params.seqused_k.resize(s.sequences);
  for (int64_t i = 0; i < s.sequences; ++i)
    c.params.seqused_k[i] = recipe.cut(stored_keys(c, s, i));
}

void draw_quantized_attention(Recipe& recipe, Case& c) {
  draw_given_quantize(recipe, peak(c.at("v")) * peak_scale(c, "v"), c);
}

const Generator* attention_generator() {
  static const Generator hooks{.draw = draw_attention,
                               .conditions = all_attention_conditions,
                               .ordinary_range = attention_range,
                               .draw_optional = draw_attention_input,
                               .rearrange = rearrange,
                               .move_boundary = move_boundary,
                               .traits = add_empty_row_traits,
                               .simplifications = simpler_masks_and_padding,
                               .size_beside_tensors = size_of_boundaries_and_pages};
  return &hooks;
}

}  // namespace kernfuzz
