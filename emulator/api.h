/* How a worker drives the emulated device, from C++ or through ctypes. Kernels built by nvcc reach
 * the same device through the stand-in CUDA runtime and driver. It is not a public interface. */
#ifndef KERNFUZZ_EMULATOR_API_H
#define KERNFUZZ_EMULATOR_API_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* `kernfuzz emulate` sets these: the path of a journal, as for kfemu_keep_journal but with
 * "launched", "on_host" and "uninitialised" too; and the warp_budget. */
#define KFEMU_JOURNAL_VARIABLE "KERNFUZZ_EMULATOR_JOURNAL"
#define KFEMU_BUDGET_VARIABLE "KERNFUZZ_EMULATOR_BUDGET"
/* Which GPU a process starts with, as "sm_90". */
#define KFEMU_ARCH_VARIABLE "KERNFUZZ_EMULATOR_ARCH"

typedef struct kfemu_options {
  uint16_t poison;      /* Fills shared and local memory, registers and new allocations. */
  int32_t fuse;         /* 1: a mul and an add without .rn become one fma, as ptxas makes them. */
  uint64_t warp_budget; /* So many warp instructions with no block ending count as a hang. */
  const char* scope;    /* Each reached line is reported once for each scope. */
  uint8_t* counters;    /* Null, or where to count the basic blocks that run. */
  size_t counter_count; /* Their number. */
  void (*heartbeat)(void); /* Null, or called every few million instructions. */
} kfemu_options;

/* What memory holds when a call begins. */
enum {
  KFEMU_INPUT = 0,   /* Data. */
  KFEMU_OUTPUT = 1,  /* Nothing, and uninitialised data must not end up in it. */
  KFEMU_SCRATCH = 2, /* Nothing. */
  KFEMU_UNKNOWN = 3  /* Data, but for elements that hold the poison. It counts as an output. */
};

/* Makes it another GPU, for code that has not asked about it yet. Returns 0 if there is none of
 * that architecture. */
int kfemu_select_device(const char* arch);
/* The present GPU's figures, as JSON that is valid until the next call: "arch", "target" and "name"
 * as in device_model.hpp, and its limits. */
const char* kfemu_describe_device(void);
/* Begins a call: forgets the last one's added memory, fault and counts. */
void kfemu_begin(const kfemu_options* options);
/* Lets kernels reach host memory at its own address. It replaces added memory that it overlaps. */
void kfemu_add_memory(void* first, size_t bytes, const char* name, int element_bytes, int role);
/* Gives the allocation that holds `address` a name for reports. */
void kfemu_name_memory(const void* address, const char* name, int element_bytes);
/* What this part of an allocation now holds is an output of the call. */
void kfemu_note_output(const void* first, size_t bytes, const char* name);
/* The host has computed into device memory. Elements that still hold the poison stay unwritten. */
void kfemu_note_host_write(const void* first, size_t bytes, int element_bytes);
/* Adds a name to the report's "on_host". */
void kfemu_note_on_host(const char* name);
/* Stops the device, for something that the host has found it cannot run. */
void kfemu_note_unsupported(const char* what);
/* Appends each fault, race and unsupported feature to this file when it happens, as a line with
 * those keys of kfemu_end, so that it outlives a process that the error makes abort. */
void kfemu_keep_journal(int descriptor);
/* From now on the runtime and the driver find no device. Returns 0, and does nothing, if they have
 * already told someone of it. */
int kfemu_withdraw_device(void);
/* How many modules the loaded shared library at this path has registered, and how many of those
 * have PTX for `arch`, such as 90. With 0, any PTX counts. */
int kfemu_count_modules(const char* library, int arch, int* with_ptx);
/* Has this call's report list every module that nvcc's code has registered. */
void kfemu_list_idle(void);
/* Returns a module's number, or -1 and leaves the reason for kfemu_end. */
int kfemu_load(const char* ptx);
/* `arguments[i]` points to parameter i. Returns 0, or 1 if the device has stopped. */
int kfemu_launch(int module, const char* kernel, const uint32_t grid[3], const uint32_t block[3],
                 uint32_t shared_bytes, void** arguments);
/* Ends a call. The JSON is valid until the next one, and each key is there only if it applies:
 *   "fault", "uninitialised":
 *       {"kind", "message", "memory", "kernel", "file", "line", "block", "thread"}; and if
 *       that line is a helper's, the kernel's own as "kernel_file" and "kernel_line"
 *   "races":  a list of the like, one for each kernel and variable; they do not stop the device
 *   "harmless_races": likewise, of those whose values reach no global memory, address or branch
 *   "unsupported": what the emulator cannot run, with its source line
 *   "counts": {"launches", "warp_instructions", "global_accesses", "shared_accesses", "fused",
 *              "launch_hash"}
 *   "on_host": [NAME], the cuBLAS calls that were computed on the host
 *   "host_only": why the results say nothing about a GPU, if there is "on_host" and no launch
 *   "lines":  [{"file", "code": [LINE], "reached": [LINE]}], of those new in this scope
 *   "modules":  [{"used", "kernels": [{"symbol", "name", "lines"}]}], at a first launch from each;
 *       with "specialisation": NAME if the first line of the PTX is "// specialisation NAME"
 *   "launched": [SYMBOL], of those new in this scope
 *   "device": {"name", "arch"}; arch is the __CUDA_ARCH__ of the code that ran, as "sm_80" */
const char* kfemu_end(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
