function(kernfuzz_cpu_library name)
  add_library(${name} STATIC ${ARGN})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden)
endfunction()

# What any build of the algorithms stands on.
kernfuzz_cpu_library(kernfuzz_cpu_base arguments.cpp cached_attention_checks.cpp simd.cpp
  tensor.cpp)
target_link_libraries(kernfuzz_cpu_base PRIVATE hwy::hwy)

kernfuzz_cpu_library(kernfuzz_cpu_targets cached_attention_targets.cpp dropout_attention_target.cpp
  quantize_targets.cpp scaled_softmax_target.cpp sparse_attention_targets.cpp stage_targets.cpp
  targets.cpp)
target_link_libraries(kernfuzz_cpu_targets PUBLIC kernfuzz_cpu_base PRIVATE kernfuzz_abi)

set(algorithms attention_backward.cpp attention_forward.cpp cached_attention.cpp
  dropout_attention.cpp group_norm.cpp group_norm_silu.cpp merge_states.cpp quantize.cpp row_norm.cpp
  scaled_softmax.cpp softmax.cpp sparse_attention.cpp staged_norm.cpp)
kernfuzz_cpu_library(kernfuzz_cpu_kernels ${algorithms})
target_link_libraries(kernfuzz_cpu_kernels PUBLIC kernfuzz_cpu_base)

kernfuzz_plugin(cpu ${KERNFUZZ_PARTS_DIR} plugin.cpp)
target_link_libraries(plugin_cpu PRIVATE kernfuzz_cpu_targets)
if(KERNFUZZ_TRACE_KERNELS)
  # The plugin counts edges for the guided engine, but not in the vector loops of simd.cpp. The
  # benchmark has the plain build, and so has the linter.
  kernfuzz_cpu_library(kernfuzz_cpu_traced ${algorithms})
  target_compile_options(kernfuzz_cpu_traced PRIVATE -fsanitize-coverage=inline-8bit-counters
    -Wno-pass-failed)
  set_target_properties(kernfuzz_cpu_traced PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(kernfuzz_cpu_traced PUBLIC kernfuzz_cpu_base)
  target_sources(plugin_cpu PRIVATE untraced.cpp)
  target_link_libraries(plugin_cpu PRIVATE kernfuzz_cpu_traced)
else()
  target_link_libraries(plugin_cpu PRIVATE kernfuzz_cpu_kernels)
endif()
