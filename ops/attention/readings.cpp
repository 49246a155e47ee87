#include <fmt/format.h>

#include <numeric>

#include "core/cases/schema.hpp"
#include "ops/attention/cache.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/ragged_masks.hpp"
#include "ops/attention/rotation.hpp"
#include "ops/attention/sparse.hpp"
#include "ops/shared/causal.hpp"
#include "ops/shared/dropout.hpp"
#include "ops/shared/quantize.hpp"
#include "oracles/attention/scales.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kMostRescored = 1 << 22;

/// All that goes into one score. A reading changes some of it, or how it is put together.
struct Score {
  const Params* params;
  int64_t query;
  int64_t key;
  int64_t diagonal;
  int64_t stored_diagonal;  ///< As it would be with no `seqused_k`.
  bool unmasked;
  double product;  ///< Scaled.
  double bias;
  double slope;

  double capped(double x) const {
    return params->softcap > 0 ? params->softcap * std::tanh(x / params->softcap) : x;
  }
  double alibi(int64_t from) const { return -slope * static_cast<double>(std::abs(from - key)); }
  bool allowed(int64_t from) const {
    const Window& w = params->window;
    const KeyRange chunk = chunk_around(from, params->chunk);
    return unmasked && key >= chunk.first && key < chunk.last &&
           (params->causal == Causal::none || key <= from) &&
           (w.left < 0 || key >= from - w.left) && (w.right < 0 || key <= from + w.right);
  }
  double unless_masked() const {
    return capped(product) + (std::isinf(bias) ? 0 : bias) + alibi(diagonal);
  }
  double aligned_at(int64_t from) const {
    return allowed(from) ? capped(product) + bias + alibi(from) : -INFINITY;
  }
  double usual() const { return aligned_at(diagonal); }
};

using ScoreRule = std::function<double(const Score&)>;

Score score_of(const Case& c, const AttentionMask& mask, const Query& query, int64_t key) {
  const AttentionShape& s = mask.shape();
  const float* q = c.at("q").values.data() + mask.query_row(query) * s.head_dim;
  const float* k =
      c.at("k").values.data() + mask.key_row(query.sequence, mask.kv_head(query), key) * s.head_dim;
  const double product =
      std::inner_product(q, q + s.head_dim, k, 0.0, std::plus(), std::multiplies<double>());
  return {&c.params,
          query.index,
          key,
          mask.diagonal(query),
          query.index + (is_bottom_right(c.params)
                             ? stored_keys(c, s, query.sequence.index) - query.sequence.queries
                             : 0),
          key < query.sequence.keys && mask.unmasked(query, key),
          scale_of(c) * head_scale(c, "q", query.head) * head_scale(c, "k", mask.kv_head(query)) *
              product,
          mask.bias(query, key),
          c.has("alibi_slopes") ? c.at("alibi_slopes").values[query.head] : 0};
}

// Any rule is a case with no mask, and a bias that makes up the difference.
std::optional<Expected> rescored(const Case& c, const Precision& precision, const ScoreRule& rule) {
  const AttentionMask mask(c);
  const Shape shape = score_shape(c);
  if (is_rotated(c) || element_count(shape) > kMostRescored) return std::nullopt;
  Tensor bias = filled(DType::fp32, shape, 0);
  mask.for_each_query([&](const Query& query) {
    std::vector<double> row(is_ragged(c) ? query.sequence.keys : shape[3]);
    for (int64_t key = 0; key < std::ssize(row); ++key) {
      const Score score = score_of(c, mask, query, key);
      row[key] = rule(score) - score.capped(score.product);
    }
    // A row that is biased throughout would have no bound to speak of.
    const double top = row.empty() ? 0 : std::ranges::max(row);
    const double shift = std::isfinite(top) && top <= -kMaskLike && !c.has("sinks") ? top : 0;
    const int64_t line = (query.sequence.index * shape[1] + query.head) * shape[2] + query.index;
    for (int64_t key = 0; key < std::ssize(row); ++key)
      bias.values[line * shape[3] + key] = static_cast<float>(row[key] - shift);
  });
  Case other = c;
  Params& params = other.params;
  params.causal = Causal::none;
  params.window = {};
  params.diagonal = params.chunk = params.block_rows = params.block_columns = 0;
  if (!is_ragged(c)) params.seqused_k.clear();
  for (const char* name : {"mask", "key_mask", "block_mask", "alibi_slopes"})
    other.tensors.erase(name);
  other.tensors["bias"] = std::move(bias);
  Expected expected = run_oracle(other, precision);
  expected.outputs.erase("grad_bias");
  return expected;
}

Reading as_score_rule(std::string id, std::string text, std::string advice, const ScoreRule& rule) {
  return {
      std::move(id), std::move(text), std::move(advice),
      [rule](const Case& c, const Precision& precision) { return rescored(c, precision, rule); }};
}

void add_mask_readings(Readings& readings) {
  const std::string use_infinity = "Use -inf, and give an empty row zeros.";
  constexpr double kFinite = -1e4;  // on plain scores, any such number gives the same weights
  readings.push_back(
      as_score_rule("finite_mask", "it sets masked scores to a large finite number", use_infinity,
                    [](const Score& s) { return s.allowed(s.diagonal) ? s.usual() : kFinite; }));
  readings.push_back(as_score_rule(
      "finite_mask", "it adds a large finite number to masked scores", use_infinity,
      [](const Score& s) { return s.unless_masked() + (s.allowed(s.diagonal) ? 0 : kFinite); }));
  readings.push_back(as_score_rule(
      "diagonal_unmasked", "it lets every query see its own key, masked or not",
      "That leaks a forbidden key; give an empty row zeros instead.",
      [](const Score& s) { return s.key == s.diagonal ? s.unless_masked() : s.usual(); }));
  readings.push_back(as_score_rule(
      "softcap_order", "it applies the softcap after the bias and the mask", "Cap first.",
      [](const Score& s) {
        return s.capped(s.allowed(s.diagonal) ? s.product + s.bias + s.alibi(s.diagonal)
                                              : -INFINITY);
      }));
}

void add_alignment_readings(const Case& c, Readings& readings) {
  if (c.params.causal != Causal::none) {
    readings.push_back(as_other_alignment(c));
    for (const int64_t shift : {-1, 1}) {
      readings.push_back(as_score_rule(
          "causal_off_by_one",
          shift < 0 ? "its causal mask hides a query's own key"
                    : "its causal mask lets a query see the next key",
          "", [shift](const Score& s) {
            return s.params->causal == Causal::none
                       ? s.usual()
                       : (s.allowed(s.diagonal + shift) ? s.unless_masked() : -INFINITY);
          }));
    }
  } else {
    for (const Causal causal : {Causal::top_left, Causal::bottom_right}) {
      readings.push_back(as_other_case(
          "always_causal", fmt::format("it applies causal masking ({}) unasked", name_of(causal)),
          fmt::format(R"(If so, list "causal_{0}" under "requires" )"
                      "(--declare requires+=causal_{0}).",
                      name_of(causal)),
          [causal](Case& e) { e.params.causal = causal; }));
    }
  }
  readings.push_back(
      as_score_rule("alignment_to_stored_keys",
                    "it aligns the diagonal to the last stored key, not the last one in use", "",
                    [](const Score& s) { return s.aligned_at(s.stored_diagonal); }));
  readings.push_back(as_score_rule(
      "alibi_origin", "ALiBi measures from the query's index, not from its diagonal", "",
      [](const Score& s) { return s.usual() - s.alibi(s.diagonal) + s.alibi(s.query); }));
  readings.push_back(as_score_rule("alibi_sign", "it adds the ALiBi distance, not its negative",
                                   "Negate the slopes in the adapter.", [](const Score& s) {
                                     return s.usual() - 2 * s.alibi(s.diagonal);
                                   }));
}

void add_window_readings(Readings& readings) {
  for (const Window step : {Window{-1, 0}, {0, -1}, {-1, -1}, {1, 0}, {0, 1}, {1, 1}}) {
    const char* sides =
        step.right == 0 ? "the left side" : (step.left == 0 ? "the right side" : "each side");
    const bool shorter = step.left + step.right < 0;
    readings.push_back(as_score_rule(
        "window_off_by_one",
        fmt::format("{} of its window is one key too {}", sides, shorter ? "short" : "long"),
        fmt::format("A case's window includes both ends, so {} 1 in the adapter.",
                    shorter ? "add" : "subtract"),
        [step](Score s) {
          const Window own = s.params->window;
          Params unbounded{
              .causal = s.params->causal, .softcap = s.params->softcap, .chunk = s.params->chunk};
          s.params = &unbounded;
          const bool inside = (own.left < 0 || s.key >= s.diagonal - own.left - step.left) &&
                              (own.right < 0 || s.key <= s.diagonal + own.right + step.right);
          return inside ? s.usual() : -INFINITY;
        }));
  }
  readings.push_back(as_other_case(
      "window_sides", "it takes the window as [right, left]", "Swap them in the adapter.",
      [](Case& e) { std::swap(e.params.window.left, e.params.window.right); }));
}

void add_chunk_readings(Readings& readings) {
  const auto add = [&](std::string id, std::string text, bool (*sees)(const Score&, int64_t)) {
    readings.push_back(as_score_rule(std::move(id), std::move(text), "", [sees](Score s) {
      const int64_t chunk = s.params->chunk;
      const Params unchunked{
          .causal = s.params->causal, .window = s.params->window, .softcap = s.params->softcap};
      s.params = &unchunked;
      return chunk == 0 || sees(s, chunk) ? s.usual() : -INFINITY;
    }));
  };
  add("chunk_as_window", "it takes the chunk for a window that slides with the query",
      [](const Score& s, int64_t chunk) { return std::abs(s.key - s.diagonal) < chunk; });
  add("chunk_origin", "it finds a query's chunk from its index, not from its diagonal",
      [](const Score& s, int64_t chunk) { return s.key / chunk == s.query / chunk; });
  add("chunk_origin", "it puts queries that lie just before the first key in the first chunk",
      [](const Score& s, int64_t chunk) { return s.key / chunk == s.diagonal / chunk; });
}

void interleave_kv_heads(Case& c) {
  const AttentionShape s = attention_shape(c);
  Indices heads;
  for (int64_t head = 0; head < s.heads; ++head) heads.push_back(head % s.kv_heads);
  take_kv_heads(c, heads);
}

}  // namespace

Readings attention_readings(const Declaration& /*declaration*/, const Case& c) {
  Readings readings;
  add_alignment_readings(c, readings);
  if (c.params.window != Window{}) add_window_readings(readings);
  if (c.params.chunk > 0) add_chunk_readings(readings);
  add_block_readings(c, readings);
  add_mask_readings(readings);
  add_dropout_readings(c, readings);
  add_cache_readings(c, readings);
  add_ragged_mask_readings(c, readings);
  add_attention_rotation_readings(c, readings);
  add_quantize_readings(c, readings);
  readings.push_back(as_other_case(
      "gqa_head", "query head h reads KV head h % Hk, not h / (H / Hk)",
      "Repeat each KV head in place (repeat_interleave, not repeat).", interleave_kv_heads));
  readings.push_back(as_other_case("unscaled", "it does not scale the scores",
                                   "Pass the scale on in the adapter.",
                                   [](Case& e) { e.params.scale = 1; }));
  readings.push_back(as_other_case("scaled_twice", "it scales the scores twice", "",
                                   [](Case& e) { e.params.scale = scale_of(e) * scale_of(e); }));
  return readings;
}

}  // namespace kernfuzz
