// kernfuzz-worker PLUGIN: loads one plugin and serves calls until the harness goes away.
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <thread>

#include "runner/channel.hpp"
#include "runner/compile.hpp"
#include "runner/coverage.hpp"
#include "runner/guards.hpp"
#include "runner/plugin_call.hpp"
#include "runner/process.hpp"

namespace kernfuzz {
namespace {

// Statuses that a kernel is unlikely to exit with.
constexpr int kReplied = 117;
constexpr int kReset = 118;

using Targets = std::map<std::string, const kernfuzz_target*>;

// Even if the harness is killed while a kernel hangs, no worker is left behind.
void end_with_harness() {
  std::thread([] {
    pollfd socket{kSocketFd, POLLRDHUP, 0};
    while (poll(&socket, 1, -1) <= 0) {
    }
    if (getpgrp() == getpid()) kill(0, SIGKILL);
    _exit(0);
  }).detach();
}

// A sanitizer's runtime must be the first library of a process, so the worker starts again with it.
void preload_sanitizer(char** argv) {
  const Path note = sanitizer_note(argv[1]);
  if (std::error_code error; !exists(note, error)) return;
  const std::string runtime = read_bytes(note);
  const char* preloaded = std::getenv("LD_PRELOAD");
  if (preloaded != nullptr && runtime == preloaded) return;
  setenv("LD_PRELOAD", runtime.c_str(), 1);
  // Only the end of a report is kept, so it should not be the legend.
  setenv("ASAN_OPTIONS", "detect_leaks=0:print_legend=0:malloc_context_size=4", 0);
  setenv("UBSAN_OPTIONS", "halt_on_error=1", 0);
  execv("/proc/self/exe", argv);
}

void prepare_process() {
  for (const int fd : {kSocketFd, kArenaFd}) fcntl(fd, F_SETFD, FD_CLOEXEC);
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));
  // Jobs are the parallelism, and results must not depend on how many cores a machine has.
  for (const char* name : {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"}) {
    setenv(name, "1", 0);
  }
  end_with_harness();
}

Json load(const char* path, Targets& targets) {
  void* library = dlopen(path, RTLD_NOW);
  if (library == nullptr) return {{"error", dlerror()}};
  locate_code(library);
  const auto get =
      reinterpret_cast<decltype(&kernfuzz_get_target)>(dlsym(library, "kernfuzz_get_target"));
  if (get == nullptr)
    return {{"error", "it is not a plugin: it does not export kernfuzz_get_target"}};
  Json list = Json::array();
  for (size_t index = 0; const kernfuzz_target* target = get(index); ++index) {
    if (target->size < sizeof(kernfuzz_target) || target->name == nullptr ||
        target->declaration == nullptr || target->run == nullptr) {
      return {{"error", fmt::format("target {} lacks its size, name, declaration or run", index)}};
    }
    if (!targets.emplace(target->name, target).second) {
      return {{"error", fmt::format("two targets are named {}", target->name)}};
    }
    list.push_back({{"name", target->name}, {"declaration", target->declaration}});
  }
  return {{"targets", list}};
}

int64_t thread_count() {
  const std::filesystem::directory_iterator threads("/proc/self/task");
  return std::distance(begin(threads), end(threads));
}

// Returns in a child, and again in a new one each time that the last is told to reset. So the
// plugin as it was just after loading can be had for a fork, where loading a framework takes a
// second.
void serve_from_children() {
  int status = 0;
  do {
    const pid_t child = fork();
    if (child == 0) return;
    if (child < 0 || waitpid(child, &status, 0) != child) _exit(1);
  } while (WIFEXITED(status) && WEXITSTATUS(status) == kReset);
  if (WIFSIGNALED(status)) {
    static_cast<void>(std::signal(WTERMSIG(status), SIG_DFL));
    static_cast<void>(std::raise(WTERMSIG(status)));
  }
  _exit(WEXITSTATUS(status));
}

// A malformed call may damage the heap. A fork contains that for far less than a new worker costs,
// but is safe only if the plugin has started no thread.
void call_in_isolation(const kernfuzz_target& target, const Json& request, char* arena) {
  const pid_t child = thread_count() == 1 ? fork() : -1;
  if (child <= 0) send_frame(kSocketFd, call_plugin(target, request, arena, child < 0));
  if (child == 0) _exit(kReplied);
  int status = 0;
  if (child < 0 ||
      (waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == kReplied))
    return;
  send_frame(kSocketFd, failure_frame("its process " + ending_text(status)));
}

void serve(const char* path) {
  prepare_process();
  Targets targets;
  Json hello = load(path, targets);
  hello["protocol"] = kProtocolVersion;
  const bool resets = thread_count() == 2;  // this one, and the one that watches the harness
  hello["resets"] = resets;
  send_frame(kSocketFd, json_text(hello));
  if (resets) serve_from_children();
  GuardedArena arena;
  while (const std::optional<std::string> frame = receive_frame(kSocketFd)) {
    const Json request = Json::parse(*frame);
    if (request.contains("reset")) _exit(kReset);
    char* memory = arena.open(request);
    const kernfuzz_target& target = *targets.at(request.at("target").get<std::string>());
    if (request.at("isolate").get<bool>()) {
      call_in_isolation(target, request, memory);
    } else {
      send_frame(kSocketFd, call_plugin(target, request, memory, false));
    }
  }
}

}  // namespace
}  // namespace kernfuzz

// An exception from a plugin is left uncaught: the runtime prints it and aborts, which is a
// finding.
int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 2 || fcntl(kernfuzz::kArenaFd, F_GETFD) < 0) {
    static_cast<void>(
        std::fputs("kernfuzz starts this program itself; run kernfuzz --help\n", stderr));
    return 2;
  }
  kernfuzz::preload_sanitizer(argv);
  kernfuzz::serve(argv[1]);
  _exit(0);
}
