// Fused norms, softmax and flash attention for sm_80 and later. See docs/kernels.md.
//
// Pointers are to device memory, strides are in bytes, and sums are FP32. Optional inputs and
// unwanted gradients are null. A backward pass follows its forward pass on the same stream.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace kernfuzz::cuda {

enum class DType : uint8_t { fp32, fp16, bf16 };

struct Matrix {
  char* data = nullptr;
  int64_t stride = 0;  ///< Between rows.
  int64_t step = 0;    ///< Within a row.
  DType dtype = DType::fp32;
};

/// out = (norm(x + residual) (weight + weight_offset) + bias) (1 + mod_scale) + mod_shift
struct Norm {
  Matrix x, out, residual;
  Matrix weight, bias;          ///< One row each.
  Matrix mod_scale, mod_shift;  ///< A row for each batch entry.
  float2* moments;              ///< Receives each row's mean and rstd.
  int batches;
  int batch_rows;  ///< The rows of x in each batch entry.
  int width;
  bool centred;  ///< LayerNorm, or else RMSNorm.
  float eps;
  float weight_offset;
};

/// The gradients of the parameters, or partial sums of them.
struct ColumnSums {
  Matrix weight, bias, mod_scale, mod_shift;
};

struct NormGradients {
  Matrix out, x, residual;
  ColumnSums parameters;
  int slices;          ///< Each batch entry's rows are summed in this many parts,
  ColumnSums partial;  ///< each into a row of these: FP32 scratch, for each wanted gradient.
};

void norm_forward(const Norm& p, cudaStream_t stream);
void norm_backward(const Norm& p, const NormGradients& grad, cudaStream_t stream);

inline constexpr int kFixedWidth = 5120;
/// A LayerNorm for inference at `kFixedWidth`, with no residual or weight offset.
void norm_5120_forward(const Norm& p, cudaStream_t stream);

/// An RMSNorm for sm_90, with a weight at most. Its rows are contiguous, and multiples of 8.
void hopper_rms_norm_forward(const Norm& p, cudaStream_t stream);

inline constexpr int kNvfp4Block = 16;

/// A contiguous output of 4-bit codes, with an E4M3 scale for each `kNvfp4Block` of them.
struct Nvfp4 {
  uint32_t* codes;
  uint8_t* scales;
  const float* global_scale;
  bool tiled;  ///< The scales are in tiles of 128 x 4, and not row after row.
};

/// It writes `q` in place of `p.out` and `p.moments`, and takes no residual.
void nvfp4_norm_forward(const Norm& p, const Nvfp4& q, cudaStream_t stream);

/// [groups, rows, width]
struct Stack {
  Matrix first;
  int64_t stride = 0;  ///< Between groups.
};

/// A masked entry is 0, or -inf as a logarithm, and so is all of a row with no other kind.
struct Softmax {
  Stack x, out;
  Stack mask;  ///< A byte each; true means allowed.
  int groups, rows, width;
  bool log;
};

struct SoftmaxGradients {
  Stack out, x;
};

void softmax_forward(const Softmax& p, cudaStream_t stream);
void softmax_backward(const Softmax& p, const SoftmaxGradients& grad, cudaStream_t stream);

inline constexpr int kSplitColumns = 512;

struct SplitTotals {
  float max, sum;
};

/// A softmax with a block for each split, of `kSplitColumns`. All after `width` is scratch.
struct SplitSoftmax {
  Matrix x, out;
  int rows, width;
  float* weights;       ///< [rows, splits, kSplitColumns]
  SplitTotals* totals;  ///< [rows, splits]
  float* factors;       ///< [rows, splits]
  int* arrivals;        ///< [rows]
};

void split_softmax_forward(const SplitSoftmax& p, cudaStream_t stream);

/// [batch, heads, tokens, head_dim], with contiguous rows. Packed tokens are one batch entry.
struct Heads {
  char* data = nullptr;
  int64_t batch = 0, head = 0, token = 0;
};

/// [batch, heads, queries, keys], a byte each; true means allowed.
struct Mask {
  const char* data = nullptr;
  int64_t batch = 0, head = 0, query = 0, key = 0;
};

/// out = softmax(scale q.k) v, in FP16 or BF16, with heads of 64 or 128.
struct Attention {
  Heads q, k, v;
  Heads out;   ///< Aligned to 4 bytes, as the gradients of q, k and v are.
  float* lse;  ///< [batch, heads, queries]
  Mask key_mask, mask;
  const int32_t* cu_seqlens_q;
  const int32_t* cu_seqlens_k;
  const int32_t* seqused_k;
  DType dtype;
  int sequences;  ///< Batch entries, or packed segments.
  int heads, kv_heads, head_dim;
  int queries, keys;  ///< Of each batch entry, or of all the segments together.
  float scale;
  bool bottom_right;  ///< The diagonal ends at the last key, and does not start at the first.
  int left, right;    ///< How far from the diagonal a query sees. Causal is a `right` of 0.
};

struct AttentionGradients {
  Heads out, q, k, v;
  float* delta;  ///< Scratch, shaped as `lse`.
};

void attention_forward(const Attention& a, cudaStream_t stream);
void attention_backward(const Attention& a, const AttentionGradients& grad, cudaStream_t stream);
/// For sm_90. Its tensors are contiguous and not empty, and it takes no packing or `seqused_k`.
void hopper_attention_forward(const Attention& a, cudaStream_t stream);

}  // namespace kernfuzz::cuda
