#include "fuzz/guided/hints.hpp"

#include <algorithm>
#include <bit>

#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"
#include "properties/generate/mutate_steps.hpp"

namespace kernfuzz {
namespace {

// Smaller values are met by every loop counter, and larger constants are not sizes.
constexpr int64_t kLeastTellingSize = 3;
constexpr int64_t kGreatestHint = 1 << 17;

int64_t size_near(int64_t constant, int64_t size, Draw& draw) {
  // What was compared may have been the size's remainder.
  const auto period = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(constant) + 1));
  if (size > period && draw.chance(0.5)) return size / period * period + constant;
  return constant + draw.one_of<int64_t>({0, 0, 0, 0, 1, -1});
}

}  // namespace

std::vector<Hint> hints_in(const Case& c, const Trace& trace) {
  std::vector<std::pair<std::string_view, int64_t>> sizes;
  for (const Axis& axis : axes_of(c)) sizes.emplace_back(axis.name, axis.size);
  const std::vector<WindowSide> sides = window_sides(c.op);
  for (const WindowSide& side : sides) sizes.emplace_back(side.name, side.of(c.params));
  std::vector<Hint> hints;
  for (const auto& [constant, value] : trace.comparisons) {
    if (value < kLeastTellingSize || constant < 1 || constant > kGreatestHint) continue;
    // Where two sizes are equal, it is not known which was meant.
    const auto has_it = [wanted = value](const auto& size) { return size.second == wanted; };
    if (std::ranges::count_if(sizes, has_it) == 1)
      hints.push_back({std::string(std::ranges::find_if(sizes, has_it)->first), constant});
  }
  return hints;
}

std::optional<Case> with_hint(const Domain& domain, Case c, const Hint& hint, Draw& draw) {
  const std::vector<Axis> axes = axes_of(c);
  const auto axis = std::ranges::find(axes, hint.size, &Axis::name);
  const std::vector<WindowSide> sides = window_sides(c.op);
  const auto side = std::ranges::find(sides, hint.size, &WindowSide::name);
  if (axis != axes.end()) {
    Recipe recipe(rc::Random(draw.bits()), domain.declaration(), 0, false);
    set_axis_size(recipe, c, *axis, size_near(hint.constant, axis->size, draw));
    if (!is_valid(c)) store_broadcast_tensors(c);
  } else if (side != sides.end()) {
    side->of(c.params) = size_near(hint.constant, 0, draw);
  } else {
    return std::nullopt;
  }
  return domain.admits(c) ? std::optional(std::move(c)) : std::nullopt;
}

}  // namespace kernfuzz
