// The targets of cuda.so.
#include "kernels/cuda/targets.hpp"

namespace kernfuzz::cuda {
namespace {

[[maybe_unused]] const bool added =
    add_attention("cuda.attention", attention_forward, attention_backward) &&
    add_hopper_attention("cuda.hopper_attention", hopper_attention_forward) &&
    add_softmax("cuda.softmax", softmax_forward, softmax_backward) &&
    add_layer_norm("cuda.layer_norm", norm_forward, norm_backward) &&
    add_rms_norm("cuda.rms_norm", norm_forward, norm_backward) &&
    add_layer_norm_5120("cuda.layer_norm_5120", norm_5120_forward) &&
    add_hopper_rms_norm("cuda.hopper_rms_norm", hopper_rms_norm_forward) &&
    add_nvfp4_norm("cuda.nvfp4_layer_norm", "layer_norm", nvfp4_norm_forward) &&
    add_nvfp4_norm("cuda.nvfp4_rms_norm", "rms_norm", nvfp4_norm_forward) &&
    add_split_softmax("cuda.split_softmax", split_softmax_forward);

}  // namespace
}  // namespace kernfuzz::cuda
