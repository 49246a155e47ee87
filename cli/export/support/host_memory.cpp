// Where a plugin's tensors lie. A test has this or cuda_memory.cpp.
#include <kernfuzz/abi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <stdexcept>

// == host_memory
[[maybe_unused]] constexpr DLDevice kDevice{kDLCPU, 0};

// Whole pages, between pages that cannot be touched. `size` grows to theirs.
char* allocate(int64_t& size, bool /*guard_after*/) {
  const int64_t guard = 1 << 16, page = sysconf(_SC_PAGESIZE);
  size = (size + page - 1) / page * page;
  void* pages = mmap(nullptr, size + 2 * guard, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::runtime_error("no memory for a tensor");
  char* start = static_cast<char*>(pages) + guard;
  mprotect(start, size, PROT_READ | PROT_WRITE);
  return start;
}

void read_memory(void* copy, const void* address, size_t size) {
  if (size > 0) std::memcpy(copy, address, size);
}
