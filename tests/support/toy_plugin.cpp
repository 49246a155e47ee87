// A plain RMSNorm, and versions of it that misbehave in ways that the harness must survive.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <kernfuzz/target.hpp>
#include <vector>

namespace {

using kernfuzz::KernelCall;

constexpr const char* kDeclaration =
    R"({"op": "rms_norm", "dtypes": ["fp32"], "takes": ["weight", "strides", "offsets"], "precision": {"lanes": 1},
        "promises": ["repeatable", "batch_invariant"], "sizes": {"rows": {"max": 200}, "width": {"max": 200}}})";

const pid_t loader = getpid();

int64_t rows(const KernelCall& call) { return call.input("x").size(0); }
int64_t width(const KernelCall& call) { return call.input("x").size(1); }

void rms_norm(const KernelCall& call, int64_t row_count) {
  const float* weight = call.input("weight");
  for (int64_t r = 0; r < row_count; ++r) {
    const float* x = call.input("x").data<float>() + r * call.input("x").stride(0);
    float* out = call.output("out").data<float>() + r * call.output("out").stride(0);
    float squares = 0;
    for (int64_t i = 0; i < width(call); ++i) squares += x[i] * x[i];
    const float rstd =
        1 / std::sqrt(squares / static_cast<float>(width(call)) + call.number("eps"));
    for (int64_t i = 0; i < width(call); ++i)
      out[i] = x[i] * rstd * (weight != nullptr ? weight[i] : 1);
  }
}

void add(const char* name, void (*afterwards)(const KernelCall&)) {
  kernfuzz::add_target(name, kDeclaration, [afterwards](const KernelCall& call) {
    rms_norm(call, rows(call));
    afterwards(call);
  });
}

bool add_all() {
  add("correct", [](const KernelCall&) {});
  add("crashes", [](const KernelCall& call) {
    if (width(call) <= 4 || !call.input("weight")) return;
    std::puts("last words \x1b[2J");
    std::abort();
  });
  add("exits", [](const KernelCall& call) {
    if (rows(call) > 2) _exit(0);
  });
  add("hangs", [](const KernelCall& call) {
    while (rows(call) > 2) pause();
  });
  add("throws", [](const KernelCall& call) { call.number("no_such_parameter"); });
  add("refuses", [](const KernelCall&) { throw kernfuzz::Refusal("not today"); });
  add("chatters", [](const KernelCall&) { std::puts(std::string(200'000, 'x').c_str()); });
  add("two_faults", [](const KernelCall& call) {
    float* out = call.output("out");
    if (call.input("weight")) out[0] = out[0] * 2 + 1;
    if (rows(call) > 20 && call.input("x").stride(0) != width(call)) out[0] = out[0] * 2 + 1;
  });
  add("flaky", [](const KernelCall& call) {
    static int calls = 0;
    if (++calls == 2) call.output("out").data<float>()[0] = NAN;
  });
  add("one_in_three", [](const KernelCall& call) {
    static int calls = 0;
    if (++calls % 3 == 0 && width(call) > 4) call.output("out").data<float>()[0] = NAN;
  });
  add("reads_scratch", [](const KernelCall& call) {
    call.output("out").data<float>()[0] += *call.scratch<float>(1);
  });
  return true;
}

float* end_of_out(const KernelCall& call) {
  return call.output("out").data<float>() + rows(call) * width(call);
}

void nudge(float& value) { value = std::nextafter(value, INFINITY); }

bool add_those_that_break_a_property() {
  add("writes_past_out", [](const KernelCall& call) { *end_of_out(call) = 0; });
  add("reads_past_out", [](const KernelCall& call) {
    std::ignore = +*static_cast<volatile float*>(end_of_out(call));
  });
  add("reads_before_out",
      [](const KernelCall& call) { std::ignore = +call.output("out").data<volatile float>()[-1]; });
  add("writes_in_a_gap", [](const KernelCall& call) {
    if (rows(call) > 1 && call.input("x").stride(0) > width(call))
      call.input("x").data<float>()[width(call)] = 0;
  });
  add("overruns_scratch", [](const KernelCall& call) { call.scratch<float>(3)[3] = 0; });
  add("changes_x", [](const KernelCall& call) { nudge(*call.input("x").data<float>()); });
  add("swallows_nan", [](const KernelCall& call) {
    std::replace_if(
        call.output("out").data<float>(), end_of_out(call), [](float v) { return std::isnan(v); },
        0.0F);
  });
  add("mixes_rows", [](const KernelCall& call) {
    if (std::isnan(*call.input("x").data<float>())) end_of_out(call)[-1] = NAN;
  });
  add("trusts_scratch", [](const KernelCall& call) {
    end_of_out(call)[-1] += std::fmax(*call.scratch<float>(1), 0.0F);
  });
  add("drifts", [](const KernelCall& call) {
    static int calls = 0;
    if (++calls % 2 == 0) nudge(end_of_out(call)[-1]);
  });
  add("depends_on_the_batch", [](const KernelCall& call) {
    if (rows(call) > 1) nudge(end_of_out(call)[-1]);
  });
  add("remembers_eps", [](const KernelCall& call) {
    static const float first = call.number("eps");
    if (first != call.number("eps")) end_of_out(call)[-1] = NAN;
  });
  return true;
}

void hoard(size_t megabytes) {
  static std::vector<std::vector<char>> kept;
  kept.emplace_back(megabytes << 20U, 1);
}

// What is wrong with `chosen` is chosen when it is run, as if by a patch to one kernel.
void add_chosen_faults(const KernelCall& call) {
  const char* names = std::getenv("TOY_FAULTS");
  const auto has = [&](const char* name) {
    return names != nullptr && std::strstr(names, name) != nullptr;
  };
  const bool strided = call.input("x").stride(0) != width(call);
  if ((has("weight") && call.input("weight")) || (has("strides") && strided && rows(call) > 20) ||
      (has("tall") && rows(call) > 40) || (has("short") && rows(call) > 15)) {
    float* out = call.output("out");
    out[0] = std::abs(out[0]) * 2 + 1;
  }
}

bool add_those_for_long_runs() {
  add("chosen", add_chosen_faults);
  add("leaks", [](const KernelCall&) { hoard(1); });
  add("eats_memory", [](const KernelCall& call) {
    while (call.input("weight")) hoard(1);
  });
  return true;
}

[[maybe_unused]] const bool added =
    add_all() && add_those_for_long_runs() && add_those_that_break_a_property();

}  // namespace

KERNFUZZ_TARGET("skips_a_row", kDeclaration, call) {
  rms_norm(call, rows(call) == 7 ? 6 : rows(call));
}

KERNFUZZ_TARGET("never_validates", R"({"op": "rms_norm", "dtypes": ["fp32"], "takes": ["weight"],
    "precision": {"lanes": 1}, "promises": ["validates"]})",
                call) {
  rms_norm(call, rows(call));
}

// A weight that is one too long damages it for good, and a longer one kills it.
KERNFUZZ_TARGET("harmed_by_long_weights", R"({"op": "rms_norm", "dtypes": ["fp32"],
    "takes": ["weight"], "precision": {"lanes": 1}, "promises": ["validates"]})",
                call) {
  static bool damaged = false;
  const int64_t excess = call.input("weight") ? call.input("weight").size(0) - width(call) : 0;
  if (excess > 1) std::abort();
  if (excess < 0) throw kernfuzz::Refusal("loaded by " + std::to_string(loader));
  damaged = damaged || excess > 0;
  if (!damaged) rms_norm(call, rows(call));
}

KERNFUZZ_TARGET("misdeclared", R"({"op": "rms_norm", "dtypes": ["fp64"]})", call) {}

namespace {

constexpr const char* kInPlaceDeclaration =
    R"({"op": "rms_norm", "dtypes": ["fp32"], "takes": ["weight", "strides", "huge_strides", "offsets"],
        "in_place": {"out": "x"}, "precision": {"lanes": 1},
        "promises": ["repeatable", "batch_invariant"], "sizes": {"rows": {"max": 200}, "width": {"max": 200}}})";

void add_in_place(const char* name, void (*afterwards)(const KernelCall&, float* x)) {
  kernfuzz::add_target(name, kInPlaceDeclaration, [afterwards](const KernelCall& call) {
    if (call.output("out").data<void>() != call.input("x").data<void>())
      throw std::logic_error("out is not x");
    rms_norm(call, rows(call));
    afterwards(call, call.input("x"));
  });
}

bool add_those_in_place() {
  add_in_place("in_place", [](const KernelCall&, float*) {});
  add_in_place("in_place_writes_after_a_row",
               [](const KernelCall& call, float* x) { x[width(call)] = 0; });
  add_in_place("in_place_changes_weight", [](const KernelCall& call, float*) {
    if (call.input("weight")) nudge(*call.input("weight").data<float>());
  });
  return true;
}

[[maybe_unused]] const bool added_in_place = add_those_in_place();

}  // namespace

// For an op that tests/core/arena_test.cpp defines. No declaration can name that.
KERNFUZZ_TARGET("copies_codes", kDeclaration, call) {
  const auto codes = call.input("codes");
  const auto counts = call.input("counts");
  if (codes.dtype() != "fp4_e2m1" || call.output("out").dl().dtype.bits != 4)
    throw std::logic_error("the codes are not FP4");
  std::copy_n(codes.data<uint8_t>(), (codes.count() + 1) / 2, call.output("out").data<uint8_t>());
  for (int64_t i = 0; i < counts.count(); ++i)
    call.output("out_counts").data<int32_t>()[i] = counts.data<int32_t>()[i * counts.stride(0)];
}
