kernfuzz_sources(sources *.cpp)
kernfuzz_library(export ${sources} USES kernfuzz_report)

# Exported tests hold copies of parts of these files, in this order.
set(support values torch_tensors own_process shared_library built_library host_memory cuda_memory
  plugin_host replay)
list(TRANSFORM support REPLACE ".+" "support/\\0.cpp" OUTPUT_VARIABLE cpp_support)
set(python_support function_file function_torch function_numpy function_jax small_formats ${support})
list(TRANSFORM python_support REPLACE ".+" "support/\\0.py")
kernfuzz_embed(kernfuzz_export python_support ${python_support})
kernfuzz_embed(kernfuzz_export cpp_support ${cpp_support})

# A target so that they are linted; the tests compile them as users do.
if(GTest_FOUND)
  list(REMOVE_ITEM cpp_support support/torch_tensors.cpp)
  add_library(export_support OBJECT EXCLUDE_FROM_ALL ${cpp_support})
  target_link_libraries(export_support PRIVATE kernfuzz_abi GTest::gtest)
  if(KERNFUZZ_HAVE_TORCH)
    target_sources(export_support PRIVATE support/torch_tensors.cpp)
    target_include_directories(export_support SYSTEM PRIVATE
      $<TARGET_PROPERTY:kernfuzz_libtorch,INTERFACE_INCLUDE_DIRECTORIES>)
  endif()
endif()
