# cmake -DFAULT=NAME.fault -DKERNELS=kernels/cpu -DOUTPUT=NAME.cpp -P plant.cmake
#
# Writes one source file: the algorithm of the fault's op with its edits made, in a namespace of
# its own, and the line that adds it as the target faulty.NAME.
cmake_minimum_required(VERSION 3.22)

set(files_of_attention attention_layout.hpp attention_checks.hpp attention_mask.hpp
  attention_tiles.hpp attention_forward.cpp attention_backward.cpp)
set(files_of_sparse_attention attention_layout.hpp attention_checks.hpp sparse_attention.cpp)
set(files_of_softmax softmax.cpp)
set(files_of_quantize quantize.cpp)
set(files_of_merge_states merge_states.cpp)
set(files_of_layer_norm moments.hpp row_norm.cpp)
set(files_of_rms_norm moments.hpp row_norm.cpp)
set(files_of_fused_add_layer_norm moments.hpp row_norm.cpp)
set(files_of_fused_add_rms_norm moments.hpp row_norm.cpp)
set(files_of_group_norm moments.hpp group_norm.cpp)
set(files_of_dropout_attention attention_layout.hpp attention_checks.hpp attention_mask.hpp
  dropout.hpp dropout_attention.cpp)
set(files_of_staged_norm activation.hpp dropout.hpp staged_norm.cpp)
set(files_of_group_norm_silu activation.hpp group_norm_silu.cpp)
set(files_of_scaled_softmax scaled_softmax.cpp)
foreach(op quantized_attention quantized_merge)
  set(files_of_${op} quantize.cpp)
  set(kernel_of_${op} quantize)
endforeach()
foreach(op paged_prefill quantized_cache mla masked_cache rope_attention)
  set(files_of_${op} cached_attention.cpp)
  set(kernel_of_${op} cached_attention)
endforeach()

include(${CMAKE_CURRENT_LIST_DIR}/edits.cmake)

set(source "// Generated from ${name}.fault.\n#include \"kernels/faulty/prelude.hpp\"\n\n")
foreach(file IN LISTS files_of_${op})
  string(REGEX REPLACE "#(include|pragma once)[^\n]*\n" "" text "${text_of_${file}}")
  string(REPLACE "namespace kernfuzz::cpu" "namespace kernfuzz::cpu::${name}" text "${text}")
  string(APPEND source "${text}\n")
endforeach()
string(REGEX REPLACE "^.*(layer|rms)_" "row_" kernel ${op})
if(DEFINED kernel_of_${op})
  set(kernel ${kernel_of_${op}})
endif()
set(passes ${kernel}_forward)
if(source MATCHES "${kernel}_backward")
  string(APPEND passes ", ${kernel}_backward")
endif()
file(WRITE ${OUTPUT} "${source}namespace kernfuzz::cpu::${name} {
[[maybe_unused]] static const bool added =
    add_${op}(\"faulty.${name}\", ${passes});
}
")
