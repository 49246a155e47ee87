// The targets of cpu.so.
#include "kernels/cpu/cached_attention.hpp"
#include "kernels/cpu/dropout_attention.hpp"
#include "kernels/cpu/quantize.hpp"
#include "kernels/cpu/scaled_softmax.hpp"
#include "kernels/cpu/sparse_attention.hpp"
#include "kernels/cpu/stages.hpp"
#include "kernels/cpu/targets.hpp"

namespace kernfuzz::cpu {
namespace {

constexpr bool kWithStatistics = true;

[[maybe_unused]] const bool added =
    add_attention("cpu.attention", attention_forward, attention_backward) &&
    add_paged_prefill("cpu.paged_prefill", cached_attention_forward) &&
    add_quantized_cache("cpu.quantized_cache", cached_attention_forward) &&
    add_masked_cache("cpu.masked_cache", cached_attention_forward) &&
    add_rope_attention("cpu.rope_attention", cached_attention_forward) &&
    add_quantized_attention("cpu.quantized_attention", quantize_forward) &&
    add_quantized_merge("cpu.quantized_merge", quantize_forward) &&
    add_scaled_softmax("cpu.scaled_softmax", scaled_softmax_forward, scaled_softmax_backward) &&
    add_mla("cpu.mla", cached_attention_forward) &&
    add_softmax("cpu.softmax", softmax_forward, softmax_backward) &&
    add_sparse_attention("cpu.sparse_attention", sparse_attention_forward,
                         sparse_attention_backward) &&
    add_merge_states("cpu.merge_states", merge_states_forward, merge_states_backward) &&
    add_layer_norm("cpu.layer_norm", row_norm_forward, row_norm_backward, kWithStatistics) &&
    add_rms_norm("cpu.rms_norm", row_norm_forward, row_norm_backward, kWithStatistics) &&
    add_fused_add_layer_norm("cpu.fused_add_layer_norm", row_norm_forward, row_norm_backward) &&
    add_fused_add_rms_norm("cpu.fused_add_rms_norm", row_norm_forward, row_norm_backward) &&
    add_quantize("cpu.quantized_rms_norm", quantize_forward) &&
    add_quantize("cpu.quantized_layer_norm", quantize_forward, true) &&
    add_group_norm("cpu.group_norm", group_norm_forward, group_norm_backward, kWithStatistics);

[[maybe_unused]] const bool added_with_stages =
    add_dropout_attention("cpu.dropout_attention", dropout_attention_forward,
                          dropout_attention_backward) &&
    add_staged_norm("cpu.staged_layer_norm", staged_norm_forward, staged_norm_backward, true) &&
    add_staged_norm("cpu.staged_rms_norm", staged_norm_forward, staged_norm_backward) &&
    add_group_norm_silu("cpu.group_norm_silu", group_norm_silu_forward, group_norm_silu_backward);

}  // namespace
}  // namespace kernfuzz::cpu
