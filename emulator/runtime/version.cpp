// All that libcudart.so.12 and libcudart.so.13 do not share. Each is built with its own version.
extern "C" int cudaRuntimeGetVersion(int* version) {
  constexpr int kInvalidValue = 1;
  if (version == nullptr) return kInvalidValue;
  *version = KERNFUZZ_CUDART_VERSION;
  return 0;
}
