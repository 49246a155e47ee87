// Draws the batches and caches of a serving engine.
#include "ops/attention/cache.hpp"
#include "ops/attention/ragged_masks.hpp"

namespace kernfuzz {
namespace {

int64_t queries_of(const Case& c, int64_t sequence) {
  const Indices& ends = c.params.cu_seqlens_q;
  return is_packed(c) ? ends[sequence + 1] - ends[sequence] : c.at("q").shape[2];
}

// An engine has put a step's new tokens in the cache already. A fresh prompt has no others.
void draw_context_lengths(Recipe& recipe, Case& c) {
  Indices& used = c.params.seqused_k;
  const auto longest = std::ranges::max_element(used);
  if (recipe.chance(0.1)) return;
  for (auto length = used.begin(); length != used.end(); ++length) {
    const int64_t fresh = std::min(queries_of(c, length - used.begin()), *longest);
    if (length != longest && (*length < fresh || recipe.chance(0.2))) *length = fresh;
  }
}

// A sequence that forks from its neighbour shares some or all of its pages.
void draw_forks(Recipe& recipe, Case& c) {
  Params& p = c.params;
  for (size_t i = 1; i < p.page_table.size(); ++i) {
    const int64_t shared = recipe.cut(std::ssize(p.page_table[i]));
    std::copy_n(p.page_table[i - 1].begin(), shared, p.page_table[i].begin());
    if (recipe.chance(0.5)) p.seqused_k[i] = std::max(p.seqused_k[i], p.seqused_k[i - 1]);
  }
}

void draw_left_padding(Recipe& recipe, Case& c) {
  Params& p = c.params;
  const bool spares_new_tokens = recipe.chance(0.8);
  p.leftpad_k.clear();
  for (int64_t i = 0; i < std::ssize(p.seqused_k); ++i) {
    const int64_t room = p.seqused_k[i] - (spares_new_tokens ? queries_of(c, i) : 0);
    p.leftpad_k.push_back(recipe.cut(std::max<int64_t>(room, 0)));
  }
}

/// Returns whether it drew either.
bool draw_padding_and_pool(Recipe& recipe, Case& c, double huge_chance) {
  constexpr int64_t kMostPages = 4096;
  if (!is_paged(c)) return false;
  const bool padded = recipe.use("leftpad_k", 0.3);
  if (padded) draw_left_padding(recipe, c);
  const int64_t pages = c.at("k").shape[0];
  const bool huge = pages > 1 && pages <= kMostPages && recipe.use("huge_pool", huge_chance);
  if (huge) c.params.huge_pool = true;
  return padded || huge;
}

/// Turns the values of an operand into codes, and multiplies what they stand for by about 2^gain.
/// Calibration leaves some headroom above the greatest value, and each head has its own.
void quantise(Recipe& recipe, Case& c, const std::string& operand, DType dtype, int gain) {
  // Below the greatest, any code of E4M3 or INT8 fits FP16 once scaled.
  constexpr double kLeastScale = 0x1p-26;
  constexpr double kMostScale = 0x1p7;
  Tensor& codes = c.at(operand);
  codes.strides.clear();
  const int64_t heads = codes.shape[1] > 1 && recipe.use("head_scales", 0.5) ? codes.shape[1] : 1;
  const double tightest = std::max(peak(codes), 0x1p-16) / largest(dtype);
  const int headroom = dtype == DType::int8 ? 3 : (dtype == DType::fp8_e4m3 ? 6 : 16);
  const bool uncalibrated = recipe.chance(0.05);
  Tensor scales = filled(DType::fp32, {heads}, 1);
  for (float& scale : scales.values) {
    if (!uncalibrated) scale = static_cast<float>(tightest * recipe.magnitude(0, headroom));
  }
  const size_t run = element_count(std::span(codes.shape).subspan(2));
  for (size_t i = 0; i < codes.values.size(); ++i)
    codes.values[i] /= scales.values[i / run % heads];
  convert(codes, dtype);
  for (float& scale : scales.values)
    scale =
        static_cast<float>(std::clamp(std::ldexp(double{scale}, gain), kLeastScale, kMostScale));
  c.tensors[operand + "_scale"] = scales;
}

/// One of the dtypes that the target lists under `key`, or the case's own.
DType draw_listed_dtype(Recipe& recipe, const Case& c, const char* key, const Words& scales) {
  const Declaration& d = recipe.declaration();
  const auto listed = d.input_dtypes.find(key);
  const bool needs_codes = std::ranges::any_of(
      scales, [&](std::string_view name) { return contains(d.required, name); });
  if (listed == d.input_dtypes.end() ||
      !(needs_codes || recipe.use(key, d.gradients.empty() ? 0.6 : 0.1)))
    return c.dtype;
  std::vector<DType> dtypes = listed->second;
  std::erase_if(dtypes,
                [&](DType own) { return own == c.dtype || (needs_codes && !is_eight_bit(own)); });
  return dtypes.empty() ? c.dtype : recipe.one_of(dtypes);
}

/// Returns whether any operand has left the case's dtype.
bool draw_codes(Recipe& recipe, Case& c) {
  const DType cache = draw_listed_dtype(recipe, c, "kv_dtypes", {"k_scale", "v_scale"});
  const DType query = draw_listed_dtype(recipe, c, "q_dtypes", {"q_scale"});
  if (cache == c.dtype && query == c.dtype) return false;
  dequantise_queries(c);
  dequantise_cache(c);
  const auto has_scale = [&](DType dtype, const char* name) {
    return is_eight_bit(dtype) && recipe.use(name, 2);
  };
  const auto draw_gain = [&] { return static_cast<int>(recipe.between(-6, 6)); };
  if (has_scale(cache, "k_scale")) {
    // Q loses what K gains, so the scores stay as they were drawn.
    const int gain = draw_gain();
    quantise(recipe, c, "k", cache, gain);
    scale_by_power_of_two(c.at("q"), -gain);
  }
  if (!c.params.shared_kv && has_scale(cache, "v_scale"))
    quantise(recipe, c, "v", cache, draw_gain());
  if (has_scale(query, "q_scale")) quantise(recipe, c, "q", query, 0);
  convert(c.at("q"), query);
  for (const char* name : {"k", "v"}) convert(c.at(name), cache);
  return true;
}

/// Each batch entry of K and V becomes one page.
void to_paged_prefill(const Declaration& declaration, Case& c) {
  const AttentionShape s = attention_shape(c);
  drop_dense_masks(declaration, c);
  for (const char* name : {"q", "grad_out"}) {
    if (c.has(name)) pack_tokens(c.at(name));
  }
  Params& p = c.params;
  const bool has_pages = is_paged(c);
  for (int64_t i = 0; i <= s.sequences; ++i) p.cu_seqlens_q.push_back(i * s.queries);
  for (int64_t i = 0; i < s.sequences && !has_pages; ++i) p.page_table.push_back({i});
  p.seqused_k.resize(s.sequences, s.keys);
}

}  // namespace

void pack_tokens(Tensor& tensor) {
  const Shape s = tensor.shape;
  const Shape strides = contiguous_strides(s);
  Tensor packed{tensor.dtype, {s[0] * s[2], s[1], s[3]}};
  for_each_position({s[0], s[2], s[1], s[3]}, {strides[0], strides[2], strides[1], strides[3]},
                    [&](int64_t, int64_t i) { packed.values.push_back(tensor.values[i]); });
  tensor = std::move(packed);
}

bool draws_paged_prefill(Recipe& recipe) {
  const Names& required = recipe.declaration().required;
  const bool has_one_other_form = contains(required, "paged") || contains(required, "packed");
  return recipe.use("paged_prefill", has_one_other_form ? 0.5 : 0.1);
}

bool draw_latent_shape(Recipe& recipe, AttentionShape& s) {
  const Declaration& d = recipe.declaration();
  if (!recipe.use("shared_kv", d.gradients.empty() ? 0.6 : 0.06)) return false;
  // The larger cases get DeepSeek's sizes, and are cut down in their lengths to make up for that.
  const int64_t work = s.sequences * s.heads * s.queries * s.keys * s.head_dim;
  if (work >= 1 << 13 && recipe.chance(0.4)) {
    const int64_t group = recipe.one_of<int64_t>({16, 32, 64, 128, recipe.between(16, 128)});
    s.kv_heads = recipe.allowed("kv_heads", 1);
    s.heads = s.kv_heads * (d.can("gqa") ? recipe.allowed("head_group", group) : 1);
    s.head_dim = recipe.allowed("head_dim", 576);
    s.value_dim = recipe.allowed("value_dim", d.can("unequal_dims") ? 512 : s.head_dim);
    s.sequences =
        recipe.allowed(s.packed ? "segments" : "batch", std::min<int64_t>(s.sequences, 3));
    s.queries = recipe.allowed("queries", std::min<int64_t>(s.queries, 2));
    constexpr int64_t kMostCacheElements = 1 << 25;
    const int64_t room = std::min(std::max<int64_t>(work, 1 << 22) / (s.heads * s.head_dim),
                                  kMostCacheElements / (s.sequences * s.head_dim));
    const bool unequal = s.page_size > 0 || d.can("unequal_lengths");
    s.keys =
        unequal ? recipe.allowed("keys", recipe.length(std::max<int64_t>(room, 1))) : s.queries;
  }
  if (s.value_dim > s.head_dim)
    s.value_dim = recipe.allowed("value_dim", recipe.length(s.head_dim));
  return true;
}

void draw_prefill_queries(Recipe& recipe, AttentionShape& s, Params& p) {
  const Declaration& d = recipe.declaration();
  const auto allows = [&](int64_t queries, int64_t keys) {
    return d.size_rule("queries").allows(queries) && d.size_rule("keys").allows(keys);
  };
  if (s.queries > s.keys && allows(s.keys, s.queries) && recipe.chance(0.9))
    std::swap(s.queries, s.keys);
  if (s.queries < s.keys && allows(s.queries, s.queries) && recipe.chance(0.15)) s.keys = s.queries;
  const double idle = recipe.sometimes(0.35) ? recipe.one_of({3.0, 30.0}) : 0;
  if (s.queries > 3 && recipe.chance(0.3)) {
    // Kernels tile the query heads of a group together, so its last token starts a new tile.
    const int64_t group = s.heads / s.kv_heads;
    const int64_t tile = int64_t{1} << recipe.between(4, 7);
    const int64_t queries = (s.queries * group + tile - 1) / tile * tile / group + 1;
    const int64_t keys = std::max(s.keys, queries);
    if (allows(queries, keys)) std::tie(s.queries, s.keys) = std::pair(queries, keys);
  }
  const int64_t longest = recipe.between(0, s.sequences - 1);
  p.cu_seqlens_q = {0};
  for (int64_t i = 0; i < s.sequences; ++i) {
    const size_t kind = recipe.weighted({idle, 3, 3});  // no new token, a decode step, or a prefill
    const int64_t queries = kind == 2 ? recipe.length(s.queries) : static_cast<int64_t>(kind);
    p.cu_seqlens_q.push_back(p.cu_seqlens_q.back() + (i == longest ? s.queries : queries));
  }
  // An engine pads its batch to the size of a captured graph.
  s.queries = p.cu_seqlens_q.back() + (recipe.sometimes(0.15) ? recipe.length(16) : 0);
}

void draw_cache(Recipe& recipe, Case& c) {
  if (is_paged_prefill(c)) {
    draw_context_lengths(recipe, c);
    if (recipe.sometimes(0.25)) draw_forks(recipe, c);
  }
  draw_padding_and_pool(recipe, c, 0.12);
  draw_codes(recipe, c);
}

void draw_huge_pool(Recipe& recipe, Case& c) {
  if (!is_paged(c)) return;
  if (c.at("k").shape[0] == 1) c = keep(c, "pages", {0, 0});
  c.params.page_table.back().back() = recipe.between(0, c.at("k").shape[0] - 1);
  c.params.huge_pool = true;
}

bool change_cache(Recipe& recipe, Case& c) {
  const bool repacked = !is_packed(c) && recipe.use("paged_prefill", 0.3);
  if (repacked) to_paged_prefill(recipe.declaration(), c);
  const bool shared = !c.params.shared_kv && recipe.use("shared_kv", 0.15);
  if (shared) {
    c.params.shared_kv = true;
    drop_tensor(c, "v_scale");
  }
  const bool moved = draw_padding_and_pool(recipe, c, 0.5);
  return draw_codes(recipe, c) || repacked || shared || moved;
}

}  // namespace kernfuzz
