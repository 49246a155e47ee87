#include "emulator/machine/faults.hpp"

#include <algorithm>

#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

// From the innermost call outwards. A kernel that is all a library's keeps its innermost line.
std::vector<const Site*> own_sites(const Kernel& kernel, uint32_t innermost) {
  std::vector<const Site*> sites;
  for (uint32_t site = innermost; site != 0; site = kernel.sites[site].caller) {
    if (!is_library_file(*kernel.sites[site].file)) sites.push_back(&kernel.sites[site]);
  }
  if (sites.empty() && innermost != 0) sites.push_back(&kernel.sites[innermost]);
  return sites;
}

// A kernel that is all a library's has its own line there too.
const Site* kernels_own_site(const Kernel& kernel, uint32_t innermost) {
  const Site* own = nullptr;
  const Site* outermost = nullptr;
  for (uint32_t number = innermost; number != 0; number = kernel.sites[number].caller) {
    const Site& site = kernel.sites[number];
    if (outermost == nullptr || !site.calls_body) outermost = &site;
    if (!is_library_file(*site.file) && (own == nullptr || !site.calls_body)) own = &site;
  }
  return own != nullptr ? own : outermost;
}

std::string site_text(const Site& site) {
  return text(site.file->substr(site.file->rfind('/') + 1), ":", site.line);
}

std::string callers_text(const std::vector<const Site*>& sites) {
  std::string callers;
  for (size_t i = 1; i < sites.size(); ++i)
    callers += text(i == 1 ? "called from " : ", from ", site_text(*sites[i]));
  return callers;
}

}  // namespace

std::string line_text(const Kernel& kernel, const Instruction& at) {
  const std::vector<const Site*> sites = own_sites(kernel, at.site);
  if (sites.size() > 1) return text(site_text(*sites.front()), " (", callers_text(sites), ")");
  return sites.empty() ? "" : site_text(*sites.front());
}

std::string thread_text(const Grid& grid, uint32_t thread, const Instruction& at) {
  const std::string line = line_text(grid.kernel, at);
  return text("thread ", index_among(grid.launch.block, thread), line.empty() ? "" : " at ", line);
}

std::string thread_text(const Warp& warp, Touch touch) {
  const Warp& maker = maker_of(warp, touch);
  const std::string thread =
      thread_text(*warp.grid, maker.index * kWarpSize + touch.thread % kWarpSize,
                  warp.grid->kernel.code[touch.pc]);
  return maker.block == warp.block ? thread : text("block ", maker.block->index, "'s ", thread);
}

Fault fault_of(const Warp& warp, Touch touch, FaultKind kind, std::string message,
               std::string memory) {
  return fault_at(maker_of(warp, touch), warp.grid->kernel.code[touch.pc], touch.thread % kWarpSize,
                  kind, std::move(message), std::move(memory));
}

Fault fault_at(const Warp& warp, const Instruction& at, int lane, FaultKind kind,
               std::string message, std::string memory) {
  return fault_in(*warp.grid, warp.block->index, warp.index * kWarpSize + lane, at, kind,
                  std::move(message), std::move(memory));
}

Fault fault_in(const Grid& grid, const Dim3& block, uint32_t thread, const Instruction& at,
               FaultKind kind, std::string message, std::string memory) {
  const Kernel& kernel = grid.kernel;
  const std::vector<const Site*> sites = own_sites(kernel, at.site);
  if (sites.size() > 1) message += "; its line was " + callers_text(sites);
  Fault fault{kind,
              std::move(message),
              std::move(memory),
              kernel.name,
              sites.empty() ? "" : *sites.front()->file,
              sites.empty() ? 0 : sites.front()->line,
              block,
              index_among(grid.launch.block, thread)};
  if (const Site* own = kernels_own_site(kernel, at.site); own != nullptr && own != sites.front()) {
    fault.kernel_file = *own->file;
    fault.kernel_line = own->line;
  }
  return fault;
}

void stop_at(const Warp& warp, const Instruction& at, int lane, FaultKind kind, std::string message,
             std::string memory) {
  throw Stop{fault_at(warp, at, lane, kind, std::move(message), std::move(memory))};
}

void needs_other_gpu(const Warp& warp, const Instruction& at, std::string_view what,
                     std::string_view arch) {
  unsupported_at(warp, at,
                 text(what, " on ", warp.grid->model.arch, " (it needs --arch ", arch, ")"));
}

void unsupported_at(const Warp& warp, const Instruction& at, std::string_view what) {
  const std::string line = line_text(warp.grid->kernel, at);
  throw Unsupported(text(what, ", in ", warp.grid->kernel.name, line.empty() ? "" : " at ", line));
}

}  // namespace kernfuzz::emulator
