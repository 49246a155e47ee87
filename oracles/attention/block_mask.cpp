#include "oracles/attention/block_mask.hpp"

#include <algorithm>

#include "core/base/vectorised.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kKeyStep = padded<float>(1);

void include(KeyRange& all, KeyRange part) {
  if (part.first == part.last) return;
  all = all.first == all.last
            ? part
            : KeyRange{std::min(all.first, part.first), std::max(all.last, part.last)};
}

KeyRange in_whole_vectors(KeyRange range) {
  return {range.first / kKeyStep * kKeyStep, padded<float>(range.last)};
}

}  // namespace

void BlockMask::load(std::span<const Query> queries) {
  constexpr std::array<std::string_view, 3> kNames{"bias", "mask", "key_mask"};
  KeyRange bands{0, 0};
  for (const Query& query : queries) include(bands, mask_.band(query));
  bands = in_whole_vectors(bands);
  stored_first_ = bands.first;
  biases_.reshape(std::ssize(queries), bands.last - bands.first);
  KeyRange seen{0, 0};
  vectorised([&](auto /*bytes*/) {
    for (size_t i = 0; i < queries.size(); ++i) {
      std::fill_n(biases_[i], bands.last - bands.first, -INFINITY);
      KeyRange band = mask_.band(queries[i]);
      const int64_t count = band.last - band.first;
      if (count == 0) continue;
      float* row = biases_[i] + (band.first - bands.first);
      std::fill_n(row, count, 0.0F);
      for (size_t t = 0; t < tensors_.size(); ++t) {
        if (tensors_[t] == nullptr) continue;
        const float* entries = &tensors_[t]->values[mask_.entry(kNames[t], queries[i], band.first)];
        if (tensors_[t]->shape.back() == 1) {
          if (t == 0 || *entries == 0) std::fill_n(row, count, t == 0 ? *entries : -INFINITY);
        } else if (t == 0) {
          std::copy_n(entries, count, row);
        } else {
#pragma omp simd
          for (int64_t j = 0; j < count; ++j) row[j] = entries[j] != 0 ? row[j] : -INFINITY;
        }
      }
      for (int64_t j = 0; mask_.has_blocks() && j < count; ++j) {
        if (!mask_.is_in_live_block(queries[i], band.first + j)) row[j] = -INFINITY;
      }
      // Only the part that lies outside what earlier queries see can widen it.
      const int64_t origin = band.first;
      const bool any_seen = seen.first < seen.last;
      const auto is_idle = [&](int64_t key) {
        return row[key - origin] == -INFINITY &&
               !(any_seen && key >= seen.first && key < seen.last);
      };
      while (band.first < band.last && is_idle(band.first)) ++band.first;
      while (band.first < band.last && is_idle(band.last - 1)) --band.last;
      include(seen, band);
    }
  });
  seen = in_whole_vectors(seen);
  first_ = std::max(seen.first, stored_first_);
  columns_ = seen.last - seen.first;
}

void ValueRange::start(const Tensor& v, std::span<const int64_t> rows) {
  v_ = &v;
  rows_ = rows;
  counted_.assign(padded<float>(std::ssize(rows)), 0);
  extent_ = {0, 0};
  forget();
}

void ValueRange::forget() {
  std::fill(counted_.begin() + extent_.first, counted_.begin() + extent_.last, 0);
  extent_ = {0, 0};
  count_ = 0;
  least_.assign(v_->shape.back(), INFINITY);
  most_.assign(v_->shape.back(), -INFINITY);
}

void ValueRange::update(const float* biases, int64_t first, int64_t columns) {
  vectorised([this, biases, first, columns](auto /*bytes*/) {
    uint8_t* counted = &counted_[first];
    int32_t live = 0;
    int32_t kept = 0;
#pragma omp simd simdlen(16) reduction(+ : live, kept)
    for (int64_t j = 0; j < columns; ++j) {
      const int32_t allowed = biases[j] != -INFINITY ? 1 : 0;
      live += allowed;
      kept += allowed & counted[j];
    }
    if (kept < count_) forget();
    include(extent_, {first, first + columns});
    const int64_t width = v_->shape.back();
    float* least = least_.data();
    float* most = most_.data();
    // New keys are usually the last.
    for (int64_t j = columns - 1, missing = live - count_; missing > 0; --j) {
      if (biases[j] == -INFINITY || counted[j] != 0) continue;
      counted[j] = 1;
      --missing;
      const float* values = &v_->values[rows_[first + j] * width];
#pragma omp simd simdlen(16)
      for (int64_t d = 0; d < width; ++d) {
        least[d] = values[d] < least[d] ? values[d] : least[d];
        most[d] = values[d] > most[d] ? values[d] : most[d];
      }
    }
    count_ = live;
  });
}

}  // namespace kernfuzz
