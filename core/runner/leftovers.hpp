// LLVM's and Intel's OpenMP runtimes keep a file in /dev/shm for each process, and remove it only
// in an orderly exit, which a worker seldom has. The file serves only to notice a second copy of
// the runtime. python/kernfuzz/_worker/processes.py does the same for Python's workers.
#pragma once

#include <sys/types.h>

namespace kernfuzz {

void remove_leftovers(pid_t pid);
/// Of each process in the group that has not yet been waited for.
void remove_leftovers_of_group(pid_t group);

}  // namespace kernfuzz
