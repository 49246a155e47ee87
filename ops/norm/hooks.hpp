// What the files of these ops share. `op.cpp` puts them together.
#pragma once

#include "fuzz/explain/readings.hpp"
#include "ops/shared/rows.hpp"
#include "oracles/norm/oracle.hpp"

namespace kernfuzz {

void check_row_norm_shapes(const Case& c);
void check_group_norm_shapes(const Case& c);
std::vector<Axis> row_norm_axes(const Case& c);
std::vector<Axis> group_norm_axes(const Case& c);

Conditions norm_conditions(const Op* op);

Readings norm_readings(const Declaration& declaration, const Case& c);
/// Whether each row of `out` is right but for a variance that is off by no more than the rounding
/// of mean^2, or is NaN where that can make it negative.
bool fits_one_pass_variance(const Case& called, const Precision& precision, const Tensor& out);
/// The same of each element of `rstd`.
bool fits_one_pass_rstd(const Case& called, const Precision& precision, const Tensor& rstd);

const Generator* norm_generator();
const Relations* norm_relations();
const Causes* norm_causes();
const Importer* norm_importer();
const Workloads* norm_workloads();

}  // namespace kernfuzz
