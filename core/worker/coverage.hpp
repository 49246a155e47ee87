// In the worker: the callbacks that a plugin built with -fsanitize-coverage calls.
#pragma once

#include <cstdint>
#include <span>

namespace kernfuzz {

/// Says where the plugin lies, so that places in its code have the same numbers in every worker.
/// `library` is from `dlopen`.
void locate_code(void* library);
/// Drops what loading the plugin has recorded, which would count toward a worker's first call.
void forget_coverage();
/// Where the emulator counts the blocks of device code that run in this call.
std::span<uint8_t> device_counters();
/// Moves what has been recorded since the last call of this to the arena. It does nothing for a
/// plugin that is not instrumented.
void publish_trace(char* arena);

}  // namespace kernfuzz
