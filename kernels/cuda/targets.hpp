// Each of these makes a kernfuzz target of a forward and a backward pass, and returns true.
#pragma once

#include <string>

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
bool add_hopper_rms_norm(const char* name, decltype(hopper_rms_norm_forward)* forward);
/// `op` is "layer_norm" or "rms_norm".
bool add_nvfp4_norm(const char* name, const std::string& op, decltype(nvfp4_norm_forward)* forward);
bool add_split_softmax(const char* name, decltype(split_softmax_forward)* forward);

}  // namespace kernfuzz::cuda
