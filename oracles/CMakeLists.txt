kernfuzz_library(oracles attention.cpp attention_frame.cpp oracle.cpp rounding.cpp sample.cpp
  plain/attention.cpp plain/norm.cpp plain/softmax.cpp
  tuned/attention.cpp tuned/block_mask.cpp tuned/matrix.cpp tuned/norm.cpp tuned/softmax.cpp
  USES kernfuzz_cases)
# Matrix products need FMA for their speed. It moves FP64's last bits, far below any bound.
target_compile_options(kernfuzz_oracles PRIVATE -ffp-contract=fast)
