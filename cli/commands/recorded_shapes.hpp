// `--shapes FILE`: the shapes, dtypes and options that `kernfuzz capture` has seen a model use.
#pragma once

#include "fuzz/campaign/outcome.hpp"
#include "properties/declare/aim.hpp"

namespace kernfuzz {

struct RecordedShape {
  const Op* op = nullptr;
  DType dtype{};
  AxisSizes sizes;
  Names with;  ///< Conditions.
};

/// Throws InputError, with the file, the place and the cause.
std::vector<RecordedShape> read_recorded_shapes(const Path& path);

/// A domain for each shape of the target's op that `narrowing` leaves, which names no sizes. A
/// shape that the target does not take is untested in `outcome`. One that is too large for `jobs`
/// cases at a time gets fewer rows or batch entries, and a note.
std::vector<Domain> recorded_domains(const Target& target, std::span<const RecordedShape> shapes,
                                     const Aim& narrowing, int jobs, Outcome& outcome);

/// The shapes take turns, so a run with fewer `cases` than `shapes` has missed some. They are
/// untested if the time ran out, and only a note if the user asked for so few cases.
void add_unreached_shapes(const Target& target, int64_t shapes, int64_t cases, bool out_of_time,
                          Outcome& outcome);

}  // namespace kernfuzz
