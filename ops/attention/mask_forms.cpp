#include "ops/attention/mask_forms.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/shared/saved_parts.hpp"

namespace kernfuzz {
namespace {

Tensor tensor_of(const MaskLayer& layer) {
  return {DType::boolean, layer.shape, {layer.allowed.begin(), layer.allowed.end()}};
}

void add_dense(const Declaration& declaration, Case& c, Tensor mask) {
  if (c.has("mask") || (!declaration.can("mask") && declaration.can("bias"))) {
    mask_in_bias(c, mask);
  } else {
    c.tensors["mask"] = std::move(mask);
  }
}

/// False, with no change, if the target cannot be told of the padding by itself.
bool state_padding(const Declaration& declaration, const MaskStructure& s, Case& c) {
  const int64_t batch = c.at("q").shape[0];
  Tensor mask{DType::boolean, {batch, s.keys}};
  Indices used;
  bool on_the_right = true;
  for (int64_t m = 0; m < batch * s.heads; ++m) {
    const Flags& keys = s.matrices[m % s.matrices.size()].real_keys;
    if (keys != s.matrices[(m - m % s.heads) % s.matrices.size()].real_keys) return false;
    if (m % s.heads != 0) continue;
    mask.values.insert(mask.values.end(), keys.begin(), keys.end());
    used.push_back(std::ranges::count(keys, 1));
    on_the_right = on_the_right && std::is_sorted(keys.rbegin(), keys.rend());
  }
  if (!contains(mask.values, 0.0F)) return true;
  if (declaration.can("key_mask")) {
    c.tensors["key_mask"] = std::move(mask);
    return true;
  }
  // It would move a bottom-right diagonal.
  if (!declaration.can("seqused_k") || !on_the_right || is_bottom_right(c.params)) return false;
  c.params.seqused_k = used;
  return true;
}

/// What is still to be masked once the band, the padding or both have been stated.
std::optional<Tensor> leftover(const MaskStack& stack, const MaskStructure& s, bool band,
                               bool padding) {
  const auto is_plain = [&](const MaskMatrix& matrix) {
    return matrix.documents.empty() && !contains(matrix.real_queries, 0) &&
           (padding || !contains(matrix.real_keys, 0));
  };
  if (s.holes == 0 && (band || !(s.ahead || s.behind)) && std::ranges::all_of(s.matrices, is_plain))
    return std::nullopt;
  Tensor mask = joined_mask(stack);
  if (!padding) return mask;
  const int64_t rows = mask.shape[2];
  for (int64_t row = 0; row < std::ssize(s.matrices) * rows; ++row) {
    const MaskMatrix& matrix = s.matrices[row / rows];
    const KeyRange reach = s.reach(matrix, row % rows);
    for (int64_t j = reach.first; j < reach.last && matrix.real_queries[row % rows] != 0; ++j) {
      if (matrix.real_keys[j] == 0) mask.values[row * s.keys + j] = 1;
    }
  }
  return mask;
}

/// With `causal` and `window`, and perhaps `key_mask`, as part of one dense mask.
Case with_rules_folded(const Declaration& declaration, Case c, bool with_padding) {
  MaskStack stack = stack_of(c);
  std::erase_if(stack.layers, [&](const MaskLayer& layer) {
    return layer.name == "bias" || (layer.name == "key_mask" && !with_padding);
  });
  if (stack.layers.empty()) return c;
  c.params.causal = Causal::none;
  c.params.window = {};
  c.params.chunk = 0;
  if (!c.has("alibi_slopes")) c.params.diagonal = 0;
  drop_tensor(c, "block_mask");
  c.tensors.erase("mask");
  if (with_padding) c.tensors.erase("key_mask");
  add_dense(declaration, c, joined_mask(stack));
  if (!c.has("mask") && !c.has("key_mask")) c.call.mask_encoding.reset();
  return c;
}

}  // namespace

Case in_a_form_taken(const Domain& domain, Case c) {
  if (domain.admits(c)) return c;
  const Declaration& d = domain.declaration();
  const AttentionShape s = attention_shape(c);
  Params& p = c.params;
  // Frameworks round 1/sqrt(D) in several ways.
  if (p.scale && !d.can("scale") &&
      std::abs(*p.scale * std::sqrt(static_cast<double>(s.head_dim)) - 1) < 0x1p-22)
    p.scale.reset();
  if (p.causal != Causal::none && s.queries == s.keys && p.cu_seqlens_q == p.cu_seqlens_k &&
      p.seqused_k.empty() && d.can("causal_top_left") != d.can("causal_bottom_right"))
    p.causal = d.can("causal_top_left") ? Causal::top_left : Causal::bottom_right;
  if (domain.admits(c) || is_packed(c) || !p.seqused_k.empty() || !is_small_enough_to_stack(c))
    return c;
  for (const bool with_padding : {false, true}) {
    if (Case folded = with_rules_folded(d, c, with_padding); domain.admits(folded)) return folded;
  }
  return c;
}

bool state_band(const Declaration& declaration, const MaskStructure& s, Params& params) {
  if (!s.ahead && !s.behind) return true;
  if (params.causal != Causal::none || params.window != Window{} || params.chunk > 0 ||
      is_bottom_right(params))
    return false;
  Causal causal = Causal::none;
  if (s.ahead == s.keys - s.queries && declaration.can("causal_bottom_right"))
    causal = Causal::bottom_right;
  if (s.ahead == 0 && declaration.can("causal_top_left")) causal = Causal::top_left;
  Window window;
  if (s.behind) window.left = *s.behind + (causal != Causal::none ? *s.ahead : 0);
  if (s.ahead && causal == Causal::none) window.right = *s.ahead;
  const bool fits =
      (!s.behind || window.left >= 0) && (!s.ahead || causal != Causal::none || window.right >= 0);
  if (!fits || (window != Window{} && !declaration.can("window"))) return false;
  params.causal = causal;
  params.window = window;
  return true;
}

Case with_masks_apart(const Declaration& declaration, Case c, const MaskStack& stack) {
  for (const MaskLayer& layer : stack.layers) {
    Tensor mask = tensor_of(layer);
    const bool of_keys =
        layer.shape[1] * layer.shape[2] == 1 && layer.shape[0] == c.at("q").shape[0];
    if (of_keys && !c.has("key_mask") && declaration.can("key_mask")) {
      mask.shape = {layer.shape[0], stack.keys};
      c.tensors["key_mask"] = std::move(mask);
    } else {
      add_dense(declaration, c, std::move(mask));
    }
  }
  return c;
}

std::optional<Case> with_masks_restated(const Domain& domain, const Case& c,
                                        const MaskStack& stack) {
  const Declaration& declaration = domain.declaration();
  const MaskStructure structure = find_structure(stack);
  for (const auto& [band, padding] :
       {std::pair{true, true}, {false, true}, {true, false}, {false, false}}) {
    Case result = c;
    if (band && !state_band(declaration, structure, result.params)) continue;
    if (padding && !state_padding(declaration, structure, result)) continue;
    if (std::optional<Tensor> rest = leftover(stack, structure, band, padding))
      add_dense(declaration, result, std::move(*rest));
    if (!result.has("mask") && !result.has("key_mask")) result.call.mask_encoding.reset();
    if (domain.admits(result)) return result;
  }
  return std::nullopt;
}

std::optional<Case> with_structure_recovered(const Domain& domain, Case c) {
  if (c.expect_error || !c.has("mask") || !c.params.seqused_k.empty() || c.at("q").values.empty() ||
      c.at("k").values.empty()) {
    return std::nullopt;
  }
  MaskStack stack = stack_of(c);
  std::erase_if(stack.layers,
                [&](const MaskLayer& layer) { return !c.has(layer.name) || layer.name == "bias"; });
  const bool had_key_mask = c.tensors.erase("key_mask") > 0;
  c.tensors.erase("mask");
  std::optional<Case> result = with_masks_restated(domain, c, stack);
  const bool gains = result && (!result->has("mask") || result->params != c.params ||
                                (result->has("key_mask") && !had_key_mask));
  return gains ? result : std::nullopt;
}

}  // namespace kernfuzz
