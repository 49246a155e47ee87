#include "runner/guards.hpp"

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <nlohmann/json.hpp>
#include <system_error>

namespace kernfuzz {
namespace {

std::atomic<char*> arena_start = nullptr;
std::atomic<size_t> arena_bytes = 0;
struct sigaction earlier_action;

// On return the access is tried again, and meets the earlier handler: a sanitizer's, or death.
void on_fault(int signal, siginfo_t* info, void* /*context*/) {
  const uintptr_t position =
      reinterpret_cast<uintptr_t>(info->si_addr) - reinterpret_cast<uintptr_t>(arena_start.load());
  if (info->si_code == SEGV_ACCERR && position < arena_bytes) {
    reinterpret_cast<ArenaHeader*>(arena_start.load())->fault_position =
        static_cast<int64_t>(position);
  }
  sigaction(signal, &earlier_action, nullptr);
  if (info->si_code <= 0) static_cast<void>(raise(signal));  // it was sent, and will not come again
}

void protect(char* first, size_t bytes, int access) {
  if (mprotect(first, bytes, access) != 0)
    throw std::system_error(errno, std::generic_category(), "mprotect");
}

}  // namespace

GuardedArena::GuardedArena() {
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &earlier_action);
}

char* GuardedArena::open(const Json& request) {
  mapping_.map(kArenaFd, request.at("arena_bytes").get<size_t>());
  arena_start = mapping_.data();
  arena_bytes = mapping_.size();
  protect(mapping_.data(), mapping_.size(), PROT_NONE);
  protect(mapping_.data(), kHeaderBytes, PROT_READ | PROT_WRITE);
  for (const char* kind : {"inputs", "outputs"}) {
    for (const Json& slot : request.at(kind)) {
      const auto [first, last] = slot.at("pages").get<std::pair<size_t, size_t>>();
      protect(mapping_.data() + first, last - first, PROT_READ | PROT_WRITE);
    }
  }
  return mapping_.data();
}

}  // namespace kernfuzz
