// The last step of split-KV attention, as in flash decoding, cascades and ring attention: it merges
// the outputs that several splits of the keys gave, by their log-sum-exps.
#include "core/cases/dims.hpp"
#include "ops/merge_states/hooks.hpp"
#include "ops/shared/quantize.hpp"
#include "oracles/merge_states.hpp"

namespace kernfuzz {

std::vector<Op> merge_states_ops() {
  Op op{
      .name = "merge_states",
      .inputs = {{.name = "parts",
                  .dims = {"splits", "tokens", "heads", "head_dim"},
                  .aliases = {"out_partial", "o_partial", "out_accum"},
                  .gradient_first = true},
                 {.name = "part_lse",
                  .dtype = always(DType::fp32),
                  .dims = {"splits", "tokens", "heads"},
                  .aliases = {"lse_partial", "lse_accum"},
                  .content = Content::logits}},
      .outputs = {{.name = "out", .dims = {"tokens", "heads", "head_dim"}, .gradient = "grad_out"},
                  {.name = "lse",
                   .dtype = always(DType::fp32),
                   .dims = {"tokens", "heads"},
                   .gradient = "grad_lse",
                   .presence = Presence::by_default,
                   .is_lse = true}},
      .axes =
          {{.name = "splits", .noun = "split", .usual_most = 260, .typical = 8, .is_tiled = true},
           {.name = "tokens",
            .noun = "token",
            .typical = 64,
            .is_tiled = true,
            .is_independent = true},
           {.name = "heads",
            .noun = "head",
            .usual_most = 70,
            .typical = 8,
            .is_independent = true},
           {.name = "head_dim",
            .noun = "column",
            .usual_most = 520,
            .typical = 128,
            .is_tiled = true}},
      .choices = {"empty_row", "masked_nan", "products", "exp"},
      .check_shapes =
          [](const Case& c) {
            check_dims(c);
            check_given_scale(c);
          },
      .oracle = merge_states_oracle,
      .generator = merge_generator(),
      .relations = merge_relations(),
      .causes = merge_causes()};
  add_given_quantize(op, draw_quantized_merge);
  return {op};
}

}  // namespace kernfuzz
