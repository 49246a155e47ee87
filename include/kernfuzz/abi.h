/* The C interface between kernfuzz and a plugin: a shared library of one or more targets.
 * See docs/targets.md. Structs begin with their size, and only ever grow at the end. */
#ifndef KERNFUZZ_ABI_H
#define KERNFUZZ_ABI_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* DLPack's kDLBool, which its releases before 0.8 lack. One byte holds 0 or 1. */
enum { KERNFUZZ_DL_BOOL = 6 };
/* Likewise kDLFloat4_e2m1fn, with 4 bits. Of the two elements in a byte, the first has the low
 * bits. Such a tensor is contiguous, and its shape and strides count elements. */
enum { KERNFUZZ_DL_FP4_E2M1 = 17 };
/* Likewise kDLFloat8_e4m3fn, kDLFloat8_e5m2 and kDLFloat8_e8m0fnu. */
enum { KERNFUZZ_DL_FP8_E4M3 = 10, KERNFUZZ_DL_FP8_E5M2 = 12, KERNFUZZ_DL_FP8_E8M0 = 14 };

/* What `run` returns. */
enum {
  KERNFUZZ_OK = 0,
  KERNFUZZ_REFUSED = 1, /* The kernel rejects this input. Counted, and never a pass. */
  KERNFUZZ_FAILED = 2   /* An error that it should not have had. A finding. */
};

/* One call. Every pointer that it gives out is valid until `run` returns. */
typedef struct kernfuzz_call kernfuzz_call;
struct kernfuzz_call {
  size_t size;
  DLDevice device; /* Of every tensor and of scratch: kDLCPU, or kDLCUDA, real or emulated. */
  void* stream;    /* The cudaStream_t to launch on. Null on a CPU. */

  /* Null if the case has no such tensor. Strides are always given, and byte_offset is 0. */
  const DLTensor* (*input)(const kernfuzz_call* call, const char* name);
  /* Memory for "out", another output of the op, or "grad_NAME"; null if it is not wanted. It is
   * contiguous, unless the target declares it "in_place": then it is that input, strides and all.
   */
  const DLTensor* (*output)(const kernfuzz_call* call, const char* name);
  /* A numeric or boolean parameter; NaN if there is none. */
  double (*number)(const kernfuzz_call* call, const char* name);
  /* A text parameter, or one of the target's own options; null if there is none. */
  const char* (*text)(const kernfuzz_call* call, const char* name);
  /* Poisoned memory, aligned to 256 bytes. */
  void* (*scratch)(const kernfuzz_call* call, size_t bytes);
  /* Copies an extra FP32, FP16 or BF16 result, such as a module's weight gradient, which must be
   * finite. */
  void (*report)(const kernfuzz_call* call, const char* name, const DLTensor* tensor);
  /* Copies the reason for KERNFUZZ_REFUSED or KERNFUZZ_FAILED. */
  void (*explain)(const kernfuzz_call* call, const char* message);

  void* host; /* The harness's own. */
};

/* Copies one part of a snippet. docs/targets.md lists the parts. */
typedef void (*kernfuzz_add_part)(const kernfuzz_call* call, const char* part, const char* text);

typedef struct kernfuzz_target {
  size_t size;
  const char* name;
  const char* declaration; /* JSON. */
  /* Runs the forward pass and, if there is an input "grad_out", the backward pass. */
  int (*run)(const kernfuzz_call* call, void* state);
  void* state;
  /* May be null. For `kernfuzz export`: writes the forward pass of this call as PyTorch or LibTorch
   * code, and does not run it. `language` is "python" or "cpp". After KERNFUZZ_REFUSED, the
   * exported test calls `run`. */
  int (*write_snippet)(const kernfuzz_call* call, const char* language, kernfuzz_add_part add,
                       void* state);
} kernfuzz_target;

/* A plugin defines this. It returns target number `index`, or null past the last. */
__attribute__((visibility("default"))) const kernfuzz_target* kernfuzz_get_target(size_t index);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
