// What the dimensions of a saved mask are.
#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/array_views.hpp"
#include "fuzz/minimize/saved_parts.hpp"

namespace kernfuzz {
namespace {

/// Whether the rows of a matrix look like sequences that are padded on one side, and not like the
/// rows of a causal mask, each of which has one more key than the last.
bool looks_like_padding(const MaskLayer& layer) {
  const int64_t keys = layer.shape[1];
  int64_t steps = 0;
  int64_t last_edge = -2;
  for (int64_t row = 0; row < layer.shape[0]; ++row) {
    const auto entries = std::span(layer.allowed).subspan(row * keys, keys);
    const auto edge = std::ranges::find(entries, 1 - entries[0]);
    if (std::find(edge, entries.end(), entries[0]) != entries.end()) return false;
    steps += edge - entries.begin() == last_edge + 1 ? 1 : 0;
    last_edge = edge - entries.begin();
  }
  return 2 * steps < layer.shape[0] - 1 || layer.shape[0] == 1;
}

/// The meanings that its rank allows, the likeliest first.
Names possible_dims(const MaskLayer& layer, const SavedMask& mask) {
  const Shape& shape = layer.shape;
  if (shape.size() == 1) return {"Lk"};
  if (shape.size() == 4) return {"B,H,Lq,Lk"};
  if (shape.size() == 3) return {"BH,Lq,Lk", "B,Lq,Lk", "H,Lq,Lk"};
  // A tokenizer's rows may happen to grow by one key each, as those of a causal mask do.
  const bool square = shape[0] == shape[1];
  if (looks_like_padding(layer) ? !square || mask.is_attention_mask
                                : !square && mask.is_attention_mask)
    return {"B,Lk", "Lq,Lk"};
  return {"Lq,Lk", "B,Lk"};
}

/// Empty if the batch and heads of a [B x H,Lq,Lk] mask cannot be told apart.
std::optional<Array> in_four_dims(const Array& array, const std::string& dims,
                                  const ScoreShape& known) {
  if (dims != "BH,Lq,Lk") return unsqueezed(array, dims.starts_with("B,") ? 1 : 0, 4);
  const int64_t both = array.shape[0];
  const int64_t batch = known[1] > 0 ? both / known[1] : known[0];
  if (batch == 0 || both % batch != 0 || (known[1] > 0 && both % known[1] != 0))
    return std::nullopt;
  return split(array, 0, batch);
}

struct Arrangement {
  Names dims;
  std::vector<Array> arrays;
  ScoreShape scores;
};

std::optional<Arrangement> arrange(const SavedCall& call, const Names& dims) {
  Arrangement result{dims, std::vector<Array>(dims.size()), call.scores};
  // The others may tell the batch size that [B x H,Lq,Lk] needs.
  for (const bool joined : {false, true}) {
    for (size_t i = 0; i < dims.size(); ++i) {
      if (dims[i].starts_with("BH") != joined) continue;
      const std::optional<Array> array = in_four_dims(call.masks[i].array, dims[i], result.scores);
      if (!array) return std::nullopt;
      for (size_t dim = 0; dim < 4; ++dim) {
        int64_t& size = result.scores[dim];
        if (array->shape[dim] == 1 && dim < 3) continue;
        if (size != 0 && size != array->shape[dim]) return std::nullopt;
        size = array->shape[dim];
      }
      result.arrays[i] = *array;
    }
  }
  return result;
}

void add_arrangements(const SavedCall& call, const std::vector<Names>& choices, Names dims,
                      std::vector<Arrangement>& found) {
  if (dims.size() < choices.size()) {
    dims.emplace_back();
    for (const std::string& choice : choices[dims.size() - 1]) {
      dims.back() = choice;
      add_arrangements(call, choices, dims, found);
    }
  } else if (std::optional<Arrangement> arrangement = arrange(call, dims)) {
    found.push_back(std::move(*arrangement));
  }
}

Names allowed_dims(const MaskLayer& layer, const SavedMask& mask, std::string stated) {
  std::erase_if(stated, [](char c) { return contains(std::string_view("[] *"), c); });
  Names possible = possible_dims(layer, mask);
  if (stated.empty()) return possible;
  if (contains(possible, stated)) return {stated};
  reject("--mask-dims", "{} has shape {}, so it must be {}", layer.name, layer.shape,
         fmt::join(possible, " or "));
}

void note_ambiguity(const std::vector<Arrangement>& found, size_t i, bool stated, SavedCall& call) {
  const MaskLayer& layer = call.stack.layers[i];
  const Arrangement& chosen = found.front();
  if (layer.shape.size() == 3 && layer.shape[0] > 1 && chosen.dims[i] == "B,Lq,Lk" &&
      call.scores[1] == 0 && !stated) {
    call.reading.push_back(
        {"ambiguous",
         fmt::format("{} was read as [B,Lq,Lk]; if it is [B x H,Lq,Lk], pass --heads H",
                     layer.name)});
    return;
  }
  if (stated || chosen.dims[i] == "BH,Lq,Lk") return;
  // Nobody would take a square causal mask for a batch of sequences.
  if (layer.shape.size() == 2 && layer.shape[0] == layer.shape[1] && !looks_like_padding(layer))
    return;
  for (const Arrangement& other : found) {
    if (other.arrays[i].shape == chosen.arrays[i].shape) continue;
    call.reading.push_back(
        {"ambiguous", fmt::format("{} was read as [{}]; --mask-dims {} reads it the other way",
                                  layer.name, chosen.dims[i], other.dims[i])});
    return;
  }
}

}  // namespace

void settle_mask_dims(const Import& import, SavedCall& call) {
  std::vector<MaskLayer>& layers = call.stack.layers;
  std::vector<Names> choices;
  Names shapes;
  for (size_t i = 0; i < layers.size(); ++i) {
    choices.push_back(allowed_dims(layers[i], call.masks[i], choice_for(import.mask_dims, i)));
    shapes.push_back(fmt::format("{} ({})", layers[i].name, shape_text(layers[i].shape)));
  }
  std::vector<Arrangement> found;
  add_arrangements(call, choices, {}, found);
  if (found.empty()) {
    Names known;
    for (size_t dim = 0; dim < 4; ++dim) {
      if (call.scores[dim] > 0)
        known.push_back(
            fmt::format("{} = {}", std::array{"B", "H", "Lq", "Lk"}[dim], call.scores[dim]));
    }
    reject("--mask", "no reading of {} broadcasts to one [B,H,Lq,Lk]{}", listed(shapes),
           known.empty() ? "; [B x H,Lq,Lk] needs --heads" : " with " + listed(known));
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    note_ambiguity(found, i, !import.mask_dims.empty(), call);
    call.masks[i].array = found.front().arrays[i];
    layers[i].shape = call.masks[i].array.shape;
  }
  call.scores = found.front().scores;
}

}  // namespace kernfuzz
