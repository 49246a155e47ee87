#pragma once

#include "properties/check/examine.hpp"

namespace kernfuzz {

/// Codes of 8 bits or fewer have no NaN to spare, so the poison in an output may be a result. If
/// such an output is wrong, this makes the call again with the other poison, and gives the reply
/// with each element that held the poison both times marked as unwritten. Empty if there is no such
/// element.
std::optional<Reply> with_unwritten_codes_marked(const Subject& subject, const Case& called,
                                                 const Reply& reply, const Verdict& verdict);

}  // namespace kernfuzz
