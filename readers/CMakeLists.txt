kernfuzz_library(readers
  array.cpp bracketed.cpp contents.cpp csv.cpp csv_cells.cpp npy.cpp pickle.cpp safetensors.cpp
  tensor_file.cpp text_cursor.cpp text_values.cpp torch_save.cpp zip_archive.cpp
  USES kernfuzz_cases)
if(KERNFUZZ_HAVE_LIBZIP)
  target_compile_definitions(kernfuzz_readers PRIVATE KERNFUZZ_HAVE_LIBZIP)
  target_include_directories(kernfuzz_readers SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
  target_link_libraries(kernfuzz_readers PRIVATE ${LIBZIP_LIBRARY})
endif()
