// Makes a case of one part of a saved attention call.
#include "core/cases/input_views.hpp"
#include "core/cases/saved_layout.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/mask_forms.hpp"
#include "ops/attention/packed_scaling.hpp"
#include "ops/attention/rotation.hpp"
#include "ops/attention/saved.hpp"
#include "ops/attention/sparse.hpp"
#include "ops/shared/dropout.hpp"
#include "ops/shared/quantize.hpp"

namespace kernfuzz {
namespace {

/// Some tokens and heads of a [1,H,T,D] array, as [T,H,D].
Tensor load_tokens(const Array& array, DType dtype, Stretch heads, const PackedSide& side) {
  const Array whole = without_first_dim(transposed(array, 1, 2));
  const Array view = sliced(whole, 1, heads);
  Tensor tensor{dtype, {side.count, view.shape[1], view.shape[2]}};
  lay_out_like(whole, tensor);
  const int64_t width = view.shape[1] * view.shape[2];
  for (const Stretch tokens : side.tokens) {
    const Tensor piece = load_tensor(view, dtype, {tokens.count * width}, tokens.first * width);
    tensor.values.insert(tensor.values.end(), piece.values.begin(), piece.values.end());
  }
  return tensor;
}

int64_t saved_size(const SavedCall& call, std::initializer_list<const char*> names, size_t dim,
                   int64_t otherwise) {
  for (const char* name : names) {
    if (call.tensors.contains(name)) return call.tensors.at(name).shape[dim];
  }
  return otherwise;
}

/// A part of a call with a block mask starts at the first query.
Tensor load_blocks(Array array, const CallPart& part, const Params& p) {
  if (array.shape[0] > 1) array = sliced(array, 0, part.batch);
  if (array.shape[1] > 1) array = sliced(array, 1, part.heads);
  array = sliced(array, 2, {0, blocks_in(part.rows.count, p.block_rows)});
  return load_tensor(array, DType::boolean, array.shape);
}

Case saved_inputs(const Declaration& d, const SavedCall& call, const CallPart& part,
                  const Guess& guess, Recipe& recipe) {
  Case c{call.op, guess.dtype, call.params};
  const int64_t all_kv_heads = saved_size(call, {"k", "v"}, 1, call.scores[1]);
  const int64_t group = call.scores[1] / all_kv_heads;
  const Stretch kv_heads{part.heads.first / group, std::max<int64_t>(part.heads.count / group, 1)};
  PackedSide queries{.count = part.rows.count};
  PackedSide keys{.count = call.scores[3]};
  if (is_packed(c)) {
    const std::pair totals(call.scores[2], call.scores[3]);
    std::tie(queries, keys) = scaled_segments(call.params, part.batch, part.tile,
                                              part.spare ? std::optional(totals) : std::nullopt);
    c.params.cu_seqlens_q = queries.ends;
    c.params.cu_seqlens_k = keys.ends;
  }
  const int64_t head_dim = saved_size(call, {"q", "k", "v", "grad_out"}, 3,
                                      d.size_rule("head_dim").snap(guess.head_dim));
  draw_attention_values(recipe,
                        {is_packed(c), part.batch.count, part.heads.count, kv_heads.count,
                         queries.count + guess.spare_tokens, keys.count + guess.spare_tokens,
                         head_dim, saved_size(call, {"v", "grad_out"}, 3, head_dim)},
                        guess.hard, c);
  for (const auto& [name, array] : call.tensors) {
    if (name == "block_mask") {
      c.tensors[name] = load_blocks(array, part, c.params);
      continue;
    }
    const DType dtype = dtype_for(d, c, name, array);
    if (contains(Words{"cos", "sin", "given_scale"}, name)) {
      c.tensors[name] = load_tensor(array, dtype, array.shape.empty() ? Shape{1} : array.shape);
      continue;
    }
    if (array.shape.size() != 4) {
      c.tensors[name] = load_tensor(
          sliced(array, 0, name == "k_scale" || name == "v_scale" ? kv_heads : part.heads), dtype);
      continue;
    }
    const bool of_keys = name == "k" || name == "v";
    const Stretch heads = of_keys ? kv_heads : part.heads;
    if (is_packed(c)) {
      c.tensors[name] = load_tokens(array, dtype, heads, of_keys ? keys : queries);
      continue;
    }
    const Stretch rows = of_keys ? Stretch{0, keys.count} : part.rows;
    const Array view = sliced(sliced(sliced(array, 0, part.batch), 1, heads), 2, rows);
    lay_out_like(array, c.tensors[name] = load_tensor(view, dtype, view.shape));
  }
  return c;
}

Case attention_case(const Domain& domain, const SavedCall& call, const CallPart& part,
                    const Guess& guess, Recipe& recipe) {
  const Declaration& d = domain.declaration();
  Case c = call.params.page_table.empty() ? saved_inputs(d, call, part, guess, recipe)
                                          : paged_case(d, call, part, guess.dtype);
  if (c.has("cos")) check_attention_rotation(c);
  settle(c);
  drop_strides_unless_taken(d, c);
  if (has_packed_keys(c) && !d.can("packed") && part.batch.count == 1)
    domain.condition("packed")->remove(c);
  if (call.masks.empty()) return c;
  const MaskStack stack = split_masks(call, part, guess.as_boolean || !d.can("bias"), c);
  if (stack.layers.empty()) return c;
  const bool additive = std::ranges::any_of(
      call.masks, [](const SavedMask& mask) { return mask.values != MaskValues::boolean; });
  if (additive && contains(std::span(d.conventions.mask).subspan(1), MaskEncoding::additive))
    c.call.mask_encoding = MaskEncoding::additive;
  std::optional<Case> apart;
  if (!guess.restated) apart = with_masks_apart(d, c, stack);
  if (apart && domain.admits(*apart)) return std::move(*apart);
  if (std::optional<Case> restated = with_masks_restated(domain, c, stack))
    return std::move(*restated);
  return apart ? std::move(*apart) : with_masks_apart(d, c, stack);
}

void meet_requirements(const Declaration& declaration, Case& c) {
  if (contains(declaration.required, "scale")) c.params.scale = scale_of(c);
  const AttentionShape s = attention_shape(c);
  if (is_ragged(c)) return;
  if (contains(declaration.required, "key_mask"))
    c.tensors.try_emplace("key_mask", filled(DType::boolean, {s.sequences, s.keys}, 1));
  if (contains(declaration.required, "mask"))
    c.tensors.try_emplace("mask", filled(DType::boolean, {s.queries, s.keys}, 1));
}

Case as_the_target_takes_it(const Domain& domain, Case c) {
  meet_requirements(domain.declaration(), c);
  add_required_quantize(domain.declaration(), c);
  if (contains(domain.declaration().required, "dropout_p") && !has_dropout(c))
    c.params.dropout_p = kUsualDropout;
  return in_a_form_taken(domain, std::move(c));
}

/// Changes the case, unless that takes it out of the domain.
bool try_change(const Domain& domain, Case& c, const std::function<void(Case&)>& change) {
  Case changed = c;
  change(changed);
  changed = in_a_form_taken(domain, std::move(changed));
  if (!domain.admits(changed)) return false;
  c = std::move(changed);
  return true;
}

// Saved padding or boundaries often went with causal masking that was only a flag.
void vary_settings(const Domain& domain, const SavedCall& call, Recipe& recipe, Attempt& attempt) {
  const Declaration& d = domain.declaration();
  Case& c = attempt.c;
  const bool has_band =
      call.structure.ahead || call.structure.behind || call.params.causal != Causal::none;
  const bool has_padding = !call.masks.empty() || call.packed();
  if (has_padding && !has_band && call.stack.extent(2) == 1 && recipe.chance(0.5)) {
    const Causal causal = d.can("causal_bottom_right") && !d.can("causal_top_left")
                              ? Causal::bottom_right
                              : Causal::top_left;
    if (try_change(domain, c, [&](Case& e) { e.params.causal = causal; }))
      attempt.origin += ", with causal masking added";
  }
  if (attempt.must_need_masks && !call.has_own_data()) {
    if (c.params.softcap == 0 && recipe.use("softcap", 0.15)) c.params.softcap = 30;
    if (!c.params.scale && recipe.use("scale", 0.2))
      c.params.scale = static_cast<float>(recipe.magnitude(-6, 1));
  }
}

CallParts attention_parts(const SavedCall& call) {
  if (!call.params.page_table.empty()) return paged_parts(call);
  return call.packed() ? packed_parts(call) : dense_parts(call);
}

std::optional<MaskStack> dense_masks_of(const Case& c) {
  if (is_ragged(c) || !is_small_enough_to_stack(c)) return std::nullopt;
  return stack_of(c);
}

}  // namespace

const Importer* attention_importer() {
  static const Importer hooks{
      .shape_tensors = read_attention_tensors,
      .read_boundaries = read_boundaries,
      .settle = settle_attention,
      .parts = attention_parts,
      .case_of = attention_case,
      .in_a_form_taken = as_the_target_takes_it,
      .vary = vary_settings,
      .masks_of = dense_masks_of,
      .with_structure_recovered = with_structure_recovered,
      .saved_conditions = {"packed", "masked_key", "mask_like_bias", "mask"}};
  return &hooks;
}

}  // namespace kernfuzz
