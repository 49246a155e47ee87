// The generators, oracles and checks, for tests of your own. Installed as <kernfuzz/testing.hpp>.
#pragma once

#include <functional>
#include <string>

#include "core/cases/case_file.hpp"
#include "properties/check/checks.hpp"
#include "properties/generate/generators.hpp"

namespace kernfuzz {

/// Fills in the outputs, which start as NaN, from a case that has every default worked out. Values
/// are floats in row-major order, whatever the dtype and strides.
using InProcessKernel = std::function<void(const Case& c, Tensors& outputs)>;

/// Runs a kernel in this process and judges it. Returns what is wrong, a line for each output, or
/// nothing. Extreme input is not judged.
std::string check_kernel(const Domain& domain, const Case& c, const InProcessKernel& kernel);

}  // namespace kernfuzz
