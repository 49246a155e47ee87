// Each stage that a case goes through.
//
// A name that ends in an op runs over the same generated cases, and counts cases per second. Any
// other gives one case's shape.
#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <unistd.h>

#include <ctime>
#include <fstream>

#include "core/cases/case_file.hpp"
#include "core/runner/memory_watch.hpp"
#include "fuzz/campaign/catalog.hpp"
#include "oracles/attention/matrix.hpp"
#include "properties/generate/generators.hpp"

namespace kernfuzz {
namespace {

using benchmark::DoNotOptimize;
using benchmark::State;

constexpr Seconds kTimeout{60};
constexpr int64_t kCases = 500;
/// The first cases of a seed are all small.
constexpr int64_t kFirstCase = 1000;

/// A `cpu.*` target, some cases for it, and its results on them.
struct Workload {
  explicit Workload(const Op* op)
      : target(Catalog(KERNFUZZ_BUILD_DIR).resolve({fmt::format("cpu.{}", name_of(op))}, job)[0]) {
    for (int64_t i = 0; i < kCases; ++i) {
      cases.push_back(target.domain.as_called(generate(i)));
      results.push_back(job.subject(target, kTimeout).call(cases.back(), {}).results);
    }
  }
  Case generate(int64_t i) const {
    return case_of(target.domain, Inputs::ordinary, 1, {kFirstCase + i});
  }
  Expected oracle(int64_t i, Method method) const {
    return run_oracle(cases[i], target.domain.declaration().precision,
                      OracleRequest{.method = method});
  }

  Job job;
  Target target;
  std::vector<Case> cases;
  std::vector<Results> results;
};

template <typename Work>
Seconds time_of(Work work) {
  const auto start = Clock::now();
  DoNotOptimize(work());
  return Clock::now() - start;
}

template <typename... Arguments>
auto* add(const std::string& name, const Arguments&... arguments) {
  return benchmark::RegisterBenchmark(name.c_str(), arguments...)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

/// `stage` returns the time that it took for one case.
void add_stage(const char* name, Seconds (*stage)(Workload&, int64_t)) {
  for (const Op& op : all_ops()) {
    add(fmt::format("{}/{}", name, op.name), [&op, stage](State& state) {
      Workload workload(&op);
      while (state.KeepRunningBatch(kCases)) {
        Seconds total{0};
        for (int64_t i = 0; i < kCases; ++i) total += stage(workload, i);
        state.SetIterationTime(total.count());
      }
      state.SetItemsProcessed(state.iterations());
    });
  }
}

void add_stages() {
  add_stage("generate",
            [](Workload& w, int64_t i) { return time_of([&] { return w.generate(i); }); });
  add_stage("oracle", [](Workload& w, int64_t i) {
    return time_of([&] { return w.oracle(i, Method::fastest); });
  });
  add_stage("plain_oracle", [](Workload& w, int64_t i) {
    return time_of([&] { return w.oracle(i, Method::plain); });
  });
  add_stage("judge", [](Workload& w, int64_t i) {
    Expected expected = w.oracle(i, Method::fastest);
    return time_of([&] {
      return judge(w.cases[i], w.target.domain.declaration(), w.results[i], std::move(expected));
    });
  });
  add_stage("round_trip", [](Workload& w, int64_t i) {
    Reply reply;
    const Seconds all = time_of([&] {
      reply = w.job.subject(w.target, kTimeout).call(w.cases[i], {});
      return reply.seconds;
    });
    return all - Seconds(reply.seconds.value_or(0));
  });
  add_stage("kernel", [](Workload& w, int64_t i) {
    return Seconds(w.job.subject(w.target, kTimeout).call(w.cases[i], {}).seconds.value_or(0));
  });
}

Case attention_case(int length) {
  return parse_case_file(
             fmt::format(R"({{"format": 1, "op": "attention", "dtype": "bf16", "tensors": {{
      "q": {{"shape": [1, 1, {0}, 64]}}, "k": {{"shape": [1, 1, {0}, 64]}},
      "v": {{"shape": [1, 1, {0}, 64]}}}}}})",
                         length))
      .content;
}

void oracle_of(State& state, const Case& c, Method method) {
  const OracleRequest request{.method = method};
  for ([[maybe_unused]] auto iteration : state)
    state.SetIterationTime(time_of([&] { return run_oracle(c, {}, request); }).count());
}

/// Values and bounds share their passes over a row, but not their matrix products.
template <typename T>
void products(State& state, int count) {
  Matrix<T> left;
  Matrix<T> right;
  Matrix<T> sums;
  left.make_zero(512, 512);
  right.make_zero(512, 64);
  sums.make_zero(512, 64);
  for ([[maybe_unused]] auto iteration : state) {
    state.SetIterationTime(time_of([&] {
                             for (int i = 0; i < count; ++i)
                               multiply({512, 64, 512}, left.from(0, 0), right.from(0, 0),
                                        sums.from(0, 0), Into::add);
                             return sums[0];
                           }).count());
  }
}

Target emulated_target(const std::string& name, const std::string& arch, Job& job) {
  const Catalog catalog(KERNFUZZ_BUILD_DIR, {}, {.device = "emulated", .arch = arch});
  return catalog.resolve({name}, job).front();
}

/// The CPU time that these processes take for it.
template <typename Work>
Seconds cpu_time_of(const std::vector<pid_t>& processes, Work work) {
  const auto so_far = [&] {
    Seconds total{0};
    for (const pid_t pid : processes) {
      clockid_t clock{};
      timespec time{};
      if (clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0)
        total += std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
    }
    return total;
  };
  const Seconds before = so_far();
  DoNotOptimize(work());
  return so_far() - before;
}

/// An emulated call, with all its checks on, is a whole round trip through the worker.
void executor(State& state, const std::string& name, const std::string& arch, const Case& given) {
  Job job;
  const Target target = emulated_target(name, arch, job);
  const Case c = target.domain.as_called(given);
  const Subject subject = job.subject(target, kTimeout);
  const Reply first = subject.call(c, {});  // translates the kernels
  if (!first.has_results() || !first.work) return state.SkipWithError("the call failed");
  const std::vector<pid_t> all = family_of(getpid());
  const OracleRequest plainly{.method = Method::plain};
  Seconds emulated{0};
  Seconds tuned{0};
  Seconds plain{0};
  for ([[maybe_unused]] auto iteration : state) {
    const Seconds call = cpu_time_of(all, [&] { return subject.call(c, {}); });
    tuned += cpu_time_of(all, [&] { return run_oracle(c, {}); });
    plain += cpu_time_of(all, [&] { return run_oracle(c, {}, plainly); });
    emulated += call;
    state.SetIterationTime(call.count());
  }
  const auto instructions = static_cast<double>(first.work->instructions);
  state.counters["vs_oracle"] = emulated / tuned;
  state.counters["vs_plain_oracle"] = emulated / plain;
  state.counters["warp_instructions"] = instructions;
  state.counters["per_second"] = instructions * state.iterations() / emulated.count();
}

/// The most that any process which this one started has had resident.
double peak_bytes_of_workers() {
  double kib = 0;
  for (const pid_t pid : family_of(getpid())) {
    std::ifstream status(fmt::format("/proc/{}/status", pid));
    for (std::string word; pid != getpid() && status >> word;) {
      if (word == "VmHWM:" && status >> word) kib = std::max(kib, std::stod(word));
    }
  }
  return 1024 * kib;
}

/// How far one emulated call raises the worker's peak, after a small one has loaded the kernels.
void executor_memory(State& state, const std::string& arch, int length) {
  Job job;
  const Target target = emulated_target("cuda.attention", arch, job);
  const Subject subject = job.subject(target, kTimeout);
  Reply reply = subject.call(target.domain.as_called(attention_case(64)), {});
  const double before = peak_bytes_of_workers();
  const Case c = target.domain.as_called(attention_case(length));
  for ([[maybe_unused]] auto iteration : state) {
    const auto start = Clock::now();
    reply = subject.call(c, {});
    state.SetIterationTime(Seconds(Clock::now() - start).count());
  }
  if (!reply.has_results()) return state.SkipWithError("the call failed");
  const double tensor_bytes = 8.0 * length * 64 * 2;  // Q, K, V, the output and their gradients
  state.counters["added_bytes"] = peak_bytes_of_workers() - before;
  state.counters["vs_tensors"] = state.counters["added_bytes"] / tensor_bytes;
}

/// PyTorch's own kernel beside ours: what Python, ATen and the stand-ins add to an emulated call.
void cuda_pytorch(State& state, const std::string& python, const Case& given) {
  Job job;
  const std::vector<Target> targets = Catalog(KERNFUZZ_BUILD_DIR, {}, {python, "emulated"})
                                          .resolve({"pytorch.layer_norm", "cuda.layer_norm"}, job);
  const Subject theirs = job.subject(targets[0], kTimeout);
  const Subject ours = job.subject(targets[1], kTimeout);
  const Case c = targets[0].domain.as_called(given);
  const Reply their_first = theirs.call(c, {});
  const Reply our_first = ours.call(c, {});
  if (!their_first.has_results() || !our_first.has_results())
    return state.SkipWithError("a call failed");
  Seconds their_time{0};
  Seconds our_time{0};
  for ([[maybe_unused]] auto iteration : state) {
    const Seconds call = time_of([&] { return theirs.call(c, {}); });
    our_time += time_of([&] { return ours.call(c, {}); });
    their_time += call;
    state.SetIterationTime(call.count());
  }
  const auto instructions = [](const Reply& reply) {
    return static_cast<double>(reply.work.value_or(EmulatedWork{}).instructions);
  };
  state.counters["vs_cuda_layer_norm"] = their_time / our_time;
  state.counters["instruction_ratio"] = instructions(their_first) / instructions(our_first);
}

void add_cuda_pytorch(const std::string& python) {
  for (const std::string dtype : {"fp32", "bf16"}) {
    Case c = parse_case_file(R"({"format": 1, "op": "layer_norm", "dtype": ")" + dtype + R"(",
        "tensors": {"x": {"shape": [64, 1024]}, "weight": {"shape": [1024]},
                    "bias": {"shape": [1024]}}})")
                 .content;
    add("cuda_pytorch/layer_norm/64x1024/" + dtype + "/train", cuda_pytorch, python, c);
    c.call.gradients.emplace();
    add("cuda_pytorch/layer_norm/64x1024/" + dtype + "/forward", cuda_pytorch, python, c);
  }
}

void add_emulated_cases() {
  add("executor/layer_norm/1x5120/forward", executor, "cuda.layer_norm_5120", "sm_80",
      parse_case_file(R"({"format": 1, "op": "layer_norm", "dtype": "bf16",
          "call": {"gradients": []}, "tensors": {"x": {"shape": [1, 5120]}}})")
          .content);
  add("executor/attention/128x128x64/train", executor, "cuda.attention", "sm_80",
      attention_case(128));
  Case c = attention_case(512);
  add("executor/attention/512x512x64/train", executor, "cuda.attention", "sm_80", c);
  add("executor/attention/512x512x64/train/sm_90", executor, "cuda.attention", "sm_90", c);
  c.call.gradients.emplace();
  add("executor/hopper_attention/512x512x64/forward", executor, "cuda.hopper_attention", "sm_90",
      c);
  for (const int length : {512, 5120}) {
    add(fmt::format("executor_memory/attention/{0}x{0}x64/train", length), executor_memory, "sm_80",
        length)
        ->Iterations(1);
  }
}

void add_single_cases() {
  add("oracle/attention/512x512x64", oracle_of, attention_case(512), Method::fastest);
  add("plain_oracle/attention/512x512x64", oracle_of, attention_case(512), Method::plain);
  add("values/attention/512x512x64", products<double>, 6);
  add("bounds/attention/512x512x64", products<float>, 10);
  if (!KERNFUZZ_HAVE_CUDA) return;
  add_emulated_cases();
  if (const std::string python = variable("KERNFUZZ_CUDA_PYTHON"); !python.empty())
    add_cuda_pytorch(python);
}

}  // namespace
}  // namespace kernfuzz

int main(int argc, char** argv) {
  kernfuzz::keep_freed_memory();
  kernfuzz::add_stages();
  kernfuzz::add_single_cases();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
