// Fused attention, softmax and norms for one CPU thread. See docs/kernels.md.
//
// Tensors may have any strides and any float dtype; sums are FP32. Optional inputs and unwanted
// gradients are left absent. A backward pass takes the arguments and the result of its forward
// pass. A malformed call throws `BadArgument`.
#pragma once

#include "kernels/cpu/tensor.hpp"

namespace kernfuzz::cpu {

enum class Causal : uint8_t { none, top_left, bottom_right };

/// out = softmax(softcap(scale q.k) + bias - slope |diagonal - key|, sink) v
struct Attention {
  Tensor q;                     ///< [B,H,Lq,D]; packed: [T,H,D].
  Tensor k;                     ///< [B,Hk,Lk,D]; packed: [T,Hk,D]; paged: [pages,Hk,page_size,D].
  Tensor v;                     ///< As k, with Dv for D.
  Tensor out;                   ///< As q, with Dv for D.
  Tensor lse;                   ///< [B,H,Lq]; packed: [H,T].
  Tensor key_mask, mask, bias;  ///< Dense only. True means allowed.
  Tensor alibi_slopes, sinks;
  Tensor cu_seqlens_q, cu_seqlens_k, seqused_k;
  Tensor page_table;  ///< [B, pages per sequence]. Forward only, and needs `seqused_k`.
  float scale = 1;
  float softcap = 0;
  Causal causal = Causal::none;
  int64_t window_left = -1;
  int64_t window_right = -1;
};

struct AttentionGradients {
  Tensor out, q, k, v, bias, sinks;
};

/// Of each query. They stay apart because in one FP32 LSE a huge maximum would swallow the sum.
struct SoftmaxStats {
  float* max;
  float* sum;  ///< 0 for a query with no key.
};

SoftmaxStats attention_forward(const Attention& a, Scratch scratch);
void attention_backward(const Attention& a, SoftmaxStats stats, const AttentionGradients& grad,
                        Scratch scratch);

/// A masked entry is 0, or -inf as a logarithm, and so is all of a row with no other kind.
struct Softmax {
  Tensor x, out;
  Tensor mask;  ///< Broadcast to x. True means allowed.
  int64_t axis = 0;
  bool log = false;
};

struct SoftmaxGradients {
  Tensor out, x;
};

void softmax_forward(const Softmax& s, Scratch scratch);
void softmax_backward(const Softmax& s, const SoftmaxGradients& grad, Scratch scratch);

/// out = sum(softmax(part_lse) parts) over the splits. A part whose LSE is -inf is not read.
struct MergeStates {
  Tensor parts;     ///< [splits,T,H,D]
  Tensor part_lse;  ///< [splits,T,H]
  Tensor out;       ///< [T,H,D]
  Tensor lse;       ///< [T,H]
};

struct MergeStatesGradients {
  Tensor out, lse, parts, part_lse;
};

void merge_states_forward(const MergeStates& m, Scratch scratch);
void merge_states_backward(const MergeStates& m, const MergeStatesGradients& grad, Scratch scratch);

/// Of each row or group.
struct NormStats {
  float* mean;
  float* rstd;
};

/// out = (norm(x + residual) (weight + weight_offset) + bias) (1 + mod_scale) + mod_shift
/// With a `residual_out`, that may be `residual` itself and `out` may be `x`.
struct RowNorm {
  Tensor x, out, residual;      ///< [rows, width]
  Tensor weight, bias;          ///< [width]
  Tensor mod_scale, mod_shift;  ///< [batch, width]; each row serves an equal run of x's.
  Tensor residual_out;  ///< x + residual. The backward pass then reads it in place of those two.
  Tensor mean, rstd;    ///< [rows]
  bool centred = true;  ///< LayerNorm, or else RMSNorm.
  float eps = 1e-5F;
  float weight_offset = 0;
};

struct RowNormGradients {
  Tensor out, x, residual, weight, bias, mod_scale, mod_shift;
  Tensor residual_out;  ///< Given, as `out` is.
};

NormStats row_norm_forward(const RowNorm& p, Scratch scratch);
void row_norm_backward(const RowNorm& p, NormStats stats, const RowNormGradients& grad,
                       Scratch scratch);

struct GroupNorm {
  Tensor x, out;        ///< [N,C,...]
  Tensor weight, bias;  ///< [C]
  Tensor mean, rstd;    ///< [N, groups]
  int64_t groups = 1;
  float eps = 1e-5F;
};

struct GroupNormGradients {
  Tensor out, x, weight, bias;
};

NormStats group_norm_forward(const GroupNorm& p, Scratch scratch);
void group_norm_backward(const GroupNorm& p, NormStats stats, const GroupNormGradients& grad,
                         Scratch scratch);

}  // namespace kernfuzz::cpu
