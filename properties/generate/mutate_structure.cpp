// Steps that change sizes, dtypes, parameters and the call.
#include <algorithm>
#include <bit>
#include <cmath>

#include "core/cases/attention_shape.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "properties/generate/draw_ops.hpp"
#include "properties/generate/mutate.hpp"
#include "properties/generate/mutate_steps.hpp"
#include "properties/shrink/edits.hpp"

namespace kernfuzz {
namespace {

int64_t small_move(Draw& draw) { return draw.one_of<int64_t>({-2, -1, -1, 1, 1, 2}); }

int64_t draw_new_size(Draw& draw, int64_t size, int64_t step, int64_t most) {
  switch (draw.weighted({3, 2, 3, 2, 2})) {
    case 0:
      return size + step * small_move(draw);
    case 1: {
      // At or beside the next multiple of a vector or tile width.
      const int64_t tile = int64_t{1} << draw.between(2, 8);
      return (size / tile + 1) * tile + draw.between(-1, 1);
    }
    case 2:
      return draw.length(std::min(most, 4 * size + 8));
    case 3:
      return size * draw.between(2, 8);
    default:
      return draw.length(most);
  }
}

// Stretching keeps each value's share of a row; the other ways keep one end as it is.
Indices draw_kept(Draw& draw, int64_t old_size, int64_t size) {
  Indices kept = index_range(0, size);
  const size_t way = draw.weighted({2, 1, 1});
  for (int64_t& i : kept) {
    i = way == 0 ? i * old_size / size
                 : std::clamp<int64_t>(way == 1 ? i : i + old_size - size, 0, old_size - 1);
  }
  return kept;
}

int64_t room_for(const Case& c, const Axis& axis, bool with_twin) {
  const double room = std::max(1 / std::max(bulk_of(c), 0x1p-18), 1.0);
  const bool squared = with_twin && (axis.name == "queries" || axis.name == "keys");
  return static_cast<int64_t>(static_cast<double>(axis.size) * (squared ? std::sqrt(room) : room));
}

/// The axis that has the same size as this one, and that kernels often tie to it; or empty.
std::string_view equal_twin(const Case& c, const Axis& axis) {
  for (const Axis& other : axes_of(c)) {
    const bool twins = twin_axis(axis.name) == other.name || twin_axis(other.name) == axis.name;
    if (twins && other.size == axis.size) return other.name;
  }
  return "";
}

// [B,H,L,D] becomes [B*L,H,D].
void pack_tokens(Tensor& tensor) {
  const Shape s = tensor.shape;
  const Shape strides = contiguous_strides(s);
  Tensor packed{tensor.dtype, {s[0] * s[2], s[1], s[3]}};
  for_each_position({s[0], s[2], s[1], s[3]}, {strides[0], strides[2], strides[1], strides[3]},
                    [&](int64_t, int64_t i) { packed.values.push_back(tensor.values[i]); });
  tensor = std::move(packed);
}

void rearrange_attention(Recipe& recipe, Case& c) {
  if (c.packed() || c.paged()) return;
  const AttentionShape s = attention_shape(c);
  for (const char* name : {"key_mask", "mask", "bias"}) drop_tensor(c, name);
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

int64_t keys_stored_for(const Case& c, size_t sequence) {
  const Params& p = c.params;
  const AttentionShape s = attention_shape(c);
  if (c.paged()) return s.page_size * std::ssize(p.page_table[sequence]);
  return c.packed() ? p.cu_seqlens_k[sequence + 1] - p.cu_seqlens_k[sequence] : s.keys;
}

void change_attention_param(Recipe& recipe, Case& c) {
  Params& p = c.params;
  const AttentionShape s = attention_shape(c);
  switch (recipe.weighted({3, 2, 2, 1, 1})) {
    case 0:
      p.causal = recipe.one_of({Causal::none, Causal::top_left, Causal::bottom_right});
      break;
    case 1: {
      const int64_t reach = recipe.length(std::max(s.queries, s.keys) + 1) - 1;
      (recipe.chance(0.6) ? p.window.left : p.window.right) = reach;
      break;
    }
    case 2: {
      const double magnitude = recipe.magnitude(-8, 2);
      p.scale = static_cast<float>(recipe.one_of({magnitude, magnitude, 1.0, -magnitude, 0.0}));
      break;
    }
    case 3:
      p.softcap = round_to(DType::bf16, recipe.magnitude(-1, 6));
      break;
    default:
      p.seqused_k.resize(s.sequences);
      for (size_t i = 0; i < p.seqused_k.size(); ++i)
        p.seqused_k[i] = recipe.cut(keys_stored_for(c, i));
  }
}

int64_t moved_within(Draw& draw, int64_t value, int64_t least, int64_t most) {
  return draw.chance(0.6) ? std::clamp(value + small_move(draw), least, most)
                          : least + draw.cut(most - least);
}

// Moving one onto its neighbour makes an empty segment, and moving the last makes spare tokens.
void move_segment_end(Draw& draw, Case& c) {
  Params& p = c.params;
  const bool tied = p.cu_seqlens_q == p.cu_seqlens_k && draw.chance(0.7);
  const bool of_keys = !tied && draw.chance(0.5);
  Indices& ends = of_keys ? p.cu_seqlens_k : p.cu_seqlens_q;
  const int64_t i = draw.between(1, std::ssize(ends) - 1);
  const int64_t tokens = c.at(of_keys ? "k" : "q").shape[0];
  ends[i] =
      moved_within(draw, ends[i], ends[i - 1], i + 1 < std::ssize(ends) ? ends[i + 1] : tokens);
  if (tied) p.cu_seqlens_k = p.cu_seqlens_q;
  for (size_t j = 0; j < p.seqused_k.size(); ++j)
    p.seqused_k[j] = std::min(p.seqused_k[j], keys_stored_for(c, j));
}

}  // namespace

void set_axis_size(Recipe& recipe, Case& c, const Axis& axis, int64_t size) {
  if (axis.size == 0) {
    fill_empty_axes(c);
    return;
  }
  const Declaration& d = recipe.declaration();
  const bool may_differ = d.can(axis.name.ends_with("_dim") ? "unequal_dims" : "unequal_lengths");
  const std::string_view twin = may_differ && recipe.chance(0.4) ? "" : equal_twin(c, axis);
  size = std::clamp<int64_t>(size, 1, room_for(c, axis, !twin.empty()));
  const Indices kept = draw_kept(recipe, axis.size, d.size_rule(axis.name).snap(size));
  c = keep(c, axis, kept);
  if (!twin.empty()) c = keep(c, twin, kept);
}

void resize_an_axis(Recipe& recipe, Case& c) {
  const Axis axis = recipe.one_of(axes_of(c));
  const SizeRule rule = recipe.declaration().size_rule(axis.name);
  // Head sizes and counts of heads, groups and sequences stay near those of real models.
  const bool is_length =
      contains(std::array{"queries", "keys", "rows", "width", "positions", "columns"}, axis.name);
  const int64_t usual = axis.name.ends_with("_dim") || axis.name == "group_channels" ? 520 : 70;
  const int64_t room = std::max<int64_t>(room_for(c, axis, false), 1);
  const int64_t most =
      is_length ? room : std::min(room, std::max({usual, axis.size, 4 * rule.min}));
  const int64_t size =
      rule.values.empty() ? std::min(draw_new_size(recipe, axis.size, rule.multiple_of, most), most)
                          : recipe.one_of(rule.values);
  set_axis_size(recipe, c, axis, size);
}

void change_arrangement(Recipe& recipe, Case& c) {
  if (c.op == Op::attention) rearrange_attention(recipe, c);
  if (c.op != Op::softmax || c.at("x").shape.size() > 2) return;
  c.params.axis = static_cast<int64_t>(softmax_dim(c));
  for (auto& [name, tensor] : c.tensors) {
    tensor.shape.push_back(1);
    tensor.strides.clear();
  }
}

void set_case_dtype(Case& c, DType dtype) {
  for (auto& [name, tensor] : c.tensors) {
    if (tensor.dtype == c.dtype && name != "alibi_slopes" && name != "sinks")
      convert(tensor, dtype);
  }
  c.dtype = dtype;
}

void change_a_dtype(Recipe& recipe, Case& c) {
  if (!recipe.use("mixed_dtypes", 0.2)) {
    set_case_dtype(c, recipe.dtype());
    return;
  }
  for (const char* name : {"weight", "bias"}) {
    if (c.has(name)) convert(c.at(name), DType::fp32);
  }
}

void change_a_param(Recipe& recipe, Case& c) {
  Params& p = c.params;
  if (c.op == Op::attention) {
    change_attention_param(recipe, c);
  } else if (c.op == Op::softmax) {
    p.log = !p.log;
  } else if (c.op != Op::group_norm && recipe.chance(0.2)) {
    p.weight_offset = p.weight_offset == 0 ? 1 : 0;
  } else {
    p.eps = static_cast<float>(std::pow(10.0, -static_cast<double>(recipe.between(1, 12))));
  }
}

void move_a_boundary(Recipe& recipe, Case& c) {
  if (c.op != Op::attention) return;
  Params& p = c.params;
  const auto weight = [](bool present) { return present ? 1.0 : 0.0; };
  const size_t kind = recipe.weighted({weight(p.window != Window{}), weight(!p.seqused_k.empty()),
                                       2 * weight(c.packed()), weight(c.paged()), 0});
  if (kind == 0) {
    const AttentionShape s = attention_shape(c);
    int64_t& side = recipe.chance(0.5) ? p.window.left : p.window.right;
    side = moved_within(recipe, side, -1, std::max(s.queries, s.keys));
  } else if (kind == 1) {
    const int64_t i = recipe.between(0, std::ssize(p.seqused_k) - 1);
    p.seqused_k[i] = moved_within(recipe, p.seqused_k[i], 0, keys_stored_for(c, i));
  } else if (kind == 2) {
    move_segment_end(recipe, c);
  } else if (kind == 3) {
    // Each sequence gains a page.
    for (Indices& row : p.page_table) row.push_back(recipe.between(0, c.at("k").shape[0] - 1));
  }
}

void change_the_call(Recipe& recipe, Case& c) {
  Case fresh = c;
  fresh.call = {};
  if (!c.has("grad_out"))
    fresh.tensors["grad_out"] = draw_normal(recipe, c.dtype, schema_of(c.op).out_shape(c));
  for (auto& [name, tensor] : fresh.tensors) {
    tensor.strides.clear();
    tensor.offset = 0;
  }
  draw_call(recipe, fresh);
  c = std::move(fresh);
}

}  // namespace kernfuzz
