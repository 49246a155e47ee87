/* An allocator of GPU memory for PyTorch's CUDAPluggableAllocator. It poisons each new tensor, so
 * that an element which no kernel writes shows every time. The Python worker and the LibTorch
 * plugin load it. It is not a public interface. */
#ifndef KERNFUZZ_RUNNER_GPU_ALLOCATOR_H
#define KERNFUZZ_RUNNER_GPU_ALLOCATOR_H

/* NOLINTBEGIN(modernize-*): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* On failure it throws std::runtime_error, since PyTorch does not look for a null pointer. */
void* kernfuzz_gpu_allocate(size_t bytes, int device, void* stream);
void kernfuzz_gpu_free(void* block, size_t bytes, int device, void* stream);

/* Waits for the GPU, and makes the blocks that have been freed fit for reuse. From now on new
 * memory holds this 16-bit pattern; 0 leaves it as it is. */
void kernfuzz_gpu_begin_call(uint16_t poison);
/* Stops poisoning. With `release`, freed blocks go back to the driver. */
void kernfuzz_gpu_end_call(int release);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
