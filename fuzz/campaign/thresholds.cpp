#include "fuzz/campaign/thresholds.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "core/base/error.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "properties/check/variants.hpp"
#include "properties/declare/aim.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kFirstSearch = 256;
constexpr int64_t kLongestPause = 8192;
/// Usual cases meet every size below this.
constexpr int64_t kLeastSize = 32;
/// An axis is not lengthened after a call that cost this much, in the units of `cost_of`.
constexpr int64_t kCostliestProbe = 500'000;
constexpr size_t kMostThresholds = 4;
/// So many terms make the bits of a sum depend on its order.
constexpr int64_t kLongSum = 384;

/// What a call was seen to do: a number for each edge of its code, for its launches, and for bits.
using Observation = std::set<uint64_t>;

/// Two sizes of an axis, and what only the greater one showed.
struct Bracket {
  Case base;
  std::string_view axis;
  int64_t below;
  int64_t above;
  Observation gained;
};

class Prober {
 public:
  Prober(Job& job, const Target& target, const Domain& domain, Seconds timeout,
         const std::function<bool()>& stop)
      : job_(job), target_(target), domain_(domain), timeout_(timeout), stop_(stop) {}

  std::vector<FailedProbe> failures() && { return std::move(failing_); }

  /// Whether the kernel runs it. Learns whether its bits repeat, and whether they are all there is.
  bool takes(const Case& base) {
    const std::optional<Observation> first = observe(base, true);
    bits_repeat_ = first && first == observe(base, true);
    return first.has_value();
  }

  std::vector<Bracket> brackets(Case base, const Axis& axis) {
    if (is_independent(base.op, axis) && !sees_code_) base = with_telling_bits(base, axis.name);
    std::vector<Bracket> found;
    std::optional<Observation> last;
    int64_t last_size = 0;
    cost_ = 0;
    // Batches and heads are compared with a GPU's count of multiprocessors, which is over 100.
    const AxisInfo& info = *find_axis(base.op, axis.name);
    const int64_t most =
        info.usual_most > 0 ? info.usual_most * (info.is_independent ? 4 : 1) : kMaxElements;
    for (int64_t wish = kLeastSize; cost_ < kCostliestProbe && wish <= most; wish *= 2) {
      const int64_t size = rule(axis.name).snap(wish);
      if (size == last_size) continue;
      std::optional<Observation> seen = observe_at(base, axis.name, size);
      if (!seen) break;
      Observation gained;
      if (last) std::ranges::set_difference(*seen, *last, std::inserter(gained, gained.end()));
      if (!gained.empty()) found.push_back({base, axis.name, last_size, size, std::move(gained)});
      std::tie(last, last_size) = std::pair(std::move(seen), size);
    }
    return found;
  }

  /// Thresholds are mostly at a power of two or next to one, so the ends are tried first.
  Threshold bisect(Bracket b) {
    const SizeRule sizes = rule(b.axis);
    for (int step = 0; sizes.snap(b.above - 1) > b.below; ++step) {
      int64_t size = sizes.snap(step == 1 ? b.below + sizes.multiple_of : (b.below + b.above) / 2);
      if (step == 0 || size <= b.below) size = sizes.snap(b.above - 1);
      const std::optional<Observation> seen = observe_at(b.base, b.axis, size);
      if (!seen) break;
      (std::ranges::includes(*seen, b.gained) ? b.above : b.below) = size;
    }
    return {std::string(b.axis), b.below, b.above};
  }

 private:
  SizeRule rule(std::string_view axis) const { return domain_.declaration().size_rule(axis); }

  std::optional<Case> sized(const Case& base, std::string_view axis, int64_t size) const {
    Case c = resized(base, axis, size);
    const std::string_view twin = twin_of(c.op, axis);
    if (!domain_.admits(c) && !twin.empty() && is_valid(c) &&
        std::ranges::count(axes_of(c), twin, &Axis::name) > 0)
      c = resized(c, twin, size);
    return domain_.admits(c) ? std::optional(std::move(c)) : std::nullopt;
  }

  /// With many different entries along the axis, and a long sum in each.
  Case with_telling_bits(Case base, std::string_view along) const {
    base = sized(base, along, rule(along).snap(kLeastSize)).value_or(base);
    std::vector<Axis> axes = axes_of(base);
    std::erase_if(axes, [&](const Axis& axis) {
      const AxisInfo* info = find_axis(base.op, axis.name);
      return info == nullptr || info->is_independent || !info->is_tiled;
    });
    const std::optional<Case> longer =
        axes.empty() ? std::nullopt
                     : sized(base, axes.back().name, rule(axes.back().name).snap(kLongSum));
    return with_plain_values(longer.value_or(base), 1);
  }

  std::optional<Observation> observe_at(const Case& base, std::string_view axis, int64_t size) {
    const std::optional<Case> c = sized(base, axis, size);
    // Along any other axis, the right values change too.
    return c ? observe(*c, bits_repeat_ && find_axis(base.op, axis)->is_independent) : std::nullopt;
  }

  std::optional<Observation> observe(const Case& c, bool with_bits) {
    if (stop_()) return std::nullopt;
    std::optional<Trace> trace;
    std::optional<Reply> reply;
    Subject subject = job_.subject(target_, timeout_);
    keep_trace(subject, job_, target_, trace);
    subject.call = [&, plain = subject.call](const Case& called, MemorySetup setup) {
      return reply ? plain(called, setup) : reply.emplace(plain(called, setup));
    };
    Verdict verdict = examine_target(target_, subject, c, {});
    if (!verdict.failures.empty()) failing_.emplace_back(c, std::move(verdict));
    if (!reply || reply->any_fault() || !reply->has_results()) return std::nullopt;
    cost_ = cost_of(c, {.instructions = reply->work ? 4 * reply->work->instructions : 0});
    Observation evidence;
    for (size_t edge = 0; trace && edge < Trace::kCounters; ++edge) {
      if (trace->counters[edge] != 0) evidence.insert(edge);
    }
    if (reply->work) evidence.insert(split_mix(reply->work->launch_hash, 0));
    sees_code_ = !evidence.empty();
    if (with_bits && !sees_code_) evidence.insert(corner_hash(reply->results.outputs.at("out")));
    return evidence;
  }

  /// Of the corner that stays where it is, whichever axis grows past `kLeastSize`.
  static uint64_t corner_hash(const Tensor& out) {
    const int64_t width = out.shape.back();
    uint64_t hash = 0;
    for (int64_t row = 0; row < kLeastSize && row * width < std::ssize(out.values); ++row) {
      for (int64_t j = 0; j < std::min(width, kLeastSize); ++j)
        hash = split_mix(hash, std::bit_cast<uint32_t>(out.values[row * width + j]));
    }
    return hash;
  }

  Job& job_;
  const Target& target_;
  const Domain& domain_;
  Seconds timeout_;
  const std::function<bool()>& stop_;
  bool bits_repeat_ = false;
  bool sees_code_ = false;
  int64_t cost_ = 0;  ///< Of the last call.
  std::vector<FailedProbe> failing_;
};

std::optional<Case> small_case(Prober& prober, const Domain& domain, uint64_t seed) {
  constexpr int64_t kAttempts = 8;
  for (int64_t number = 0; number < kAttempts; ++number) {
    Case c = with_plain_values(case_of(domain, Inputs::ordinary, seed, {number}), seed);
    if (!main_input(c).values.empty() && domain.admits(c) && prober.takes(c)) return c;
  }
  return std::nullopt;
}

void add_cases_beside(const Threshold& threshold, const Domain& domain, bool checks_bits,
                      Draw& draw, std::vector<GivenCase>& cases) {
  constexpr int64_t kPastTheSmallCases = 1024;
  // Another order of a sum changes its bits in only some rows, and only if its terms are many and
  // inexact. A tight case has a second long axis.
  constexpr int kTriesAtOtherBits = 5;
  const auto add = [&](int64_t size, Purpose purpose) -> Case& {
    const Aim aim{.sizes = {{threshold.axis, {.values = {size}}}}};
    cases.push_back({case_of(aimed_domains(domain, aim).front(), Inputs::ordinary, draw.bits(),
                             {kPastTheSmallCases, 0, purpose}),
                     {Check::out_of_bounds, Check::batch_invariant}});
    return cases.back().c;
  };
  try {
    for (const int64_t size : {threshold.from, threshold.below}) {
      add(size, Purpose::usual);
      add(size, Purpose::tight);
    }
    for (int i = 0; i < (checks_bits ? kTriesAtOtherBits : 1); ++i) {
      Case& c = add(threshold.from, Purpose::tight);
      if (Case plain = with_plain_values(c, draw.bits()); domain.admits(plain))
        c = std::move(plain);
    }
  } catch (const InputError&) {
    return;  // the generator cannot give that size beside what the target requires
  }
}

}  // namespace

bool is_search_due(int64_t drawn, int64_t searched_at) {
  return drawn >= std::clamp(4 * searched_at, kFirstSearch, searched_at + kLongestPause);
}

ThresholdSearch search_thresholds(Job& job, const Target& target, const Domain& domain,
                                  uint64_t seed, Seconds timeout,
                                  const std::function<bool()>& stop) {
  // The code that a call reaches may depend on earlier calls, which depend on the count of jobs.
  if (Worker& worker = job.worker(target.command); worker.trace() != nullptr) worker.restart();
  Prober prober(job, target, domain, timeout, stop);
  const std::optional<Case> base = small_case(prober, domain, seed);
  const std::vector<Axis> axes = base ? axes_of(*base) : std::vector<Axis>{};
  std::vector<Bracket> brackets;
  for (const Axis& axis : axes) {
    const AxisInfo* info = find_axis(base->op, axis.name);
    if (info == nullptr || axis.size == 0 || std::ranges::count(axes, axis.name, &Axis::name) > 1)
      continue;
    // A kernel that is compiled for each length has a threshold at every doubling.
    if (!info->is_independent && target.compiled->count() > 0) continue;
    std::ranges::move(prober.brackets(*base, axis), std::back_inserter(brackets));
  }
  Draw draw{rc::Random(seed)};
  draw.shuffle(brackets);
  ThresholdSearch search;
  for (Bracket& bracket : std::span(brackets).first(std::min(brackets.size(), kMostThresholds)))
    search.thresholds.push_back(prober.bisect(std::move(bracket)));
  search.failures = std::move(prober).failures();
  const Declaration& declared = domain.declaration();
  for (const Threshold& threshold : search.thresholds) {
    const bool checks_bits = contains(declared.promises, name_of(Check::batch_invariant)) &&
                             find_axis(declared.op, threshold.axis)->is_independent;
    add_cases_beside(threshold, domain, checks_bits, draw, search.cases);
  }
  return search;
}

}  // namespace kernfuzz
