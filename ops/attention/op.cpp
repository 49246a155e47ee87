// out = softmax(softcap(scale q.k) + bias + alibi, over the keys that the masks leave) v
#include "core/cases/binding.hpp"
#include "ops/attention/cache.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/rotation.hpp"
#include "ops/shared/dropout.hpp"
#include "ops/shared/quantize.hpp"
#include "oracles/attention/dropout.hpp"
#include "oracles/attention/oracle.hpp"
#include "oracles/attention/scales.hpp"

namespace kernfuzz {
namespace {

std::vector<Input> attention_inputs() {
  const auto scale = [](std::string_view name, std::string_view phrase, std::string_view alias) {
    return Input{.name = name,
                 .role = Role::constant,
                 .dtype = always(DType::fp32),
                 .phrase = phrase,
                 .aliases = {alias},
                 .content = Content::slopes};
  };
  return {{.name = "q",
           .dtype = declared_under("q_dtypes"),
           .dims = {"batch", "kv_heads", "head_group", "queries", "head_dim"},
           .aliases = {"query", "queries", "query_states", "xq"}},
          {.name = "k",
           .dtype = declared_under("kv_dtypes"),
           .dims = {"batch", "kv_heads", "keys", "head_dim"},
           .aliases = {"key", "keys", "key_states", "xk", "k_cache", "key_cache"}},
          {.name = "v",
           .dtype = declared_under("kv_dtypes"),
           .dims = {"batch", "kv_heads", "keys", "value_dim"},
           .aliases = {"value", "values", "value_states", "xv", "v_cache", "value_cache"},
           .gradient_first = true},
          {.name = "key_mask",
           .role = Role::mask,
           .dtype = always(DType::boolean),
           .phrase = "a key mask"},
          {.name = "mask", .role = Role::mask, .dtype = always(DType::boolean), .phrase = "a mask"},
          {.name = "block_mask",
           .role = Role::mask,
           .dtype = always(DType::boolean),
           .phrase = "a block mask"},
          {.name = "bias",
           .role = Role::modifier,
           .dtype = kCaseOrFp32,
           .phrase = "a bias",
           .content = Content::additive_mask},
          // These two are FP32 in every library.
          {.name = "alibi_slopes",
           .role = Role::constant,
           .dtype = usually(DType::fp32),
           .phrase = "ALiBi",
           .content = Content::slopes},
          {.name = "sinks",
           .role = Role::modifier,
           .dtype = usually(DType::fp32),
           .phrase = "sinks",
           .content = Content::extra_logits},
          scale("q_scale", "a scale of Q", "q_descale"),
          scale("k_scale", "a scale of K", "k_descale"),
          scale("v_scale", "a scale of V", "v_descale")};
}

std::vector<Output> attention_outputs() {
  return {{.name = "out",
           .dims = {"batch", "kv_heads", "head_group", "queries", "value_dim"},
           .gradient = "grad_out",
           .shape = attention_out_shape},
          {.name = "lse",
           .dtype = always(DType::fp32),
           .presence = Presence::if_declared,
           .is_lse = true,
           .shape = lse_shape}};
}

std::vector<Parameter> attention_parameters() {
  return {{.name = "scale",
           .field = &Params::scale,
           .phrase = "a scale other than 1/sqrt(D)",
           .aliases = {"softmax_scale", "sm_scale", "scaling", "attn_scale"},
           .draw = draw_scale,
           .weight = 2,
           .resolve = [](const Case& c) -> double { return scale_of(c); }},
          {.name = "causal", .field = &Params::causal, .aliases = {"is_causal"}, .weight = 3},
          {.name = "window",
           .field = &Params::window,
           .phrase = "a window",
           .aliases = {"window_size"},
           .draw = draw_window_side,
           .weight = 2},
          {.name = "softcap",
           .field = &Params::softcap,
           .phrase = "a softcap",
           .aliases = {"logit_cap", "logits_soft_cap", "attn_logit_softcapping"},
           .draw = draw_softcap},
          // `mutate_sparse_masks` changes these four.
          {.name = "diagonal",
           .field = &Params::diagonal,
           .phrase = "a bottom-right diagonal",
           .choices = {"top_left", "bottom_right"},
           .weight = 0},
          {.name = "chunk",
           .field = &Params::chunk,
           .phrase = "chunks",
           .aliases = {"attention_chunk", "attention_chunk_size"}},
          {.name = "block_rows",
           .field = &Params::block_rows,
           .needs = "block_mask",
           .shapes_the_case = true},
          {.name = "block_columns",
           .field = &Params::block_columns,
           .needs = "block_mask",
           .shapes_the_case = true},
          {.name = "cu_seqlens_q", .field = &Params::cu_seqlens_q},
          {.name = "cu_seqlens_k", .field = &Params::cu_seqlens_k},
          {.name = "seqused_k",
           .field = &Params::seqused_k,
           .aliases = {"cache_seqlens", "seq_lens", "context_lens"},
           .draw = draw_seqused_k},
          {.name = "page_table",
           .field = &Params::page_table,
           .aliases = {"block_table", "block_tables"}},
          {.name = "leftpad_k",
           .field = &Params::leftpad_k,
           .phrase = "left padding of the cache",
           .aliases = {"cache_leftpad"}},
          {.name = "huge_pool",
           .field = &Params::huge_pool,
           .phrase = "a pool of pages past 4 GiB",
           .shapes_the_case = true,
           .draw = draw_huge_pool},
          // `change_cache` mutates this one.
          {.name = "shared_kv",
           .field = &Params::shared_kv,
           .phrase = "a V that is part of K",
           .shapes_the_case = true,
           .weight = 0}};
}

std::vector<AxisInfo> attention_axis_list() {
  return {{.name = "batch", .usual_most = 70, .is_independent = true},
          {.name = "segments",
           .usual_most = 70,
           .is_independent = true,
           .is_ragged = true,
           .needs = {"packed", "paged_prefill"}},
          {.name = "kv_heads", .usual_most = 70, .is_independent = true, .factor_of = "heads"},
          {.name = "head_group",
           .usual_most = 70,
           .is_independent = true,
           .factor_of = "heads",
           .more_needs = "gqa"},
          {.name = "queries", .is_tiled = true, .twin = "keys", .unequal = "unequal_lengths"},
          {.name = "keys", .is_tiled = true, .twin = "queries", .unequal = "unequal_lengths"},
          {.name = "head_dim",
           .usual_most = 520,
           .is_tiled = true,
           .twin = "value_dim",
           .unequal = "unequal_dims"},
          {.name = "value_dim",
           .usual_most = 520,
           .is_tiled = true,
           .twin = "head_dim",
           .unequal = "unequal_dims",
           .follows_twin = true},
          {.name = "block_rows", .usual_most = 256, .is_ragged = true, .needs = {"block_mask"}},
          {.name = "block_columns", .usual_most = 256, .is_ragged = true, .needs = {"block_mask"}},
          {.name = "page_size",
           .usual_most = 70,
           .is_ragged = true,
           .needs = {"paged", "paged_prefill"}}};
}

void settle_attention_case(Case& c) {
  if ((c.params.shared_kv || has_codes(c) || is_rotated(c)) && !c.forward_only()) drop_backward(c);
  settle_cache(c);
  fit_to_lengths(c);
}

const Binding* attention_binding() {
  static const Binding binding{.layouts = {{"BHLD", {0, 1, 2, 3}},
                                           {"BLHD", {0, 2, 1, 3}},
                                           {"LBHD", {2, 0, 1, 3}},
                                           {"LHBD", {2, 1, 0, 3}},
                                           {"HBLD", {1, 0, 2, 3}},
                                           {"HLBD", {1, 2, 0, 3}}},
                               .laid_out = {"q", "k", "v", "out"},
                               .broadcast = {"mask", "bias"},
                               .arguments = {{"cu_seqlens_q", "packed"},
                                             {"cu_seqlens_k", "packed", "cu_seqlens_q"},
                                             {"page_table", "paged", "seqused_k"}},
                               .aten_operators = {"attention", "softmax"},
                               .settle = settle_attention_case,
                               .make_room = spread_pages,
                               .views = cache_views,
                               .list_step = page_number_step};
  return &binding;
}

}  // namespace

std::vector<Op> attention_ops() {
  Op op{.name = "attention",
        .inputs = attention_inputs(),
        .outputs = attention_outputs(),
        .parameters = attention_parameters(),
        .axes = attention_axis_list(),
        .choices = {"scaled_q", "scaled_k", "scores", "products", "row_sum", "dequantized",
                    "matmul", "accumulator", "exp", "empty_row", "masked_nan", "mask"},
        .check_shapes = check_attention_shapes,
        .axes_of = attention_axes,
        .oracle = attention_oracle,
        .generator = attention_generator(),
        .relations = attention_relations(),
        .causes = attention_causes(),
        .importer = attention_importer(),
        .workloads = attention_workloads(),
        .presenter = attention_presenter(),
        .binding = attention_binding()};
  add_dropout(op, dropout_mask_shape);
  add_attention_rotation(op);
  add_given_quantize(op, draw_quantized_attention);
  return {op};
}

}  // namespace kernfuzz
