// The forms of attention that many kernels lack, for "excludes".

#include <algorithm>

#include "ops/attention/sparse.hpp"

namespace kernfuzz {
namespace {

template <typename Test>
bool any_sequence(const Case& c, Test test) {
  const AttentionMask mask(c);
  return std::ranges::any_of(mask.sequences(), test);
}

void drop_right_side(Case& c) {
  Window& window = c.params.window;
  window = {window.left < 0 ? window.right : window.left, -1};
}

bool has_fewer_keys(const Case& c) {
  return any_sequence(c, [](const Sequence& s) { return s.keys < s.queries; });
}

// A sequence first uses more of its stored keys, and then loses its last queries.
void drop_extra_queries(Case& c) {
  const AttentionShape shape = attention_shape(c);
  const std::vector<Sequence> sequences = AttentionMask(c).sequences();
  Indices kept;
  int64_t fewest = shape.queries;
  for (Sequence s : sequences) {
    if (!c.params.seqused_k.empty() && s.keys < s.queries) {
      int64_t& used = c.params.seqused_k[s.index];
      const int64_t more = std::min(s.queries - s.keys, stored_keys(c, shape, s.index) - used);
      used += more;
      s.keys += more;
    }
    fewest = std::min(fewest, s.keys);
    for (int64_t i = 0; i < std::min(s.queries, s.keys); ++i) kept.push_back(s.first_query + i);
  }
  if (!shape.packed) kept = index_range(0, fewest);
  for (int64_t i = shape.packed ? c.params.cu_seqlens_q.back() : shape.queries; i < shape.queries;
       ++i)
    kept.push_back(i);
  c = keep(c, "queries", kept);
}

bool counts_from_top_left(const Case& c) {
  return has_free_diagonal(c) && !is_bottom_right(c.params) &&
         any_sequence(c, [](const Sequence& s) { return s.keys != s.queries; });
}

Condition limit(std::string name, std::string phrase, bool (*holds)(const Case&),
                void (*remove)(Case&)) {
  return {.name = std::move(name),
          .phrase = std::move(phrase),
          .kind = Kind::limit,
          .holds = holds,
          .remove = remove,
          .incidental = true};
}

}  // namespace

Conditions attention_limits() {
  return {limit(
              "right_window", "a window with a right side",
              [](const Case& c) { return c.params.window.right >= 0; }, drop_right_side),
          limit("fewer_keys", "a sequence with fewer keys than queries", has_fewer_keys,
                drop_extra_queries),
          limit("top_left_diagonal",
                "a window, chunks, ALiBi or a rotation counted from the top left, with Lq != Lk "
                "and no causal mask",
                counts_from_top_left, [](Case& c) { c.params.diagonal = kBottomRight; })};
}

}  // namespace kernfuzz
