// Norms with the stages that models fuse around them, and their adapters.
#pragma once

#include "kernels/cpu/kernels.hpp"

namespace kernfuzz::cpu {

/// Before the norm: dropout of x, the add of the residual and, with `gate_first`, the gate.
/// After it: otherwise the gate, then SiLU, and then a rotation.
struct StagedNorm {
  RowNorm norm;
  Tensor gate;          ///< As x.
  Tensor cos, sin;      ///< [tokens, pairs]; each row serves an equal run of x's.
  Tensor dropout_mask;  ///< As x; true for kept.
  bool sigmoid_gate = false;
  bool gate_first = false;
  bool silu = false;
  bool interleaved = false;
  float dropout_p = 0;
  uint64_t seed = 0;
};

/// What the backward pass needs. Each array has the size of x.
struct StagedState {
  NormStats stats;
  float* sum;     ///< dropout(x) + residual
  float* input;   ///< Of the norm itself,
  float* result;  ///< and its result.
};

StagedState staged_norm_forward(const StagedNorm& p, Scratch scratch);
void staged_norm_backward(const StagedNorm& p, const StagedState& state,
                          const RowNormGradients& grad, const Tensor& grad_gate, Scratch scratch);

StagedState group_norm_silu_forward(const GroupNorm& p, Scratch scratch);
void group_norm_silu_backward(const GroupNorm& p, const StagedState& state,
                              const GroupNormGradients& grad, Scratch scratch);

// As in targets.hpp.
bool add_staged_norm(const char* name, decltype(staged_norm_forward)* forward,
                     decltype(staged_norm_backward)* backward, bool centred = false);
bool add_group_norm_silu(const char* name, decltype(group_norm_silu_forward)* forward,
                         decltype(group_norm_silu_backward)* backward);

}  // namespace kernfuzz::cpu
