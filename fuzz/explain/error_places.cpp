#include "fuzz/explain/error_places.hpp"

#include <fmt/ranges.h>

#include <bit>
#include <set>

#include "core/base/words.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/explain/presenter.hpp"

namespace kernfuzz {
namespace {

Words nouns_of_dims(const Op* op, const std::string& name) {
  const Output* output = find_output(op, name);
  const Input* input =
      name.starts_with("grad_") ? find_input(op, name.substr(name.find('_') + 1)) : nullptr;
  Words nouns;
  for (const std::string_view axis :
       output != nullptr ? output->dims : (input != nullptr ? input->dims : Words{}))
    nouns.push_back(find_axis(op, axis)->noun);
  return nouns;
}

/// What each dimension counts.
Words nouns_of(const Case& c, const std::string& output, size_t rank) {
  const auto own = hooks_or_none(c.op->presenter).nouns;
  Words nouns = own != nullptr ? own(c, output, rank) : Words{};
  if (own == nullptr && c.op->axes_of == nullptr) nouns = nouns_of_dims(c.op, output);
  if (nouns.empty()) nouns = {"row", "column"};
  while (nouns.size() < rank) nouns.insert(nouns.begin(), "batch");
  return {nouns.end() - static_cast<ptrdiff_t>(rank), nouns.end()};
}

std::string tile_remark(const Indices& indices, int64_t size) {
  constexpr uint64_t kLeastTile = 8;
  const auto count = static_cast<uint64_t>(indices.size());
  const auto first = static_cast<uint64_t>(indices.front());
  if (indices.back() + 1 - indices.front() != std::ssize(indices)) return "";
  if (count >= kLeastTile && std::has_single_bit(count) && first % count == 0)
    return fmt::format(" (one tile of {})", count);
  const uint64_t tile = std::max(std::bit_ceil(count + 1), kLeastTile);
  if (indices.back() + 1 == size && first > 0 && first % tile == 0)
    return fmt::format(" (the tail past a multiple of {})", tile);
  return "";
}

}  // namespace

std::string error_places(const Case& c, const std::string& output, const Shape& shape,
                         const Indices& wrong) {
  const int64_t total = element_count(shape);
  if (std::ssize(wrong) == total) return "every element";
  const Presenter& hooks = hooks_or_none(c.op->presenter);
  const Words nouns = nouns_of(c, output, shape.size());
  const Shape strides = contiguous_strides(shape);
  Names places;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    std::set<int64_t> seen;
    for (const int64_t i : wrong) seen.insert(i / strides[dim] % shape[dim]);
    const Indices indices(seen.begin(), seen.end());
    if (std::ssize(indices) == shape[dim]) continue;
    const bool is_last = indices == Indices{shape[dim] - 1} && shape[dim] > 2;
    places.push_back(is_last ? fmt::format("the last {}", nouns[dim])
                             : numbered_text(nouns[dim], indices));
    const std::string remark =
        hooks.place_remark != nullptr ? hooks.place_remark(c, output, nouns[dim], indices) : "";
    places.back() += remark.empty() ? tile_remark(indices, shape[dim]) : remark;
  }
  if (hooks.lies_in_empty_rows != nullptr && hooks.lies_in_empty_rows(c, output, shape, wrong))
    places.emplace_back("only rows with no key");
  return fmt::format("{} of {}: {}", grouped(std::ssize(wrong)), counted(total, "element"),
                     places.empty() ? "scattered" : fmt::format("{}", fmt::join(places, "; ")));
}

}  // namespace kernfuzz
