#include "ops/attention/rotation.hpp"
#include "core/base/error.hpp"
#include "oracles/attention/scales.hpp"

namespace kernfuzz {
namespace {

constexpr float kUsualTheta = 1e4F;

int64_t head_dim_of(const Case& c) { return c.at("q").shape.back(); }

/// Queries that lie before the first key have negative positions, and use the same rows.
int64_t positions_of(const Case& c) {
  const Shape scores = score_shape(c);
  return std::max({scores[2], scores[3], int64_t{1}});
}

bool rotates_part_of_a_head(const Case& c) {
  return is_rotated(c) &&
         (c.has("cos") ? 2 * c.at("cos").shape[1] < head_dim_of(c) : head_dim_of(c) % 2 == 1);
}

void rotate_whole_heads(Case& c) {
  const int64_t pairs = head_dim_of(c) / 2;
  if (c.at("v").shape.back() == head_dim_of(c)) c = resized(c, "value_dim", 2 * pairs);
  c = resized(c, "head_dim", 2 * pairs);
  if (c.has("cos")) set_pairs(c, pairs);
}

void drop_rotation(Case& c) {
  for (const char* name : {"cos", "sin"}) drop_tensor(c, name);
  c.params.rope_theta = 0;
  c.params.rope_scale = 1;
  c.params.rotary_style = 0;
}

/// Draws no random number unless the head size is odd.
void make_room_for_pairs(Recipe& recipe, Case& c) {
  const int64_t width = head_dim_of(c);
  if (width % 2 == 0 || (width > 1 && recipe.use("partial_rotation", 0.2))) return;
  if (c.at("v").shape.back() == width) c = resized(c, "value_dim", width + 1);
  c = resized(c, "head_dim", width + 1);
}

/// The same keys are allowed by one mask, and so each query has its index for its position.
void count_queries_from_zero(Case& c) {
  constexpr int64_t kMostScores = 1 << 22;
  const Shape scores = score_shape(c);
  if (!is_rotated(c) || c.has("alibi_slopes") || element_count(scores) > kMostScores) return;
  Tensor allowed = filled(DType::boolean, scores, 0);
  const AttentionMask mask(c);
  mask.for_each_query([&](const Query& query) {
    const int64_t row = (query.sequence.index * scores[1] + query.head) * scores[2] + query.index;
    const KeyRange band = mask.band(query);
    for (int64_t key = band.first; key < band.last; ++key)
      allowed.values[row * scores[3] + key] = mask.unmasked(query, key) ? 1 : 0;
  });
  c.tensors["mask"] = std::move(allowed);
  c.params.causal = Causal::none;
  c.params.window = {};
  c.params.chunk = c.params.diagonal = 0;
}

}  // namespace

void add_attention_rotation(Op& op) {
  add_rotation(op, "keys");
  op.parameters.back().needs = {};  // `rope_theta` has a style too
  op.parameters.insert(
      op.parameters.end(),
      {{.name = "rope_theta",
        .field = &Params::rope_theta,
        .phrase = "a rotation by rope_theta",
        .aliases = {"rotary_base"}},
       {.name = "rope_scale", .field = &Params::rope_scale, .phrase = "scaled positions"}});
}

void check_attention_rotation(const Case& c) {
  const Params& p = c.params;
  check_rotation_tables(c, head_dim_of(c));
  if (p.rope_theta != 0 && c.has("cos"))
    reject("params.rope_theta", "the angles come from it or from cos and sin, not from both");
  if (p.rope_theta != 0 && (p.rope_theta < 1 || head_dim_of(c) < 2))
    reject("params.rope_theta", "must be at least 1, and needs a head size of 2 or more");
  if (p.rope_scale != 1 && !(p.rope_theta != 0 && p.rope_scale >= 1))
    reject("params.rope_scale", "must be at least 1, and needs rope_theta");
  if (!is_rotated(c)) {
    if (p.rotary_style != 0) reject("params.rotary_style", "needs cos and sin, or rope_theta");
    return;
  }
  if (c.has("cos") && c.at("cos").shape[0] < positions_of(c)) {
    reject("tensors.cos", "it has {} rows, and the longest sequence has {} positions",
           c.at("cos").shape[0], positions_of(c));
  }
  if (p.shared_kv || has_codes(c))
    reject("params",
           "a rotation does not go with shared_kv, or with a q, k or v in a dtype of its own");
  if (c.call.gradients && !c.call.gradients->empty())
    reject("call.gradients", "attention has no backward pass with a rotation");
}

void fit_rotation_tables(Case& c) {
  if (!c.has("cos") || !c.has("sin")) return;
  const int64_t positions = positions_of(c);
  for (const char* name : {"cos", "sin"}) {
    const int64_t rows = c.at(name).shape[0];
    if (rows == positions || rows == 0) continue;
    Indices kept = index_range(0, positions);
    for (int64_t& row : kept) row %= rows;
    c.at(name) = take(c.at(name), 0, kept);
  }
}

bool draw_attention_rotation(Recipe& recipe, Case& c, double chance) {
  if (c.params.shared_kv || has_codes(c)) return false;
  const bool from_tables = recipe.use("cos", chance);
  if (!from_tables && !recipe.use("rope_theta", chance)) return false;
  drop_rotation(c);
  make_room_for_pairs(recipe, c);
  // Kernels round the rotated Q and K, and in 16 bits that leaves no digit of a large score.
  if (score_limit(c) * unit_roundoff(c.dtype) > 0x1p-5 && recipe.chance(0.8)) shrink_scores(c);
  if (from_tables) {
    draw_rotation(recipe, positions_of(c), head_dim_of(c), 0.1, c);
    return true;
  }
  c.params.rope_theta = recipe.one_of({1e2F, kUsualTheta, kUsualTheta, 5e5F, 1e6F});
  if (recipe.use("rope_scale", 0.4)) c.params.rope_scale = recipe.one_of({2.0F, 2.5F, 8.0F});
  if (recipe.use("rotary_style", 0.45)) c.params.rotary_style = 1;
  return true;
}

Conditions attention_rotation_conditions() {
  Conditions conditions{{"rotary_style"},
                        {"partial_rotation", "a rotation of part of a head", Kind::feature,
                         rotates_part_of_a_head, rotate_whole_heads},
                        {"rope_scale"},
                        {"rope_theta", "a rotation by rope_theta", Kind::feature,
                         [](const Case& c) { return c.params.rope_theta != 0; }, drop_rotation}};
  std::ranges::move(rotation_table_conditions(), std::back_inserter(conditions));
  return conditions;
}

void add_attention_rotation_readings(const Case& c, Readings& readings) {
  if (!is_rotated(c)) return;
  add_rotation_readings(c, readings);
  readings.push_back(as_other_case(
      "rotation_origin", "it rotates a query by its index, not by the position of its own key",
      "Add the keys that come before the first query.", count_queries_from_zero));
}

void lay_out_rotation(const BothKernels& both, Case& c) {
  if (both.require("rope_theta")) c.params.rope_theta = kUsualTheta;
  for (const char* name : {"cos", "sin"}) {
    if (both.require(name)) c.tensors[name] = {c.dtype, {positions_of(c), head_dim_of(c) / 2}};
  }
  if (both.require("rotary_style") && is_rotated(c)) c.params.rotary_style = 1;
}

}  // namespace kernfuzz
