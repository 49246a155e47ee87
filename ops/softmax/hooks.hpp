// What the files of this op share. `op.cpp` puts them together.
#pragma once

#include "ops/shared/rows.hpp"
#include "oracles/softmax.hpp"

namespace kernfuzz {

Conditions softmax_conditions(const Op* op);

const Generator* softmax_generator();
const Relations* softmax_relations();
const Causes* softmax_causes();
const Importer* softmax_importer();
const Presenter* softmax_presenter();

}  // namespace kernfuzz
