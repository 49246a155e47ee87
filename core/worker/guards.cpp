#include "core/worker/guards.hpp"

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <cstring>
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

/// Calls `visit(in the arena, in the queue, bytes)` for each tensor of a queued request.
template <typename Visit>
void for_each_queued(const Request& request, char* arena, char* queue, Visit visit) {
  if (request.queued_at() == 0) return;
  char* queued = queue + request.queued_at();
  for (size_t i = 0; i < request.slots().size(); ++i) {
    if (request.owner_of(i) != i) continue;
    const WireSlot& slot = request.slots()[i];
    const auto bytes = static_cast<size_t>(slot.end_of_pages - slot.first_page);
    visit(arena + slot.first_page, queued, bytes);
    queued += bytes;
  }
}

}  // namespace

GuardedArena::GuardedArena() {
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &earlier_action);
}

char* GuardedArena::open(const Request& request) {
  if (const auto bytes = request.json().at("arena_bytes").get<size_t>(); bytes != mapping_.size()) {
    try {
      queue_.map(kArenaFd, kQueueEnd);
      mapping_.map(kArenaFd, bytes);
    } catch (const std::system_error&) {
      return nullptr;
    }
    arena_start = mapping_.data();
    arena_bytes = bytes;
    protect(mapping_.data(), bytes, PROT_NONE);
    protect(mapping_.data(), kHeaderBytes, PROT_READ | PROT_WRITE);
    open_.clear();
  }
  move_guards(request);
  for_each_queued(request, mapping_.data(), queue_.data(),
                  [](char* slot, char* queued, size_t bytes) { std::memcpy(slot, queued, bytes); });
  return mapping_.data();
}

void GuardedArena::close(const Request& request) {
  for_each_queued(request, mapping_.data(), queue_.data(),
                  [](char* slot, char* queued, size_t bytes) { std::memcpy(queued, slot, bytes); });
}

void GuardedArena::count_finished() {
  auto* header = reinterpret_cast<ArenaHeader*>(mapping_.data());
  *header = {.finished = header->finished + 1};
}

// Tensors mostly start where those of the last call did, so only their ends need to move.
void GuardedArena::move_guards(const Request& request) {
  for (auto& [first, end] : open_) {
    const auto slot = std::ranges::find(request.slots(), first, &WireSlot::first_page);
    const int64_t kept = slot == request.slots().end() ? first : std::min(end, slot->end_of_pages);
    if (kept < end) protect(mapping_.data() + kept, end - kept, PROT_NONE);
    end = kept;
  }
  for (const WireSlot& slot : request.slots()) {
    int64_t& end = open_.try_emplace(slot.first_page, slot.first_page).first->second;
    if (end < slot.end_of_pages)
      protect(mapping_.data() + end, slot.end_of_pages - end, PROT_READ | PROT_WRITE);
    end = slot.end_of_pages;
  }
  std::erase_if(open_, [](const auto& run) { return run.first == run.second; });
}

}  // namespace kernfuzz
