// Which queries of a large attention case are computed, and what is still known of the others.
#pragma once

#include <vector>

#include "oracles/attention/frame.hpp"

namespace kernfuzz {

class Sample {
 public:
  /// It takes every query unless the case has more than `request.sample_above` scores.
  Sample(AttentionFrame& frame, const OracleRequest& request);

  /// Lists the group's queries to compute. The others get what needs no scores: the range of a
  /// weighted mean, and their part in the sums of grad_v's columns.
  void choose_queries(HeadGroup& group);
  /// After the last group: gives up the sums over queries that lack a term.
  void mark_skipped_gradients();

 private:
  int64_t scores_of(const Query& query) const;
  int64_t group_of(const Query& query) const;
  void take_suspects(const Tensors& outputs, int64_t limit);
  void take_gradients(int64_t limit);
  void take_edges_and_others(int64_t budget);
  void take_group(int64_t group);
  void skip(HeadGroup& group, const std::vector<Query>& queries);

  AttentionFrame& f_;
  std::vector<bool> taken_;  ///< By row of q; empty if all are.
  Indices group_scores_;
  int64_t scores_ = 0;
  uint64_t salt_ = 0;               ///< Of the case's values, so that cases differ in their sample.
  std::vector<bool> unknown_keys_;  ///< By row of k.
};

}  // namespace kernfuzz
