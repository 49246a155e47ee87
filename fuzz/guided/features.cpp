#include "fuzz/guided/features.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/cases/axes.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/parameters.hpp"
#include "fuzz/guided/case_bytes.hpp"
#include "properties/generator.hpp"

namespace kernfuzz {
namespace {

int64_t doublings(int64_t size) { return std::bit_width(static_cast<uint64_t>(size)); }

/// 0 at a multiple of the tile, 1 just past one, 2 just short of one, and 3 elsewhere.
int64_t place_in_tile(int64_t size, int64_t tile) {
  const int64_t rest = size % tile;
  return rest <= 1 ? rest : (rest == tile - 1 ? 2 : 3);
}

class FeatureList {
 public:
  Features take() { return std::move(features_); }

  void add_code(const Trace& trace) {
    for (Feature edge = 0; edge < Trace::kCounters; ++edge) {
      // libFuzzer's eight ranges would keep an input for every length of every loop.
      const uint8_t count = trace.counters[edge];
      if (count > 0) features_.push_back(4 * edge + (count < 3 ? count - 1 : (count < 32 ? 2 : 3)));
    }
  }

  void add_condition_pairs(const Domain& domain, const Case& c) {
    const Names held = domain.held(c);
    for (size_t i = 0; i < held.size(); ++i) {
      for (size_t j = 0; j <= i; ++j) add(held[i], {static_cast<int64_t>(hash_text(held[j]))});
    }
  }

  void add_sizes(const Case& c) {
    for (const Axis& axis : axes_of(c)) add_length(axis.name, axis.size);
    for (const WindowSide& side : window_sides(c.op)) {
      if (side.of(c.params) >= 0) add_length(side.name, side.of(c.params));
    }
  }

  void add_magnitudes(const Case& c) {
    for (const auto& [name, tensor] : c.tensors) {
      const double greatest = peak(tensor);
      add(name, {static_cast<int64_t>(tensor.dtype),
                 greatest == 0 ? INT64_MIN : std::clamp(std::ilogb(greatest), -24, 36) / 4});
    }
  }

  void add_traits(const Case& c) {
    if (const auto traits = hooks_or_none(c.op->generator).traits)
      traits(c, [&](std::string_view kind, std::initializer_list<int64_t> numbers) {
        add(kind, numbers);
      });
  }

  // Each step nearer the bound is a new and rare feature, and libFuzzer favours the inputs that
  // have those. So it climbs.
  void add_closeness(const Case& c, double share) {
    const double step = share >= 0.25 ? 48 * share : 2 * std::log2(std::max(share, 0x1p-12));
    add("closeness",
        {static_cast<int64_t>(std::floor(step)), static_cast<int64_t>(c.dtype), c.forward_only()});
  }

 private:
  void add(std::string_view kind, std::initializer_list<int64_t> numbers) {
    uint64_t hash = hash_text(kind);
    for (const int64_t number : numbers) hash = split_mix(hash, number);
    features_.push_back(kCodeFeatures + hash % (kFeatureCount - kCodeFeatures));
  }

  void add_length(std::string_view name, int64_t size) {
    add(name, {0, doublings(size)});
    add(name, {1, size % 8, size > 16});
    for (const int64_t tile : {32, 128}) {
      if (size >= tile - 1) add(name, {tile, place_in_tile(size, tile), size > 2 * tile});
    }
  }

  Features features_;
};

}  // namespace

Features features_of(const Domain& domain, const Case& c, const Verdict& verdict,
                     const std::optional<Trace>& trace) {
  if (!verdict.failures.empty() || !verdict.refusal.empty() || verdict.vacuous() ||
      value_bytes(c) > kMaxKeptBytes) {
    return {};
  }
  FeatureList list;
  if (trace) list.add_code(*trace);
  list.add_condition_pairs(domain, c);
  list.add_sizes(c);
  list.add_magnitudes(c);
  list.add_traits(c);
  list.add_closeness(c, verdict.worst_share);
  return list.take();
}

}  // namespace kernfuzz
