// Each of these makes a kernfuzz target of a forward and a backward pass, and returns true.
#pragma once

#include "kernels/cpu/kernels.hpp"

namespace kernfuzz::cpu {

bool add_attention(const char* name, decltype(attention_forward)* forward,
                   decltype(attention_backward)* backward);
bool add_softmax(const char* name, decltype(softmax_forward)* forward,
                 decltype(softmax_backward)* backward);
bool add_merge_states(const char* name, decltype(merge_states_forward)* forward,
                      decltype(merge_states_backward)* backward);
/// `with_statistics`, a norm also writes `rstd`, and `mean` if it has one.
bool add_layer_norm(const char* name, decltype(row_norm_forward)* forward,
                    decltype(row_norm_backward)* backward, bool with_statistics = false);
bool add_rms_norm(const char* name, decltype(row_norm_forward)* forward,
                  decltype(row_norm_backward)* backward, bool with_statistics = false);
bool add_fused_add_layer_norm(const char* name, decltype(row_norm_forward)* forward,
                              decltype(row_norm_backward)* backward);
/// It works in place.
bool add_fused_add_rms_norm(const char* name, decltype(row_norm_forward)* forward,
                            decltype(row_norm_backward)* backward);
bool add_group_norm(const char* name, decltype(group_norm_forward)* forward,
                    decltype(group_norm_backward)* backward, bool with_statistics = false);

}  // namespace kernfuzz::cpu
