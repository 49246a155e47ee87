#include "core/runner/machine_fault.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cctype>
#include <sstream>

namespace kernfuzz {
namespace {

/// In lower case. The first that a message holds decides.
constexpr auto kPhrases = std::to_array<std::pair<std::string_view, MachineFault>>({
    // A kernel's own fault breaks the context, and any error may follow from that.
    {"illegal memory access", MachineFault::none},
    {"illegal_address", MachineFault::none},
    {"misaligned address", MachineFault::none},
    {"device-side assert", MachineFault::none},
    {"an illegal instruction was encountered", MachineFault::none},
    {"hardware stack error", MachineFault::none},
    {"not supported on global/shared address space", MachineFault::none},
    {"invalid program counter", MachineFault::none},
    {"unspecified launch failure", MachineFault::none},
    {"the launch timed out", MachineFault::none},
    {"tensor memory not completely freed", MachineFault::none},
    {"out of memory bounds", MachineFault::none},
    {"out of memory range", MachineFault::none},

    {"no kernel image is available", MachineFault::other},
    {"nokernelimagefordevice", MachineFault::other},
    {"no_binary_for_gpu", MachineFault::other},
    {"invalid device function", MachineFault::other},
    {"device kernel image is invalid", MachineFault::other},
    {"compiled with an unsupported toolchain", MachineFault::other},
    {"unsupported_ptx_version", MachineFault::other},
    {"ptx jit compiler library not found", MachineFault::other},
    {"cublas_status_arch_mismatch", MachineFault::other},
    {"cudnn_status_arch_mismatch", MachineFault::other},
    {"driver version is insufficient", MachineFault::other},
    {"insufficientdriver", MachineFault::other},
    {"driver on your system is too old", MachineFault::other},
    {"not supported in the installed cuda driver", MachineFault::other},
    {"unsupported display driver", MachineFault::other},
    {"forward compatibility was attempted", MachineFault::other},
    {"driver is a stub library", MachineFault::other},
    {"found no nvidia driver", MachineFault::other},
    {"libcuda.so cannot found", MachineFault::other},  // as Triton words it
    {"not compiled with cuda enabled", MachineFault::other},
    {"no cuda-capable device", MachineFault::other},
    {"no cuda gpus are available", MachineFault::other},
    {"cuda_error_no_device", MachineFault::other},
    {"cudaerrornodevice", MachineFault::other},
    {"busy or unavailable", MachineFault::other},
    {"system not yet initialized", MachineFault::other},
    {"uncorrectable ecc error", MachineFault::other},
    {"uncorrectable nvlink error", MachineFault::other},
    {"over nvlink or a hardware error", MachineFault::other},
    {"mps client", MachineFault::other},
    {"unable to initialize backend", MachineFault::other},
    {"dnn library initialization failed", MachineFault::other},
    {"no space left on device", MachineFault::other},
    {"file too large", MachineFault::file_size},

    {"out of memory", MachineFault::device_memory},  // JAX says so on a CPU too
    {"out_of_memory", MachineFault::device_memory},
    {"outofmemoryerror", MachineFault::device_memory},
    {"cudaerrormemoryallocation", MachineFault::device_memory},
    {"status_alloc_failed", MachineFault::device_memory},
    {"resource_exhausted: failed to allocate", MachineFault::device_memory},
    {"cannot allocate memory", MachineFault::host_memory},
    {"can't allocate memory", MachineFault::host_memory},
    {"std::bad_alloc", MachineFault::host_memory},
    {"memoryerror", MachineFault::host_memory},
    {"failed to map segment", MachineFault::host_memory},
    {"can't start new thread", MachineFault::host_memory},
});

constexpr size_t kLastLines = 6;

/// Indented lines are those of a traceback, which quotes source code.
Names unindented_lines(std::string_view text) {
  Names lines;
  std::istringstream stream{std::string(text)};
  for (std::string line; std::getline(stream, line);) {
    if (!line.empty() && !line.starts_with("    ") && !line.starts_with("  File "))
      lines.push_back(line);
  }
  return lines;
}

size_t soft_limit(decltype(RLIMIT_AS) resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? SIZE_MAX : limit.rlim_cur;
}

}  // namespace

MachineFault machine_fault_in(std::string_view message) {
  std::string text;
  for (const std::string& line : unindented_lines(message)) text += line + '\n';
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (const auto& [phrase, fault] : kPhrases) {
    if (text.find(phrase) != std::string::npos) return fault;
  }
  return MachineFault::none;
}

std::string last_words(std::string_view output) {
  const Names lines = unindented_lines(output);
  std::string words;
  for (const std::string& line : std::span(lines).last(std::min(lines.size(), kLastLines)))
    words += '\n' + line;
  return words;
}

size_t address_space_limit() { return soft_limit(RLIMIT_AS); }
size_t file_size_limit() { return soft_limit(RLIMIT_FSIZE); }

std::optional<Reply> over_limit_reply(MachineFault fault) {
  if (fault == MachineFault::host_memory && address_space_limit() != SIZE_MAX)
    return Reply{.refusal = "needs more address space than ulimit -v allows", .over_limit = true};
  if (fault == MachineFault::file_size && file_size_limit() != SIZE_MAX)
    return Reply{.refusal = "needs a larger file than ulimit -f allows", .over_limit = true};
  return std::nullopt;
}

}  // namespace kernfuzz
