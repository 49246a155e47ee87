#pragma once

#include <cstdint>

#include "core/cases/fill.hpp"

namespace kernfuzz {

/// One of `count` parts of a campaign. Given one seed, they run each of its cases once between
/// them.
struct Shard {
  int64_t index = 0;  ///< Below `count`.
  int64_t count = 1;

  /// The number in the campaign of this shard's case `own`. Each block of `count` is dealt out in
  /// another order, since what is checked of a case depends on its number.
  int64_t number_of(int64_t own) const {
    return own * count + static_cast<int64_t>((split_mix(0, own) % count + index) % count);
  }

  /// How many of the campaign's first `cases` are this shard's.
  int64_t share_of(int64_t cases) const {
    return cases / count + (number_of(cases / count) < cases ? 1 : 0);
  }
};

}  // namespace kernfuzz
