// `cu_seqlens`, from boundaries or from lengths.
#include <fmt/ranges.h>

#include <numeric>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/array_views.hpp"
#include "ops/attention/saved.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kMostSegments = 1 << 20;
constexpr int64_t kMostTokens = (int64_t{1} << 31) - 1;  // kernels count them in int32

Indices whole_numbers(const NamedArray& saved) {
  const Shape& shape = saved.array.shape;
  const int64_t count = element_count(shape);
  if (count == 0 || (!shape.empty() && std::ranges::max(shape) != count))
    reject(saved.label, "its shape is {}, but it must be one list of numbers", shape);
  if (count > kMostSegments) reject(saved.label, "it has over {} entries", grouped(kMostSegments));
  Indices numbers;
  for_each_block(saved.array, {0, count}, [&](int64_t, std::span<double> values) {
    for (const double value : values) {
      if (!(value >= 0 && value <= kMostTokens) || value != std::floor(value))
        reject(saved.label, "entry {} is {}, which is not a count of tokens", numbers.size(),
               value);
      numbers.push_back(static_cast<int64_t>(value));
    }
  });
  return numbers;
}

/// Whether a list that was given as `cu_seqlens` holds lengths instead.
bool holds_lengths(const NamedArray& saved, const Indices& numbers, int64_t tokens,
                   SavedCall& call) {
  const auto drop = std::ranges::is_sorted_until(numbers);
  if (numbers[0] == 0 && drop != numbers.end()) {
    reject(
        saved.label,
        "entry {} falls from {} to {}, so these are not running totals. If they were given to "
        "the kernel as cu_seqlens, that is the fault; if they are lengths, pass them as --lengths",
        drop - numbers.begin(), *std::prev(drop), *drop);
  }
  if (numbers[0] == 0) return numbers.size() == 1;
  if (drop != numbers.end() || numbers.size() == 1) return true;
  const int64_t total = std::accumulate(numbers.begin(), numbers.end(), int64_t{0});
  if (tokens > 0 && total > tokens) return false;
  if (total != tokens) {
    call.reading.push_back(
        {"ambiguous",
         fmt::format("{} rises but does not start at 0. It was read as lengths, which "
                     "--lengths confirms; if it holds the ends of the segments, put a 0 first",
                     saved.label)});
  }
  return true;
}

Indices boundaries_of(const NamedArray& saved, bool given_as_lengths, int64_t& tokens,
                      SavedCall& call) {
  Indices ends = whole_numbers(saved);
  const bool lengths = given_as_lengths || holds_lengths(saved, ends, tokens, call);
  if (lengths) std::partial_sum(ends.begin(), ends.end(), ends.begin());
  if (lengths || ends[0] != 0) ends.insert(ends.begin(), 0);
  if (ends.back() > kMostTokens) reject(saved.label, "it adds up to over 2^31 tokens");
  if (tokens > 0 && ends.back() > tokens)
    reject(saved.label, "it ends at {}, past the {} tokens that there are", ends.back(), tokens);
  tokens = std::max(tokens, ends.back());
  Names sizes;
  for (size_t i = 1; i < ends.size(); ++i) sizes.push_back(std::to_string(ends[i] - ends[i - 1]));
  const int64_t spare = tokens - ends.back();
  call.reading.push_back(
      {"packing",
       fmt::format("{}, read as {}\n{} of {} tokens{}", saved.text(),
                   lengths ? "lengths" : "boundaries", counted(std::ssize(sizes), "segment"),
                   listed(sizes, 12), spare > 0 ? ", and " + counted(spare, "spare token") : "")});
  return ends;
}

}  // namespace

void read_boundaries(const SavedArrays& arrays, const Import& import, SavedCall& call) {
  const bool lengths = !arrays.lengths.empty();
  const std::vector<NamedArray>& lists = lengths ? arrays.lengths : arrays.cu_seqlens;
  if (lists.empty()) return;
  if (lengths && !arrays.cu_seqlens.empty())
    reject("--lengths", "give either this or --cu-seqlens");
  if (lists.size() > 2)
    reject(lists[2].label, "give one list, or one for the queries and one for the keys");
  auto& [batch, heads, queries, keys] = call.scores;
  if (import.tokens > 0 && queries > 0 && import.tokens != queries)
    reject("--tokens", "it is {}, and the tensors have {}", import.tokens, queries);
  batch = 1;
  queries = std::max(queries, import.tokens);
  Params& p = call.params;
  p.cu_seqlens_q = p.cu_seqlens_k = boundaries_of(lists[0], lengths, queries, call);
  if (lists.size() == 2) p.cu_seqlens_k = boundaries_of(lists[1], lengths, keys, call);
  if (keys == 0 && lists.size() == 1) keys = queries;
  if (p.cu_seqlens_k.size() != p.cu_seqlens_q.size())
    reject(lists[1].label, "it has {} segments, and the queries have {}", p.cu_seqlens_k.size() - 1,
           p.cu_seqlens_q.size() - 1);
  if (p.cu_seqlens_k.back() > keys)
    reject(lists[0].label, "k has only {} tokens; repeat the flag to give the keys their own list",
           keys);
}

}  // namespace kernfuzz
