// kernfuzz-worker PLUGIN [any|cpu|gpu|emulated [exact]]: loads one plugin and serves calls until
// the harness goes away. In place of a plugin, --gpu lists the GPU as a target, if there is one.
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "core/runner/channel.hpp"
#include "core/runner/compile.hpp"
#include "core/runner/leftovers.hpp"
#include "core/runner/machine_fault.hpp"
#include "core/runner/process.hpp"
#include "core/worker/guards.hpp"
#include "core/worker/plugin_call.hpp"
#include "emulator/api.h"

namespace kernfuzz {
namespace {

// A status that a kernel is unlikely to exit with.
constexpr int kReset = 118;
constexpr const char* kStandInFirst = "stand-in-first";

// Even if the harness is killed while a kernel hangs, no worker is left behind. A harness that only
// stops sending causes no POLLHUP: it is waiting for the worker to end by itself.
void end_with_harness() {
  std::thread([] {
    pollfd socket{kSocketFd, 0, 0};
    while (poll(&socket, 1, -1) <= 0) {
    }
    remove_leftovers_of_group(getpgrp());
    if (getpgrp() == getpid()) kill(0, SIGKILL);
    _exit(0);
  }).detach();
}

// A sanitizer's runtime must be the first library of a process, so the worker starts again with it.
void preload_sanitizer(char** argv) {
  const Path note = sanitizer_note(argv[1]);
  if (std::error_code error; !exists(note, error)) return;
  // It looks up the C++ library's __cxa_throw as it starts, and a wheel's worker does not load
  // that.
  const std::string runtime = read_bytes(note) + ":libstdc++.so.6";
  const char* preloaded = std::getenv("LD_PRELOAD");
  if (preloaded != nullptr && runtime == preloaded) return;
  setenv("LD_PRELOAD", runtime.c_str(), 1);
  // Only the end of a report is kept, so it should not be the legend.
  setenv("ASAN_OPTIONS", "detect_leaks=0:print_legend=0:malloc_context_size=4", 0);
  setenv("UBSAN_OPTIONS", "halt_on_error=1", 0);
  execv("/proc/self/exe", argv);
}

void set_descriptor_flags(int flags) {
  for (const int fd : {kSocketFd, kArenaFd}) fcntl(fd, F_SETFD, flags);
}

void prepare_process() {
  set_descriptor_flags(FD_CLOEXEC);
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));
  // Jobs are the parallelism, and results must not depend on how many cores a machine has.
  for (const char* name : {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"}) {
    setenv(name, "1", 0);
  }
  keep_freed_memory();
  end_with_harness();
}

WorkerArguments parse_arguments(const Names& words) {
  const auto flags = std::span(words).subspan(2);
  WorkerArguments arguments{words[1], std::nullopt, contains(flags, "exact"),
                            contains(flags, kStandInFirst)};
  for (const DeviceKind kind : {DeviceKind::cpu, DeviceKind::gpu, DeviceKind::emulated}) {
    if (contains(flags, name_of(kind))) arguments.device = kind;
  }
  // The emulator reads this as it loads, before a plugin can ask which GPU there is.
  for (const std::string& arch : emulated_architectures()) {
    if (contains(flags, arch)) setenv(KFEMU_ARCH_VARIABLE, arch.c_str(), 1);
  }
  return arguments;
}

Json gpu_listing() {
  try {
    const Json gpu{
        {"name", "gpu"}, {"declaration", ""}, {"device", gpu_device(false)->description()}};
    return Json::array({gpu});
  } catch (const std::runtime_error&) {
    return Json::array();
  }
}

Json hello_of(Plugin& plugin, Names words) {
  try {
    return {{"targets", words[1] == "--gpu" ? gpu_listing() : plugin.load()}};
  } catch (const NeedsStandIn&) {
    words.emplace_back(kStandInFirst);
    set_descriptor_flags(0);
    execv("/proc/self/exe", argument_vector(words).data());
    return {{"error", "its worker could not start again with the emulator"}};
  } catch (const std::runtime_error& error) {
    return {{"error", error.what()}};
  }
}

int64_t thread_count() {
  const std::filesystem::directory_iterator threads("/proc/self/task");
  return std::distance(begin(threads), end(threads));
}

// Returns in a child, and again in a new one each time that the last is reset or dies of a
// malformed call. So the plugin as it was just after loading can be had for a fork, where loading a
// framework takes a second. The child sets the flag that it is returned while it makes such a call.
bool* serve_from_children() {
  void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) _exit(1);
  auto* in_malformed_call = static_cast<bool*>(page);
  int status = 0;
  for (;;) {
    const pid_t child = fork();
    if (child == 0) return in_malformed_call;
    // While it has not been waited for, it can still be found in the group.
    if (siginfo_t ended{}; child < 0 || waitid(P_PID, child, &ended, WEXITED | WNOWAIT) != 0)
      _exit(1);
    remove_leftovers(child);
    status = wait_for(child).value_or(0);
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (std::exchange(*in_malformed_call, false) && code != kReplied) {
      send_frame(kSocketFd, failure_frame("its process " + ending_text(status)));
    } else if (code != kReset) {
      break;
    }
  }
  if (WIFSIGNALED(status)) {
    static_cast<void>(std::signal(WTERMSIG(status), SIG_DFL));
    static_cast<void>(std::raise(WTERMSIG(status)));
  }
  _exit(WEXITSTATUS(status));
}

/// Makes calls until one needs a reply. `in_malformed_call` is null if this process cannot be
/// reset.
void serve_batch(std::string_view batch, Plugin& plugin, GuardedArena& arena, Request& request,
                 bool* in_malformed_call) {
  for (const auto deadline = Clock::now() + kLongestBatch;; arena.count_finished()) {
    request.take_from(batch);
    char* memory = arena.open(request);
    if (memory == nullptr) {
      send_frame(kSocketFd, failure_frame(std::string(kNoMemoryNote) + "the tensors"));
      return;
    }
    const PlacedTarget& target = plugin.at(request.json().at("target").get<std::string>());
    const bool malformed = request.json().at("isolate").get<bool>();
    // Unless it is refused, such a call may have damaged the heap.
    const bool may_reset = malformed && in_malformed_call != nullptr;
    if (may_reset) *in_malformed_call = true;
    const PluginReply reply = call_plugin(target, request, memory, malformed && !may_reset);
    if (may_reset) *in_malformed_call = false;
    arena.close(request);
    if (reply.frame.starts_with('=') && !malformed && !batch.empty() && Clock::now() < deadline)
      continue;
    send_frame(kSocketFd, reply.frame);
    if (may_reset && !reply.refused) _exit(kReset);
    return;
  }
}

[[noreturn]] void serve(const Names& words) {
  prepare_process();
  Plugin plugin(parse_arguments(words));
  Json hello = hello_of(plugin, words);
  remove_leftovers(getpid());
  hello["protocol"] = kProtocolVersion;
  // This thread, and the one that watches the harness.
  const bool resets = plugin.can_fork() && thread_count() == 2;
  hello["resets"] = resets;
  send_frame(kSocketFd, json_text(hello));
  bool* in_malformed_call = resets ? serve_from_children() : nullptr;
  GuardedArena arena;
  Request request;
  while (const std::optional<std::string> frame = receive_frame(kSocketFd)) {
    if (*frame == kResetFrame) _exit(kReset);
    serve_batch(*frame, plugin, arena, request, in_malformed_call);
  }
  remove_leftovers(getpid());
  _exit(0);
}

}  // namespace
}  // namespace kernfuzz

// An exception from a plugin is left uncaught: the runtime prints it and aborts, which is a
// finding.
int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc < 2 || fcntl(kernfuzz::kArenaFd, F_GETFD) < 0) {
    static_cast<void>(
        std::fputs("kernfuzz starts this program itself; run kernfuzz --help\n", stderr));
    return 2;
  }
  kernfuzz::preload_sanitizer(argv);
  kernfuzz::serve({argv, argv + argc});
}
