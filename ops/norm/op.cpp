// LayerNorm, RMSNorm and GroupNorm:
//   h = (x + residual - mean) rstd,  y = h (weight + offset) + bias,  out = y (1 + scale) + shift
// A target may also write residual_out = x + residual, and the mean and rstd of each row.
// oracles/norm/stages.hpp has the stages that may come before and after.
#include "core/cases/binding.hpp"
#include "fuzz/explain/presenter.hpp"
#include "ops/norm/hooks.hpp"
#include "ops/norm/quantize.hpp"
#include "ops/norm/stages.hpp"

namespace kernfuzz {
namespace {

/// What every norm has. `dims` span x, and `channels` its weight and bias.
Op any_norm(std::string_view name, const Words& dims, const Words& channels) {
  Op op{.name = name,
        .inputs = {{.name = "x", .dims = dims, .aliases = activation_aliases()},
                   {"weight", Role::parameter, kCaseOrFp32, channels, "a weight", {"gamma", "w"}},
                   {"bias", Role::parameter, kCaseOrFp32, channels, "a bias", {"beta"}}},
        .outputs = {{.name = "out", .dims = dims, .gradient = "grad_out", .shape = shape_of_x}},
        .parameters = {{.name = "eps",
                        .field = &Params::eps,
                        .phrase = "an eps other than 1e-5",
                        .is_feature = false,
                        .aliases = {"epsilon", "variance_epsilon", "norm_eps", "rms_norm_eps",
                                    "layer_norm_eps", "layer_norm_epsilon"},
                        .interesting = {1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10,
                                        1e-11, 1e-12},
                        .weight = 4}},
        .choices = {"lanes", "products", "backward_from"},
        .oracle = norm_oracle,
        .generator = norm_generator(),
        .relations = norm_relations(),
        .causes = norm_causes(),
        .importer = norm_importer(),
        .workloads = norm_workloads()};
  for (const std::string_view statistic : is_centred(&op) ? Words{"mean", "rstd"} : Words{"rstd"})
    op.outputs.push_back({.name = statistic,
                          .dtype = always(DType::fp32),
                          .presence = Presence::if_declared,
                          .shape = statistics_shape});
  add_activation(op);
  return op;
}

bool is_statistic(const std::string& output) { return output == "mean" || output == "rstd"; }

Words row_nouns(const Case& /*c*/, const std::string& output, size_t /*rank*/) {
  if (output == "out_scale") return {"row", "block"};
  return is_statistic(output) ? Words{"row"} : Words{"row", "column"};
}

// PyTorch computes some norms by means of the others.
Words norm_operators() { return {"layer_norm", "rms_norm", "group_norm"}; }

Op row_norm(std::string_view name) {
  static const Presenter presenter{.nouns = row_nouns};
  static const Binding binding{.aten_operators = norm_operators()};
  const Words dims{"batch", "rows", "width"};
  Op op = any_norm(name, dims, {"width"});
  op.inputs.insert(
      op.inputs.end(),
      {{"residual", Role::parameter, kAnyFloat, dims, "a residual"},
       {"mod_scale", Role::parameter, kCaseOrFp32, {"batch", "width"}, "a modulation scale"},
       {"mod_shift", Role::parameter, kCaseOrFp32, {"batch", "width"}, "a modulation shift"}});
  op.outputs.insert(op.outputs.begin() + 1, {.name = "residual_out",
                                             .dtype = dtype_of_input("residual"),
                                             .dims = dims,
                                             .gradient = "grad_residual_out",
                                             .presence = Presence::if_declared,
                                             .needs = "residual",
                                             .shape = shape_of_x});
  op.parameters.push_back({.name = "weight_offset",
                           .field = &Params::weight_offset,
                           .phrase = "a weight offset",
                           .needs = "weight",
                           .interesting = {0, 1}});
  op.axes = {{.name = "batch",
              .usual_most = 70,
              .is_independent = true,
              .needs = {"mod_scale", "mod_shift", "cos"}},
             {.name = "rows", .is_tiled = true, .is_independent = true},
             {.name = "width", .is_tiled = true}};
  op.choices.emplace_back("residual_sum");
  add_quantize_schema(op);
  add_row_stages(op);
  op.check_shapes = check_row_norm_shapes;
  op.axes_of = row_norm_axes;
  op.presenter = &presenter;
  op.binding = &binding;
  return op;
}

Words image_nouns(const Case& /*c*/, const std::string& output, size_t rank) {
  if (is_statistic(output)) return {"batch", "group"};
  Words nouns = rank == 1 ? Words{"channel"} : Words{"batch", "channel"};
  nouns.resize(rank, "position");
  return nouns;
}

Op group_norm() {
  static const Presenter presenter{.nouns = image_nouns};
  static const Binding binding{
      .layouts = {{"channels_first", {kOtherDims}}, {"channels_last", {0, kOtherDims, 1}}},
      .laid_out = {"x", "out"},
      .aten_operators = norm_operators()};
  Op op = any_norm("group_norm", {"batch", "groups", "group_channels", "positions"},
                   {"groups", "group_channels"});
  op.parameters.insert(op.parameters.begin(), {.name = "groups",
                                               .field = &Params::groups,
                                               .aliases = {"num_groups"},
                                               .shapes_the_case = true,
                                               .is_always_saved = true});
  op.axes = {{.name = "batch", .usual_most = 70, .is_independent = true},
             {.name = "groups", .usual_most = 70},
             {.name = "group_channels", .usual_most = 520},
             {.name = "positions", .is_tiled = true}};
  op.check_shapes = check_group_norm_shapes;
  op.axes_of = group_norm_axes;
  op.presenter = &presenter;
  op.binding = &binding;
  return op;
}

}  // namespace

std::vector<Op> norm_ops() { return {row_norm("layer_norm"), row_norm("rms_norm"), group_norm()}; }

}  // namespace kernfuzz
