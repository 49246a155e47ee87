// In the worker: the callbacks that a plugin built with -fsanitize-coverage calls.
#pragma once

namespace kernfuzz {

/// Says where the plugin lies, so that places in its code have the same numbers in every worker.
/// `library` is from `dlopen`.
void locate_code(void* library);
/// Moves what has been recorded since the last call of this to the arena. It does nothing for a
/// plugin that is not instrumented.
void publish_trace(char* arena);

}  // namespace kernfuzz
