// An op's hooks for putting its cases into words and pictures.
#pragma once

#include <functional>
#include <optional>
#include "core/cases/op.hpp"

namespace kernfuzz {

/// The later ones are the more telling.
enum class Visibility : uint8_t { seen, partly, masked, biased, in_empty_row };

/// One matrix of a case's mask. It refers to the case.
struct MaskView {
  std::string caption;
  int64_t rows;
  int64_t columns;
  std::string row_name;  ///< "query"
  std::string column_name;
  std::function<Visibility(int64_t row, int64_t column)> at;
};

/// Each is given a valid case that is not malformed on purpose.
struct Presenter {
  /// What follows the shape of the first input: " with 5 keys".
  std::string (*other_sizes)(const Case&) = nullptr;
  /// The mask in characters; empty if nothing is masked, or the picture is too large.
  std::string (*mask_picture)(const Case&) = nullptr;
  /// Empty if nothing is masked.
  std::optional<MaskView> (*mask_view)(const Case&) = nullptr;

  /// What each of the last dimensions of an output counts. If null, `dims` tell, or else it is
  /// taken for rows and columns.
  Words (*nouns)(const Case&, const std::string& output, size_t rank) = nullptr;
  /// What follows these indices of a dimension: " (in segment 2)". It may be empty.
  std::string (*place_remark)(const Case&, const std::string& output, std::string_view noun,
                              const Indices&) = nullptr;
  /// Whether all these elements of an output belong to rows with no key.
  bool (*lies_in_empty_rows)(const Case&, const std::string& output, const Shape&,
                             const Indices&) = nullptr;
};

}  // namespace kernfuzz
