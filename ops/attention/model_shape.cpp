// The shapes that attention has in real models, where kernels take their special paths.
#include <algorithm>
#include <cmath>

#include "ops/attention/hooks.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kMostKeys = 1 << 17;

/// A few queries against a long cache, for a batch. Its cost is that of reading the cache.
void draw_decoding(Recipe& recipe, AttentionShape& s) {
  s.queries = recipe.chance(0.85) ? 1 : recipe.between(2, 8);
  // If a token of the whole batch is wider than this, the cache is shorter.
  constexpr int64_t kUsualWidth = 256;
  const int64_t width = s.sequences * s.head_dim * std::max(s.kv_heads, s.heads / 16);
  s.keys = recipe.model_size(4096, kMostKeys) * kUsualWidth / std::max(kUsualWidth, width);
}

/// Training, or a prompt. Its cost is that of the scores.
void draw_prefill(Recipe& recipe, bool unequal, AttentionShape& s) {
  const Declaration& d = recipe.declaration();
  const int64_t scores =
      recipe.model_size(1 << 24, int64_t{1} << 30) / (s.sequences * s.heads * s.head_dim);
  const int64_t side = recipe.near_a_tile(std::llround(std::sqrt(scores)));
  // A chunk of a prompt sees all the tokens before it.
  const int64_t chunks = unequal ? int64_t{1} << recipe.between(0, 4) : 1;
  s.queries = std::max<int64_t>(side / chunks, 1);
  s.keys = unequal ? recipe.near_a_tile(side * chunks) : side;
  if (!unequal) return;
  // If the target wants more of one, there are fewer of the other.
  s.queries = std::min(s.queries, 2 * scores / d.size_rule("keys").snap(1));
  s.keys = std::min(s.keys, 2 * scores / d.size_rule("queries").snap(1));
}

}  // namespace

AttentionShape draw_model_shape(Recipe& recipe, bool packed, bool paged) {
  const Declaration& d = recipe.declaration();
  const bool unequal = paged || d.can("unequal_lengths");
  const bool decodes = unequal && recipe.allowed("queries", 1) < 16 &&
                       (recipe.allowed("queries", 256) < 16 || recipe.chance(0.7));
  AttentionShape s{packed};
  s.head_dim = recipe.allowed(
      "head_dim",
      recipe.one_of<int64_t>({64, 64, 64, 64, 128, 128, 128, 128, 128, 128, 80, 96, 192, 256}));
  s.value_dim = s.head_dim;
  s.kv_heads = recipe.allowed("kv_heads", recipe.chance(0.85) ? 1 : 2);
  const auto group = recipe.one_of<int64_t>({4, 4, 4, 5, 6, 7, 8, 8, 8, 8, 12, 16, 16});
  // Without a group, the same work buys a longer sequence.
  const bool grouped = d.can("gqa") && recipe.chance(decodes ? 0.95 : 0.4);
  s.heads = s.kv_heads * recipe.allowed("head_group", grouped ? group : 1);
  s.sequences = recipe.allowed(
      packed ? "segments" : "batch",
      decodes ? recipe.one_of<int64_t>({1, 2, 2, 2, 2, 3, 4}) : recipe.one_of<int64_t>({1, 1, 2}));
  if (decodes) {
    draw_decoding(recipe, s);
  } else {
    draw_prefill(recipe, unequal, s);
  }
  s.queries = recipe.allowed("queries", s.queries);
  s.keys = recipe.allowed("keys", s.keys);
  return s;
}

}  // namespace kernfuzz
