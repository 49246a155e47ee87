// What the harness asks of a worker.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "core/cases/outputs.hpp"
#include "core/runner/arena.hpp"
#include "core/runner/compile_log.hpp"
#include "core/runner/device.hpp"
#include "core/runner/process.hpp"

namespace kernfuzz {

/// Asks a plugin to write a call as code, and not to run it. See `write_snippet` in kernfuzz/abi.h.
struct SnippetRequest {
  std::string language;
  std::vector<std::pair<std::string, std::string>> parts;  ///< Filled in: each name and its text.
};

/// How the calls of one target are made, and where what they report is logged.
struct CallOptions {
  DeviceKind device = DeviceKind::cpu;
  bool fuse = true;  ///< See emulator/api.h.
  std::shared_ptr<EmulationLog> log;
  std::string sanitizer;  ///< The tool of the compute-sanitizer that the worker runs under, if any.
  std::shared_ptr<CompileLog> compiled;
  std::shared_ptr<std::atomic<int64_t>> stalls;  ///< See `Target`.
  SnippetRequest* snippet = nullptr;
};

/// One call.
struct CallRequest {
  const Case* called;  ///< From `Domain::as_called`.
  std::vector<OutputSpec> outputs;
  MemorySetup setup;
  Seconds timeout;
  bool is_large = false;  ///< A kernel may rightly need more memory for it than the limit.
};

/// Adds the request to a frame, as docs/worker-protocol.md lays it out.
void append_request(std::string& frame, const std::string& target, const CallRequest& request,
                    const CallLayout& layout, size_t arena_bytes, const CallOptions& options);

/// After so many warp instructions with no block ending, an emulated kernel counts as hung.
double warp_budget_of(Seconds timeout);

}  // namespace kernfuzz
