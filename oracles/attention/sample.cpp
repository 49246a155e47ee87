// A query's out, lse and grad_q need only its own scores. grad_k and grad_v need every query of
// their group whose grad_out is not zero, so they are judged in whole groups.
#include "oracles/attention/sample.hpp"

#include <bit>
#include <numeric>

#include "core/cases/fill.hpp"

namespace kernfuzz {
namespace {

/// Kernels' tiles of queries are multiples of this, or divide it.
constexpr int64_t kTileQueries = 64;
constexpr int kMostSuspectRows = 64;

bool has_non_finite(const Tensors& outputs, const char* name, int64_t row) {
  const auto found = outputs.find(name);
  if (found == outputs.end()) return false;
  const std::span values(row_of(found->second, row), found->second.shape.back());
  return !std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

double length_of(const Tensor& tensor, int64_t row) {
  double squares = 0;
  for (const double value : std::span(row_of(tensor, row), tensor.shape.back()))
    squares += value * value;
  return std::sqrt(squares);
}

void give_up(Reference& output, int64_t first, int64_t count) {
  std::fill_n(output.value.begin() + first, count, 0);
  std::fill_n(output.bound.begin() + first, count, INFINITY);
  output.skipped += count;
}

void give_up_row(Reference& output, int64_t row) {
  give_up(output, row * output.shape.back(), output.shape.back());
}

}  // namespace

Sample::Sample(AttentionFrame& frame, const OracleRequest& request) : f_(frame) {
  const int64_t limit = request.sample_above;
  if (std::ssize(f_.lse.value) * f_.shape.keys <= limit) return;
  group_scores_.resize(f_.shape.sequences * f_.shape.kv_heads);
  f_.mask.for_each_query(
      [&](const Query& query) { group_scores_[group_of(query)] += scores_of(query); });
  scores_ = std::accumulate(group_scores_.begin(), group_scores_.end(), int64_t{0});
  if (scores_ <= limit) return;
  for (size_t i = 0; i < f_.q.values.size(); i += f_.q.values.size() / 64 + 1)
    salt_ = split_mix(salt_, std::bit_cast<uint32_t>(f_.q.values[i]));
  taken_.resize(f_.lse.value.size());
  if (request.kernel_outputs != nullptr) take_suspects(*request.kernel_outputs, limit);
  if (f_.grad_out != nullptr) take_gradients(limit);
  take_edges_and_others(limit / 16);
}

int64_t Sample::scores_of(const Query& query) const {
  const KeyRange band = f_.mask.band(query);
  return band.last - band.first;
}

int64_t Sample::group_of(const Query& query) const {
  return query.sequence.index * f_.shape.kv_heads + f_.mask.kv_head(query);
}

void Sample::take_group(int64_t group) {
  const Sequence& sequence = f_.mask.sequences()[group / f_.shape.kv_heads];
  const int64_t heads = f_.shape.heads / f_.shape.kv_heads;
  const int64_t first = group % f_.shape.kv_heads * heads;
  for (int64_t head = first; head < first + heads; ++head) {
    for (int64_t i = 0; i < sequence.queries; ++i)
      taken_[f_.mask.query_row({sequence, head, i})] = true;
  }
}

// A result that is not finite is right if it overflows, which only computing it can tell.
void Sample::take_suspects(const Tensors& outputs, int64_t limit) {
  int rows = 0;
  f_.mask.for_each_query([&](const Query& query) {
    const int64_t row = f_.mask.query_row(query);
    if (rows == kMostSuspectRows ||
        !(has_non_finite(outputs, "out", row) || has_non_finite(outputs, "grad_q", row)) ||
        f_.mask.first_key(query) < 0) {
      return;
    }
    taken_[row] = true;
    ++rows;
  });
  for (int64_t group = 0; group < std::ssize(group_scores_); ++group) {
    const Sequence& sequence = f_.mask.sequences()[group / f_.shape.kv_heads];
    for (int64_t key = 0; key < sequence.keys; ++key) {
      const int64_t row = f_.mask.key_row(sequence, group % f_.shape.kv_heads, key);
      if (!has_non_finite(outputs, "grad_k", row) && !has_non_finite(outputs, "grad_v", row))
        continue;
      if (group_scores_[group] / 16 <= limit) take_group(group);
      return;
    }
  }
}

void Sample::take_gradients(int64_t limit) {
  Indices rows;
  int64_t scores = 0;
  f_.mask.for_each_query([&](const Query& query) {
    if (!f_.has_gradient(f_.mask.query_row(query))) return;
    rows.push_back(f_.mask.query_row(query));
    scores += scores_of(query);
  });
  if (scores <= limit / 2) {
    for (const int64_t row : rows) taken_[row] = true;
    return;
  }
  // Offsets are greatest in the last group, so half of all cases start there.
  const int64_t groups = std::ssize(group_scores_);
  const auto start = static_cast<int64_t>(salt_ % 2 == 0 ? groups - 1 : salt_ / 2 % groups);
  int64_t spent = 0;
  for (int64_t i = 0; i < groups; ++i) {
    const int64_t group = (start + i) % groups;
    if (spent + group_scores_[group] > (spent == 0 ? limit : limit / 8)) continue;
    take_group(group);
    spent += group_scores_[group];
  }
}

// Both sides of each edge between tiles are taken in as many heads as the budget has room for, and
// in one at least. Other rows are taken at random, for as much again.
void Sample::take_edges_and_others(int64_t budget) {
  const int64_t edge_scores = scores_ / (kTileQueries / 2);
  const int64_t turns =
      std::clamp<int64_t>(edge_scores / std::max<int64_t>(budget, 1), 1, f_.shape.heads);
  const double share = static_cast<double>(budget) / static_cast<double>(scores_);
  f_.mask.for_each_query([&](const Query& query) {
    const int64_t row = f_.mask.query_row(query);
    const int64_t edge = (query.index + 1) / kTileQueries;
    const bool ends_segment = query.index == 0 || query.index == query.sequence.queries - 1;
    const bool ends_tile = (query.index + 1) % kTileQueries < 2 &&
                           (edge + query.head + static_cast<int64_t>(salt_ >> 8U)) % turns == 0;
    const bool by_chance = static_cast<double>(split_mix(salt_, row)) * 0x1p-64 < share;
    if (ends_segment || ends_tile || by_chance) taken_[row] = true;
  });
}

void Sample::choose_queries(HeadGroup& group) {
  const int64_t heads = f_.shape.heads / f_.shape.kv_heads;
  std::vector<Query> skipped;
  for (int64_t head = group.kv_head * heads; head < (group.kv_head + 1) * heads; ++head) {
    for (int64_t i = 0; i < group.sequence.queries; ++i) {
      const Query query{group.sequence, head, i};
      const bool taken =
          taken_.empty() || taken_[f_.mask.query_row(query)] || f_.mask.first_key(query) < 0;
      (taken ? group.queries : skipped).push_back(query);
    }
  }
  if (!skipped.empty()) skip(group, skipped);
}

void Sample::skip(HeadGroup& group, const std::vector<Query>& queries) {
  const Sequence& sequence = group.sequence;
  std::vector<float> least(f_.shape.value_dim, INFINITY);
  std::vector<float> most(f_.shape.value_dim, -INFINITY);
  double longest_key = 0;
  for (int64_t key = 0; key < sequence.keys; ++key) {
    const int64_t row = f_.mask.key_row(sequence, group.kv_head, key);
    longest_key = std::fmax(longest_key, length_of(f_.k, row));
    for (size_t d = 0; d < least.size(); ++d) {
      least[d] = std::min(least[d], row_of(f_.v, row)[d]);
      most[d] = std::max(most[d], row_of(f_.v, row)[d]);
    }
  }
  const double shift = f_.c.has("bias") || f_.sinks != nullptr ? kMaskLike : 0;
  const auto span = static_cast<double>(sequence.queries + sequence.keys);
  bool lacks_a_term = false;
  for (const Query& query : queries) {
    const int64_t row = f_.mask.query_row(query);
    // No score is larger, by Cauchy-Schwarz.
    const double gain = f_.rotation ? f_.rotation->gain() : 1;
    const double product_size = length_of(f_.q, row) * longest_key * gain * gain;
    double top = std::abs(f_.scale) * product_size;
    if (f_.alibi != nullptr) top += std::abs(f_.alibi->values[query.head]) * span;
    const RowSummary summary{
        .keys = scores_of(query),
        .slack = lse_slack(shift + top + std::log(span), shift, sequence.keys + 1),
        .e_sink = f_.sinks != nullptr ? 1.0 : 0.0,
        .product_size = product_size};
    f_.check_scaled_q(row);
    f_.set_range(group, row, summary, least.data(), most.data());
    give_up_row(f_.out, row);
    give_up(f_.lse, f_.mask.lse_index(query), 1);
    if (!f_.has_gradient(row)) continue;
    give_up_row(*f_.grad_q, row);
    f_.add_to_columns(group, row, summary);
    lacks_a_term = true;
  }
  if (!lacks_a_term) return;
  unknown_keys_.resize(head_rows(f_.k));
  for (int64_t key = 0; key < sequence.keys; ++key)
    unknown_keys_[f_.mask.key_row(sequence, group.kv_head, key)] = true;
}

void Sample::mark_skipped_gradients() {
  if (unknown_keys_.empty()) return;
  for (int64_t row = 0; row < std::ssize(unknown_keys_); ++row) {
    if (!unknown_keys_[row]) continue;
    give_up_row(*f_.grad_k, row);
    give_up_row(*f_.grad_v, row);
  }
  for (Reference* output : {f_.grad_bias, f_.grad_sinks}) {
    if (output != nullptr) give_up(*output, 0, std::ssize(output->value));
  }
}

}  // namespace kernfuzz
