// What follows from an op's schema, and what makes a case of it well formed.
#pragma once

#include <string>
#include <string_view>
#include <vector>
#include "core/cases/op.hpp"

namespace kernfuzz {

inline constexpr int64_t kMaxElements = int64_t{1} << 28;  ///< In all the tensors of one case.
inline constexpr int64_t kMaxExtent = int64_t{1} << 34;  ///< Elements that a tensor's strides span.
inline constexpr size_t kMaxRank = 8;
/// The most work in a case; see `work_of`. Past it, even a sample would take the oracle many
/// minutes.
inline constexpr double kMaxWork = 0x1p43;

// Each is null for a name that the op does not have.
const Input* find_input(const Op* op, std::string_view name);
const Output* find_output(const Op* op, std::string_view name);
const Parameter* find_parameter(const Op* op, std::string_view name);
const AxisInfo* find_axis(const Op* op, std::string_view name);
/// The output whose upstream gradient has this name.
const Output* output_of_gradient(const Op* op, std::string_view name);

/// The tensors that a case may have: the inputs, and then the upstream gradients.
Words tensor_names(const Op* op);
Words axis_names(const Op* op);

/// Of an input, or of an upstream gradient.
const DTypeRule& dtype_rule(const Op* op, std::string_view tensor);
/// The dtype that is generated under this rule, but for `mixed_dtypes`.
DType usual_dtype(const DTypeRule& rule, const Case& c);

/// Whether the case has the input and the parameters that this output needs.
bool has_output(const Case& c, const Output& output);
DType output_dtype(const Case& c, const Output& output);
Shape output_shape(const Case& c, const Output& output);
/// That of `out`.
Shape out_shape(const Case& c);

/// The op's first tensor, whose shape sums up the case.
const Tensor& main_input(const Case& c);
/// Whether it has a boolean mask.
bool has_mask(const Case& c);

/// The innermost steps of a kernel: the product of the sizes that its loops run over.
double work_of(const Op* op, const std::vector<Axis>& axes);

/// Checks names, shapes, parameters and layouts without reading a value. Throws InputError.
void validate_structure(const Case& c);
/// Checks everything. Throws InputError.
void validate(const Case& c);
bool is_valid(const Case& c);
/// What is wrong with a case that expects an error, as "place: cause"; empty if nothing is.
std::string malformation(Case c);

}  // namespace kernfuzz
