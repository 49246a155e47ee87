#include "properties/shrink/shrink_further.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "core/cases/schema.hpp"
#include "properties/generate/draw.hpp"

namespace kernfuzz {
namespace {

// Every size up to this is tried; beyond it, those near a multiple of a large tile.
constexpr int64_t kEverySize = 1024;
// New values are tried at each rung of sizes until they have filled this many elements.
constexpr int64_t kElementsPerRung = 1 << 19;
constexpr int64_t kMostTriesPerRung = 1024;
constexpr size_t kMostLiterals = 32;

enum class Piece : uint8_t { start, end, spread };

Case piece_of(const Case& c, size_t axis_index, int64_t size, Piece piece) {
  const std::vector<Axis> axes = axes_of(c);
  const Axis& axis = axes[axis_index];
  Indices kept = index_range(0, size);
  for (int64_t& i : kept) {
    if (piece == Piece::end) i += axis.size - size;
    if (piece == Piece::spread) i = size == 1 ? axis.size / 2 : i * (axis.size - 1) / (size - 1);
  }
  const Case result = keep(c, axis, kept);
  const std::string_view twin = leading_twin(c.op, axis.name);
  return !twin.empty() && size_of(axes, twin) == axis.size ? keep(result, twin, kept) : result;
}

bool is_worth_a_try(int64_t size) {
  const auto tile = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 8);
  return size <= kEverySize || (size + 1) % tile <= 2;
}

// Moves the values to another level, at which they round differently, and keeps their pattern or
// deals it out again.
void perturb(Draw& draw, const Tensor& source, Tensor& tensor) {
  const double top = peak(source);
  if (tensor.values.empty()) return;
  const bool deal = draw.chance(0.5);
  const double shift = draw.chance(0.7) ? top * (draw.fraction() - 0.5) : 0;
  const double scale = draw.chance(0.5) ? draw.magnitude(-1, 4) : 1;
  const auto [least, most] = std::ranges::minmax(source.values);
  const float rare = draw.one_of({least, most});
  const int64_t count = std::ssize(tensor.values);
  const int64_t rare_count = draw.logarithmic(count);
  for (int64_t i = 0; i < count; ++i) {
    float& value = tensor.values[i];
    if (deal) value = i < rare_count ? rare : (rare == least ? most : least);
    if (std::isfinite(value)) value = saturate(tensor.dtype, (value + shift) * scale);
  }
}

class FurtherSearch {
 public:
  FurtherSearch(const Domain& domain, const std::function<bool(const Case&)>& still_fails,
                const std::function<bool()>& stop)
      : domain_(domain), still_fails_(still_fails), stop_(stop) {}

  std::optional<Case> smaller(const Case& c) {
    const Simplifier start(domain_, c);
    for (const auto search : {&FurtherSearch::each_size, &FurtherSearch::other_values}) {
      const std::vector<Axis> axes = axes_of(c);
      for (size_t a = 0; a < axes.size(); ++a) {
        if (std::optional<Case> found = (this->*search)(start, a, axes[a])) return found;
      }
    }
    return std::nullopt;
  }

  /// Rounds each distinct value, wherever it stands, to as few digits as keep the failure.
  Case with_short_literals(Case c) const {
    for (const auto& [name, tensor] : Tensors(c.tensors)) {
      std::set<float> distinct;
      for (const float value : tensor.values) {
        if (std::isfinite(value) && distinct.size() <= kMostLiterals) distinct.insert(value);
      }
      if (distinct.size() > kMostLiterals) continue;
      for (const float value : distinct) shorten(c, name, value);
    }
    return c;
  }

 private:
  std::optional<Case> attempt(const Simplifier& start, const Edit& edit) const {
    std::optional<Case> candidate = start.apply(edit);
    return candidate && still_fails_(*candidate) ? candidate : std::nullopt;
  }

  std::optional<Case> each_size(const Simplifier& start, size_t index, const Axis& axis) {
    const SizeRule rule = domain_.declaration().size_rule(axis.name);
    for (int64_t size = 1; size < axis.size && !stop_(); ++size) {
      if (!rule.allows(size) || !is_worth_a_try(size)) continue;
      for (const Piece piece : {Piece::start, Piece::end, Piece::spread}) {
        const auto cut = [&](const Case& c) { return piece_of(c, index, size, piece); };
        if (std::optional<Case> found = attempt(start, cut)) return found;
      }
    }
    return std::nullopt;
  }

  std::optional<Case> other_values(const Simplifier& start, size_t index, const Axis& axis) {
    const SizeRule rule = domain_.declaration().size_rule(axis.name);
    const int64_t per_step =
        std::ssize(main_input(start.current()).values) / std::max<int64_t>(axis.size, 1) + 1;
    Names data;
    for (const Input& input : start.current().op->inputs) {
      // Values that shrank to zeros do not matter.
      if (input.role == Role::data && peak(*start.current().find(input.name)) > 0)
        data.emplace_back(input.name);
    }
    if (data.empty()) return std::nullopt;
    for (int64_t rung = 1; rung < axis.size; rung += (rung + 2) / 3) {
      const int64_t tries = std::min(kElementsPerRung / (rung * per_step), kMostTriesPerRung);
      for (int64_t i = 0; i < tries && !stop_(); ++i) {
        const int64_t size = rule.snap(draw_.between(rung, rung + (rung - 1) / 3));
        const auto change = [&](const Case& c) {
          Case result = piece_of(c, index, std::min(size, axis.size - 1),
                                 static_cast<Piece>(draw_.between(0, 2)));
          const std::string name = draw_.one_of(data);
          perturb(draw_, c.at(name), result.at(name));
          return result;
        };
        if (std::optional<Case> found = attempt(start, change)) return found;
      }
    }
    return std::nullopt;
  }

  void shorten(Case& c, const std::string& name, float value) const {
    const Names held = domain_.held(c);
    for (int digits = 1; digits < 8 && !stop_(); ++digits) {
      const float rounded =
          saturate(c.at(name).dtype, std::stod(fmt::format("{:.{}g}", value, digits)));
      if (number_text(rounded).size() >= number_text(value).size()) continue;
      Case changed = c;
      std::ranges::replace(changed.at(name).values, value, rounded);
      if (domain_.admits(changed) && domain_.held(changed) == held && still_fails_(changed)) {
        c = std::move(changed);
        return;
      }
    }
  }

  const Domain& domain_;
  const std::function<bool(const Case&)>& still_fails_;
  const std::function<bool()>& stop_;
  Draw draw_{rc::Random(0)};
};

}  // namespace

Case shrink_further(const Domain& domain, Case c,
                    const std::function<bool(const Case&)>& still_fails,
                    const std::function<bool()>& stop) {
  FurtherSearch search(domain, still_fails, stop);
  Case best = shrink(domain, std::move(c), still_fails, stop);
  while (std::optional<Case> next = search.smaller(best))
    best = shrink(domain, std::move(*next), still_fails, stop);
  return search.with_short_literals(std::move(best));
}

}  // namespace kernfuzz
