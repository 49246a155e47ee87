// The ops as their formulas read, in extended precision, sharing no code with the oracles.
#pragma once

#include <complex>
#include <map>
#include <string>
#include <vector>
#include "core/cases/op.hpp"

namespace kernfuzz {

/// Complex, so that f(x + ih) gives a derivative with no cancellation: it is Im f / h.
using Wide = std::complex<long double>;
using WideTensors = std::map<std::string, std::vector<Wide>>;

WideTensors widen(const Case& c);
/// Every output. Shapes and parameters come from the case, values from `inputs`.
WideTensors naive_forward(const Case& c, const WideTensors& inputs);

}  // namespace kernfuzz
