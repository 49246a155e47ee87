#include "properties/declare/precision_keys.hpp"

#include <array>

namespace kernfuzz {
namespace {

/// Beyond this an `exp` has no digit worth judging.
constexpr double kCoarsestExp = 0.1;

/// A key that has two words.
struct Switch {
  std::string_view key;
  bool Precision::* field;
  std::array<std::string_view, 2> words;  ///< For false, which is the default, and for true.
  std::string_view allows;                ///< What the looser word does.
  bool looser = true;
};

constexpr std::array kSwitches{
    Switch{"products",
           &Precision::narrow_products,
           {"fp32", "input"},
           "round its products to 16 bits"},
    Switch{"scaled_q",
           &Precision::narrow_scaled_q,
           {"fp32", "input"},
           "round the scaled Q to 16 bits"},
    Switch{"scaled_k",
           &Precision::narrow_scaled_k,
           {"fp32", "input"},
           "round the scaled K to 16 bits"},
    Switch{"row_sum",
           &Precision::narrow_row_sum,
           {"fp32", "input"},
           "add up weights that it has rounded to 16 bits"},
    Switch{"scores", &Precision::narrow_scores, {"fp32", "input"}, "round its scores to 16 bits"},
    Switch{"accumulator",
           &Precision::narrow_accumulator,
           {"fp32", "fp16"},
           "add up its matrix products in FP16"},
    Switch{"dequantized",
           &Precision::narrow_dequantized,
           {"fp32", "input"},
           "round a code times its scale to 16 bits"},
    Switch{"backward_from",
           &Precision::backward_from_output,
           {"input", "output"},
           "work out its gradients from its stored output"},
    Switch{"rounding", &Precision::truncates, {"nearest", "toward_zero"}, "round toward zero"},
    Switch{"residual_sum",
           &Precision::exact_residual_sum,
           {"input", "fp32"},
           "normalise a residual sum that it has rounded to 16 bits",
           false}};

std::string_view matmul_word(const Precision& precision) {
  return kMatrixProductNames[static_cast<size_t>(precision.matmul)];
}

}  // namespace

void read_precision(const Node& node, Precision& precision) {
  Words keys{"lanes", "matmul", "exp", "dropout_levels"};
  for (const Switch& row : kSwitches) keys.push_back(row.key);
  node.allow_keys(keys);
  for (const Switch& row : kSwitches) {
    if (const auto word = node.find(row.key)) precision.*row.field = word->choice(row.words) == 1;
  }
  if (const auto matmul = node.find("matmul"))
    precision.matmul = matmul->as<MatrixProduct>(kMatrixProductNames);
  if (const auto lanes = node.find("lanes")) {
    precision.lanes = lanes->integer();
    if (precision.lanes < 1) reject(lanes->place(), "must be at least 1");
  }
  if (const auto levels = node.find("dropout_levels")) {
    precision.dropout_levels = levels->integer();
    if (precision.dropout_levels < 16) reject(levels->place(), "must be at least 16");
  }
  if (const auto exp = node.find("exp")) {
    precision.exp_error = exp->number();
    if (!(precision.exp_error >= 0 && precision.exp_error <= kCoarsestExp))
      reject(exp->place(), "is a relative error, which must be from 0 to {}", kCoarsestExp);
  }
}

Names precision_items(const Precision& precision) {
  Names items{fmt::format("lanes {}", precision.lanes)};
  for (const Switch& row : kSwitches)
    items.push_back(fmt::format("{} {}", row.key, row.words[precision.*row.field ? 1 : 0]));
  items.push_back(fmt::format("matmul {}", matmul_word(precision)));
  items.push_back(fmt::format("exp {}", precision.exp_error));
  if (precision.dropout_levels > 0)
    items.push_back(fmt::format("dropout_levels {}", precision.dropout_levels));
  return items;
}

Names precision_loosened(const Precision& before, const Precision& after) {
  Names notes;
  for (const Switch& row : kSwitches) {
    if (after.*row.field == row.looser && before.*row.field != row.looser)
      notes.push_back(fmt::format("it may now {}", row.allows));
  }
  if (after.lanes < before.lanes)
    notes.push_back(fmt::format("its lanes went from {} to {}", before.lanes, after.lanes));
  if (after.matmul > before.matmul)
    notes.push_back(fmt::format("its FP32 matrix products are now {}", matmul_word(after)));
  if (after.exp_error > before.exp_error)
    notes.push_back(fmt::format("its exp may now have a relative error of {}", after.exp_error));
  if (after.dropout_levels > 0 &&
      (before.dropout_levels == 0 || after.dropout_levels < before.dropout_levels))
    notes.push_back(fmt::format("its dropout may now have only {} levels", after.dropout_levels));
  return notes;
}

std::vector<LooserKey> looser_keys(const Op* op, const Precision& precision) {
  std::vector<LooserKey> keys;
  for (const Switch& row : kSwitches) {
    if (precision.*row.field != row.looser)
      keys.push_back({std::string(row.key), {json_string(row.words[row.looser ? 1 : 0])}});
  }
  keys.push_back({"matmul"});
  for (size_t i = static_cast<size_t>(precision.matmul) + 1; i < kMatrixProductNames.size(); ++i)
    keys.back().values.push_back(json_string(kMatrixProductNames[i]));
  if (precision.lanes > 1) keys.push_back({"lanes", {"1"}});
  // The polynomials that kernels use lie in this range. A coarser one would excuse plain faults.
  keys.push_back({"exp"});
  for (const double error : {1e-5, 1e-4, 1e-3}) {
    if (error > precision.exp_error) keys.back().values.push_back(fmt::format("{}", error));
  }
  std::erase_if(keys, [&](const LooserKey& row) { return !contains(op->choices, row.key); });
  return keys;
}

}  // namespace kernfuzz
