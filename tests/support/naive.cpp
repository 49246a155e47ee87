#include "tests/support/naive.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include "oracles/attention/shape.hpp"
#include "oracles/norm/stages.hpp"

namespace kernfuzz {
namespace {

constexpr long double kMinusInfinity = -INFINITY;

Wide real(int64_t value) { return static_cast<long double>(value); }

/// The flat index of `index` in a tensor that is broadcast to its rank.
int64_t flat(const Shape& shape, const Shape& index) {
  int64_t result = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    result = result * shape[dim] + (shape[dim] == 1 ? 0 : index[index.size() - shape.size() + dim]);
  }
  return result;
}

struct Operands {
  const Case& c;
  const WideTensors& values;
  Reference kept;  ///< Any dropout mask is right, so this is the oracle's.

  Wide dropout(const Shape& index) const {
    if (!has_dropout(c)) return 1;
    return kept.value[flat(kept.shape, index)] / (1.0L - c.params.dropout_p);
  }

  Wide get(const std::string& name, const Shape& index, Wide absent = 0) const {
    return c.has(name) ? values.at(name)[flat(c.at(name).shape, index)] : absent;
  }
};

/// Turns scores into the logarithms of their weights, and returns the LSE. Masked ones are -inf.
Wide normalise(std::vector<Wide>& scores) {
  long double top = kMinusInfinity;
  for (const Wide score : scores) top = std::max(top, score.real());
  if (top == kMinusInfinity) return top;
  Wide sum = 0;
  for (Wide& score : scores) sum += std::exp(score -= top);
  for (Wide& score : scores) score -= std::log(sum);
  return top + std::log(sum);
}

struct Row {
  int64_t batch, head, query;
  int64_t first_query, first_key, queries, keys;
};

Shape token(const Case& c, const Row& row, int64_t head, int64_t first, int64_t i, int64_t d) {
  return is_packed(c) ? Shape{first + i, head, d} : Shape{row.batch, head, i, d};
}

Shape key_token(const Case& c, const Row& row, int64_t key, int64_t d) {
  const Shape& k = c.at("k").shape;
  const int64_t head = row.head * k[1] / c.at("q").shape[1];
  const int64_t slot = row.first_key + key;
  return is_paged(c) ? Shape{c.params.page_table[row.batch][slot / k[2]], head, slot % k[2], d}
                     : token(c, row, head, row.first_key, key, d);
}

/// An element of "k" or "v", times its scale.
Wide cached(const Operands& in, std::string name, const Row& row, int64_t key, int64_t d) {
  if (in.c.params.shared_kv) name = "k";
  const Shape index = key_token(in.c, row, key, d);
  return in.get(name, index) * in.get(name + "_scale", {index[1]}, 1);
}

int64_t distance(const Params& p, const Row& row, int64_t key) {
  const bool at_the_end = p.causal == Causal::bottom_right || p.diagonal == 1;
  return key - row.query - (at_the_end ? row.keys - row.queries : 0);
}

bool is_in_chunk_and_block(const Operands& in, const Row& row, int64_t key) {
  const Params& p = in.c.params;
  const int64_t own = key - distance(p, row, key);
  if (p.chunk > 0 && (own < 0 || own / p.chunk != key / p.chunk)) return false;
  return !in.c.has("block_mask") ||
         in.get("block_mask",
                {row.batch, row.head, row.query / p.block_rows, key / p.block_columns}) != Wide(0);
}

bool is_allowed(const Operands& in, const Row& row, int64_t key) {
  const Params& p = in.c.params;
  const int64_t ahead = distance(p, row, key);
  const Shape index{row.batch, row.head, row.query, key};
  return (p.causal == Causal::none || ahead <= 0) && is_in_chunk_and_block(in, row, key) &&
         (p.window.left < 0 || -ahead <= p.window.left) &&
         (p.window.right < 0 || ahead <= p.window.right) && in.get("mask", index, 1) != Wide(0) &&
         in.get("key_mask", {row.batch, key}, 1) != Wide(0) &&
         in.get("bias", index).real() != kMinusInfinity;
}

/// Element d of a row of `width` elements, which `get` gives, once it is rotated to a position.
Wide at_position(const Operands& in, int64_t position, int64_t width, int64_t d,
                 const std::function<Wide(int64_t)>& get) {
  const Params& p = in.c.params;
  const int64_t pairs = p.rope_theta != 0 ? width / 2 : rotated_pairs(in.c);
  if (d >= 2 * pairs) return get(d);
  const int64_t pair = p.rotary_style != 0 ? d / 2 : d % pairs;
  const int64_t partner = p.rotary_style != 0 ? d + 1 - 2 * (d % 2) : (d + pairs) % (2 * pairs);
  const Wide angle = real(position) / Wide(p.rope_scale) /
                     std::pow(static_cast<long double>(std::max(p.rope_theta, 1.0F)),
                              (real(pair) / real(pairs)).real());
  const Shape entry{std::abs(position), pair};
  const Wide cos = in.get("cos", entry, std::cos(angle));
  const Wide sin =
      in.c.has("sin") ? in.get("sin", entry) * real(position < 0 ? -1 : 1) : std::sin(angle);
  return get(d) * cos + (partner > d ? -get(partner) : get(partner)) * sin;
}

Wide unbiased_score(const Operands& in, const Row& row, int64_t key) {
  const Case& c = in.c;
  const int64_t dim = c.at("q").shape.back();
  Wide score = 0;
  const auto q = [&](int64_t d) {
    return in.get("q", token(c, row, row.head, row.first_query, row.query, d)) *
           in.get("q_scale", {row.head}, 1);
  };
  const auto k = [&](int64_t d) { return cached(in, "k", row, key, d); };
  const int64_t own = key - distance(c.params, row, key);
  for (int64_t d = 0; d < dim; ++d)
    score += at_position(in, own, dim, d, q) * at_position(in, key, dim, d, k);
  score *= c.params.scale.value_or(
      static_cast<float>(1 / std::sqrt(std::max(static_cast<double>(dim), 1.0))));
  if (const long double cap = c.params.softcap; cap > 0) score = cap * std::tanh(score / cap);
  return score - in.get("alibi_slopes", {row.head}) * real(std::abs(distance(c.params, row, key)));
}

void attend(const Operands& in, const Row& row, const Shape& out_shape, WideTensors& result) {
  const Case& c = in.c;
  std::vector<Wide> scores(row.keys, kMinusInfinity);
  for (int64_t key = 0; key < row.keys; ++key) {
    if (is_allowed(in, row, key))
      scores[key] = in.get("bias", {row.batch, row.head, row.query, key});
  }
  scores.push_back(in.get("sinks", {row.head}, kMinusInfinity));
  // Even 64 bits of fraction lose a score beside a bias of -1e38, so take the greatest out first.
  const long double shift =
      std::ranges::max(scores, {}, [](Wide score) { return score.real(); }).real();
  if (shift == kMinusInfinity) return;
  for (Wide& score : scores) score -= shift;
  for (int64_t key = 0; key < row.keys; ++key) {
    if (is_allowed(in, row, key)) scores[key] += unbiased_score(in, row, key);
  }
  const int64_t lse = is_packed(c)
                          ? row.head * out_shape[0] + row.first_query + row.query
                          : (row.batch * out_shape[1] + row.head) * out_shape[2] + row.query;
  result["lse"][lse] = shift + normalise(scores);
  for (int64_t key = 0; key < row.keys; ++key) {
    const Wide kept = in.dropout(is_packed(c) ? Shape{row.head, row.first_query + row.query, key}
                                              : Shape{row.batch, row.head, row.query, key});
    for (int64_t d = 0; d < out_shape.back(); ++d) {
      result["out"][flat(out_shape, token(c, row, row.head, row.first_query, row.query, d))] +=
          kept * std::exp(scores[key]) * cached(in, "v", row, key, d);
    }
  }
}

WideTensors attention(const Operands& in) {
  const Params& p = in.c.params;
  Shape shape = in.c.at("q").shape;
  shape.back() = in.c.at("v").shape.back();
  WideTensors result{
      {"out", std::vector<Wide>(element_count(shape))},
      {"lse",
       std::vector<Wide>(element_count(std::span(shape).first(shape.size() - 1)), kMinusInfinity)}};
  for (int64_t b = 0; b < (is_packed(in.c) ? std::ssize(p.cu_seqlens_q) - 1 : shape[0]); ++b) {
    Row row{b, 0, 0, 0, 0, shape[2], in.c.at("k").shape[2]};
    if (is_packed(in.c)) {
      row.first_query = p.cu_seqlens_q[b];
      row.queries = p.cu_seqlens_q[b + 1] - row.first_query;
    }
    if (!p.cu_seqlens_k.empty()) {
      row.first_key = p.cu_seqlens_k[b];
      row.keys = p.cu_seqlens_k[b + 1] - row.first_key;
    }
    if (!p.seqused_k.empty()) row.keys = p.seqused_k[b];
    if (!p.leftpad_k.empty()) row.keys -= row.first_key = p.leftpad_k[b];
    for (row.head = 0; row.head < shape[1]; ++row.head) {
      for (row.query = 0; row.query < row.queries; ++row.query) attend(in, row, shape, result);
    }
  }
  return result;
}

/// The indices of x, in the sets that are normalised together.
std::map<Shape, std::vector<Shape>> rows_by_key(const Case& c) {
  const Shape& shape = c.at("x").shape;
  std::map<Shape, std::vector<Shape>> rows;
  for (int64_t i = 0; i < element_count(shape); ++i) {
    const Shape index = unravel(i, shape);
    Shape key = index;
    if (c.op->name == "softmax") {
      key[(c.params.axis + std::ssize(shape)) % std::ssize(shape)] = 0;
    } else {
      key = {index[0], index[1] * c.params.groups / shape[1]};
    }
    rows[key].push_back(index);
  }
  return rows;
}

WideTensors merge_states(const Operands& in) {
  const Shape& shape = in.c.at("parts").shape;
  WideTensors outputs{{"out", {}}, {"lse", {}}};
  for (int64_t row = 0; row < shape[1] * shape[2]; ++row) {
    const int64_t token = row / shape[2];
    const int64_t head = row % shape[2];
    std::vector<Wide> scores(shape[0]);
    for (int64_t split = 0; split < shape[0]; ++split)
      scores[split] = in.get("part_lse", {split, token, head});
    outputs["lse"].push_back(normalise(scores));
    for (int64_t d = 0; d < shape[3]; ++d) {
      Wide& sum = outputs["out"].emplace_back();
      for (int64_t split = 0; split < shape[0]; ++split)
        sum += std::exp(scores[split]) * in.get("parts", {split, token, head, d});
    }
  }
  return outputs;
}

bool is_ahead(const Case& c, const Shape& index) {
  if (c.params.causal == Causal::none) return false;
  const size_t last = index.size() - 1;
  const Shape& shape = c.at("x").shape;
  return distance(c.params,
                  {.query = index[last - 1], .queries = shape[last - 1], .keys = shape[last]},
                  index[last]) > 0;
}

std::vector<Wide> softmax(const Operands& in, const std::vector<Shape>& row) {
  std::vector<Wide> scores;
  scores.reserve(row.size());
  for (const Shape& index : row) {
    const Wide x = in.get("x", index);
    const Wide bias = in.get("bias", index);
    const bool live = !is_ahead(in.c, index) && in.get("mask", index, 1) != Wide(0) &&
                      x.real() != kMinusInfinity && bias.real() != kMinusInfinity;
    scores.push_back(live ? x * static_cast<long double>(in.c.params.scale.value_or(1)) + bias
                          : kMinusInfinity);
  }
  normalise(scores);
  for (Wide& score : scores) score = in.c.params.log ? score : std::exp(score);
  return scores;
}

Wide logistic(Wide g) {
  return g.real() > 0 ? Wide(1) / (Wide(1) + std::exp(-g)) : std::exp(g) / (Wide(1) + std::exp(g));
}

Wide gate_factor(const Operands& in, const Shape& index, bool first) {
  if (!in.c.has("gate") || in.c.params.gate_first != first) return 1;
  const Wide gate = in.get("gate", index);
  return logistic(gate) * (in.c.params.gate_activation == 0 ? gate : 1);
}

std::vector<Wide> rotated(const Operands& in, int64_t row, const std::vector<Wide>& y) {
  std::vector<Wide> out = y;
  const int64_t pairs = rotated_pairs(in.c);
  const bool interleaved = in.c.params.rotary_style != 0;
  for (int64_t j = 0; j < 2 * pairs; ++j) {
    const Shape angle{row * in.c.at("cos").shape[0] / in.c.at("x").shape[0],
                      interleaved ? j / 2 : j % pairs};
    const int64_t partner = interleaved ? j + 1 - 2 * (j % 2) : (j + pairs) % (2 * pairs);
    out[j] = y[j] * in.get("cos", angle) +
             (partner > j ? -y[partner] : y[partner]) * in.get("sin", angle);
  }
  return out;
}

/// Adds the row to the other outputs, and returns its `out`.
std::vector<Wide> norm(const Operands& in, const std::vector<Shape>& row, WideTensors& others) {
  const Case& c = in.c;
  std::vector<Wide> x;
  Wide mean = 0;
  for (const Shape& index : row) {
    const Wide sum = in.get("x", index) * in.dropout(index) + in.get("residual", index);
    if (c.has("residual")) others["residual_out"].push_back(sum);
    mean += x.emplace_back(sum * gate_factor(in, index, true));
  }
  mean = c.op->name == "rms_norm" ? 0 : mean / real(std::ssize(x));
  Wide squares = 0;
  for (const Wide value : x) squares += (value - mean) * (value - mean);
  const Wide deviation = std::sqrt(squares / real(std::ssize(x)) + Wide(c.params.eps));
  if (c.op->name != "rms_norm") others["mean"].push_back(mean);
  others["rstd"].push_back(Wide(1) / deviation);
  for (size_t j = 0; j < x.size(); ++j) {
    const auto modulation = [&](const std::string& name) {
      return c.has(name)
                 ? in.get(name, {row[j][0] * c.at(name).shape[0] / c.at("x").shape[0], row[j][1]})
                 : 0;
    };
    const Wide weight = in.get("weight", {row[j][1]}, 1) + Wide(c.params.weight_offset);
    const Wide y = (x[j] - mean) / deviation * weight + in.get("bias", {row[j][1]});
    x[j] = y * (Wide(1) + modulation("mod_scale")) + modulation("mod_shift");
    x[j] *= gate_factor(in, row[j], false);
    if (has_activation(c)) x[j] *= logistic(x[j]);
  }
  return rotated(in, row[0][0], x);
}

}  // namespace

WideTensors widen(const Case& c) {
  WideTensors result;
  for (const auto& [name, tensor] : c.tensors)
    result[name].assign(tensor.values.begin(), tensor.values.end());
  return result;
}

WideTensors naive_forward(const Case& c, const WideTensors& inputs) {
  Operands in{c, inputs};
  if (has_dropout(c)) in.kept = run_oracle(c, {}).outputs.at("dropout_mask");
  if (c.op->name == "attention") return attention(in);
  if (c.op->name == "merge_states") return merge_states(in);
  WideTensors outputs;
  std::vector<Wide>& out = outputs["out"];
  out.resize(c.at("x").values.size());
  for (const auto& [key, row] : rows_by_key(c)) {
    const std::vector<Wide> values =
        c.op->name == "softmax" ? softmax(in, row) : norm(in, row, outputs);
    for (size_t j = 0; j < row.size(); ++j) out[flat(c.at("x").shape, row[j])] = values[j];
  }
  return outputs;
}

}  // namespace kernfuzz
