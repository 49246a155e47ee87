# cmake -DFAULT=NAME.fault -DKERNELS=kernels/cuda -DOUTPUT=FOLDER -P plant.cmake
#
# Writes a folder: the files of one pass of the fault's op with its edits made, in a namespace of
# their own, and target.cu, which adds the target faulty.cuda_NAME. The other pass is not copied, so
# there its name means the correct kernel.
cmake_minimum_required(VERSION 3.22)

if(DEFINED FAULT)
  file(READ ${FAULT} text)
  if(NOT text MATCHES "\npass: (forward|backward)\n")
    message(FATAL_ERROR "${FAULT}: there is no line \"pass: forward\" or \"pass: backward\"")
  endif()
  set(pass ${CMAKE_MATCH_1})
endif()

# Each list ends with the file that includes the others.
set(rows pack.cuh rows.cuh)
set(tiles attention_layout.cuh attention_tiles.cuh online_softmax.cuh)
set(files_of_attention ${rows} ${tiles} attention_${pass}.cu)
set(files_of_hopper_attention ${tiles} hopper_primitives.cuh hopper_attention_${pass}.cu)
set(files_of_hopper_rms_norm ${tiles} hopper_primitives.cuh hopper_rms_norm_${pass}.cu)
set(files_of_split_softmax ${rows} split_softmax_${pass}.cu)
set(files_of_softmax ${rows} softmax.cuh softmax_${pass}.cu)
set(files_of_layer_norm ${rows} norm.cuh norm_${pass}.cu)
set(files_of_rms_norm ${files_of_layer_norm})
set(files_of_layer_norm_5120 ${rows} norm.cuh norm_5120_${pass}.cu)
include(${CMAKE_CURRENT_LIST_DIR}/../edits.cmake)

foreach(file IN LISTS files_of_${op})
  set(text "${text_of_${file}}")
  foreach(header IN LISTS files_of_${op})
    string(REPLACE "\"kernels/cuda/${header}\"" "\"${header}\"" text "${text}")
  endforeach()
  string(REPLACE "namespace kernfuzz::cuda" "namespace kernfuzz::cuda::${name}" text "${text}")
  file(WRITE ${OUTPUT}/${file} "${text}")
endforeach()

list(GET files_of_${op} -1 source)
string(REGEX REPLACE "^(layer|rms)_" "" kernel ${op})
set(passes ${kernel}_forward)
if(EXISTS ${KERNELS}/${kernel}_backward.cu)
  string(APPEND passes ", ${kernel}_backward")
endif()
file(WRITE ${OUTPUT}/target.cu "// Generated from ${name}.fault.
#include \"${source}\"
#include \"kernels/cuda/targets.hpp\"

namespace kernfuzz::cuda::${name} {
[[maybe_unused]] static const bool added = add_${op}(\"faulty.cuda_${name}\", ${passes});
}
")
