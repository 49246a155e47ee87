// What the values of a saved mask mean.
#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/array_views.hpp"
#include "fuzz/minimize/saved_parts.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kMostMaskEntries = int64_t{1} << 31;
constexpr size_t kMostMasks = 6;

// The kinds of value, as bits.
constexpr uint8_t kZero = 1;
constexpr uint8_t kOne = 2;
constexpr uint8_t kMinusInfinity = 4;
constexpr uint8_t kVeryNegative = 8;
constexpr uint8_t kOtherNumber = 16;
constexpr uint8_t kNotANumber = 32;  ///< Or plus infinity.

uint8_t kind_of_value(double value) {
  if (value == 0) return kZero;
  if (value == 1) return kOne;
  if (value <= -kMaskLike) return std::isinf(value) ? kMinusInfinity : kVeryNegative;
  return std::isfinite(value) ? kOtherNumber : kNotANumber;
}

struct Census {
  Flags kinds;  ///< Of each entry.
  uint8_t seen = 0;

  bool has(unsigned wanted) const { return (seen & wanted) != 0; }
  /// The first entry of one of these kinds, as "-10000 at [0, 1]".
  std::string example(const Array& array, unsigned wanted) const {
    const int64_t i =
        std::ranges::find_if(kinds, [&](uint8_t kind) { return (kind & wanted) != 0; }) -
        kinds.begin();
    double value = 0;
    read_values(array, i, std::span(&value, 1));
    return fmt::format("{:.6g} at {}", value, unravel(i, array.shape));
  }
};

Census take_census(const NamedArray& saved) {
  const Shape& shape = saved.array.shape;
  const int64_t count = element_count(shape);
  if (shape.empty() || shape.size() > 4 || count == 0)
    reject(saved.label, "its shape is {}, but a mask has 1 to 4 dimensions, and none is empty",
           shape);
  if (count > kMostMaskEntries)
    reject(saved.label, "it has over 2^31 entries; save fewer batch entries or heads");
  Census census{Flags(count)};
  for_each_block(saved.array, {0, count}, [&](int64_t first, std::span<double> values) {
    uint8_t* kinds = &census.kinds[first];
    uint8_t seen = 0;
    for (const double value : values) seen |= * kinds++ = kind_of_value(value);
    census.seen |= seen;
  });
  return census;
}

MaskValues values_of(const NamedArray& saved, const Census& census, const std::string& stated) {
  const Array& array = saved.array;
  if (census.has(kNotANumber)) {
    reject(saved.label,
           "it holds {}, which makes that row NaN in any kernel. Look at how the mask was built: 0 "
           "x -inf is NaN",
           census.example(array, kNotANumber));
  }
  const unsigned additive_kinds = kMinusInfinity | kVeryNegative | kOtherNumber;
  const bool whole = !is_floating(array.element);
  if (stated != "additive" &&
      census.has(stated == "boolean" ? additive_kinds : (whole ? kOtherNumber : 0U))) {
    reject(saved.label, "it holds {}, but a boolean mask holds only 0 and 1{}",
           census.example(array, stated == "boolean" ? additive_kinds : kOtherNumber),
           stated.empty() ? "; if it is added to the scores, pass --mask-values additive" : "");
  }
  if (stated != "additive" && !census.has(additive_kinds)) return MaskValues::boolean;
  if (census.has(kOne | kOtherNumber)) return MaskValues::bias;
  return census.has(kVeryNegative) ? MaskValues::finite : MaskValues::infinite;
}

bool is_attention_mask(const NamedArray& saved) { return saved.name.ends_with("attention_mask"); }

/// Whether true means blocked. A tokenizer's `attention_mask` has 1 for a real token, whichever
/// kernel it ends up in.
bool true_blocks(const NamedArray& saved, const std::string& stated, MaskEncoding convention) {
  if (!stated.empty()) return stated == "blocked";
  return convention == MaskEncoding::blocked && !is_attention_mask(saved);
}

/// Returns how it was read.
std::string read_mask(const NamedArray& saved, const Import& import, MaskEncoding convention,
                      SavedCall& call) {
  const size_t index = call.masks.size();
  const std::string stated = choice_for(import.mask_values, index);
  const std::string polarity = choice_for(import.true_means, index);
  const bool blocked = true_blocks(saved, polarity, convention);
  Census census = take_census(saved);
  MaskValues values = values_of(saved, census, stated);
  if (stated.empty() && census.seen == kZero && is_floating(saved.array.element) && !blocked) {
    if (polarity.empty()) values = MaskValues::infinite;
    call.reading.push_back(
        {"ambiguous",
         fmt::format("{} is all zeros: as an additive mask it hides nothing, and as a boolean one "
                     "everything. --mask-values additive or boolean settles it",
                     saved.label)});
  }
  std::string text = "additive, 0 and -inf";
  unsigned masked = kMinusInfinity | kVeryNegative;
  if (values == MaskValues::boolean) {
    masked = blocked ? kOne : kZero;
    text = fmt::format(
        "{} = {}{}", saved.array.element == Element::boolean ? "true" : "1",
        blocked ? "blocked" : "allowed",
        polarity.empty() ? fmt::format(", as {} (see --true-means)",
                                       is_attention_mask(saved) ? "its name says" : "in the target")
                         : "");
  } else if (values != MaskValues::infinite) {
    text = values == MaskValues::bias ? "an additive bias" : "additive";
    if (census.has(masked)) text += ", masked by such as " + census.example(saved.array, masked);
  }
  for (uint8_t& kind : census.kinds) kind = (kind & masked) == 0 ? 1 : 0;
  call.masks.push_back({saved.array, values, is_attention_mask(saved)});
  call.stack.layers.push_back({saved.label, saved.array.shape, std::move(census.kinds)});
  return text;
}

// The inverse of a causal mask, whatever padding it had, allows every later key.
bool allows_only_the_future(const MaskLayer& layer) {
  const auto [queries, keys] = std::pair(layer.shape[2], layer.shape[3]);
  bool hides_own_key = false;
  bool rows_differ = false;
  for (int64_t row = 0; row < std::ssize(layer.allowed) / keys; ++row) {
    const auto entries = std::span(layer.allowed).subspan(row * keys, keys);
    const int64_t own = std::min(row % queries + std::max<int64_t>(keys - queries, 0), keys - 1);
    if (contains(entries.subspan(own + 1), 0)) return false;
    hides_own_key = hides_own_key || entries[own] == 0;
    rows_differ =
        rows_differ ||
        (row % queries > 0 && !std::ranges::equal(entries, std::span(entries.data() - keys, keys)));
  }
  return hides_own_key && rows_differ;
}

// A batch is padded to its longest sequence, which has no padding.
bool hides_the_longest_sequence(const MaskLayer& layer) {
  const int64_t keys = layer.shape[3];
  bool all_hidden = false;
  for (int64_t first = 0; first < std::ssize(layer.allowed); first += keys) {
    const auto entries = std::span(layer.allowed).subspan(first, keys);
    if (!contains(entries, 0)) return false;
    all_hidden = all_hidden || !contains(entries, 1);
  }
  return all_hidden;
}

void warn_if_inverted(const MaskLayer& layer, MaskValues values, bool blocked, SavedCall& call) {
  const bool by_key = layer.shape[2] == 1;
  if (!(by_key ? hides_the_longest_sequence(layer) : allows_only_the_future(layer))) return;
  call.reading.push_back(
      {"warning", fmt::format("{} looks inverted: as read, it {}. {}", layer.name,
                              by_key ? "hides a whole sequence and pads every other"
                                     : "allows only the future",
                              values == MaskValues::boolean
                                  ? fmt::format("Try --true-means {}; but if the kernel was given "
                                                "it this way, that is the fault",
                                                blocked ? "allowed" : "blocked")
                                  : "If the kernel was given it this way, that is the fault")});
}

}  // namespace

std::string choice_for(const Names& values, size_t index) {
  return values.empty() ? "" : values[std::min(index, values.size() - 1)];
}

void read_masks(const SavedArrays& arrays, const Import& import, MaskEncoding convention,
                SavedCall& call) {
  const size_t count = arrays.masks.size();
  if (count > kMostMasks) reject("--mask", "give at most {} masks", kMostMasks);
  for (const auto& [flag, given] : {std::pair{"--true-means", import.true_means.size()},
                                    {"--mask-values", import.mask_values.size()},
                                    {"--mask-dims", import.mask_dims.size()}}) {
    if (given > 1 && given != count)
      reject(flag, "it is given {} times for {}; give it once, or once for each", given,
             counted(static_cast<int64_t>(count), "mask"));
  }
  if (count == 0) return;
  const auto first_remark = std::ssize(call.reading);
  Names readings;
  for (const NamedArray& saved : arrays.masks)
    readings.push_back(read_mask(saved, import, convention, call));
  settle_mask_dims(import, call);
  for (size_t i = 0; i < count; ++i) {
    const MaskLayer& layer = call.stack.layers[i];
    call.reading.insert(
        call.reading.begin() + first_remark + static_cast<ptrdiff_t>(i),
        {"mask", fmt::format("{}\nread as [B,H,Lq,Lk] = {}; {}", arrays.masks[i].text(),
                             shape_text(layer.shape), readings[i])});
    const std::string polarity = choice_for(import.true_means, i);
    warn_if_inverted(layer, call.masks[i].values,
                     true_blocks(arrays.masks[i], polarity, convention), call);
  }
}

}  // namespace kernfuzz
