// Each of these makes a kernfuzz target of a forward and a backward pass, and returns true.
#pragma once

#include "kernels/cuda/kernels.hpp"

namespace kernfuzz::cuda {

bool add_attention(const char* name, decltype(attention_forward)* forward,
                   decltype(attention_backward)* backward);
bool add_hopper_attention(const char* name, decltype(hopper_attention_forward)* forward);
bool add_softmax(const char* name, decltype(softmax_forward)* forward,
                 decltype(softmax_backward)* backward);
bool add_layer_norm(const char* name, decltype(norm_forward)* forward,
                    decltype(norm_backward)* backward);
bool add_rms_norm(const char* name, decltype(norm_forward)* forward,
                  decltype(norm_backward)* backward);
bool add_layer_norm_5120(const char* name, decltype(norm_5120_forward)* forward);

}  // namespace kernfuzz::cuda
