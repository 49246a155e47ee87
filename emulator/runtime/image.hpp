// The PTX in an image of device code: a fatbin or nvcc's wrapper of one, a cubin, or PTX itself.
#pragma once

#include <string>

namespace kernfuzz::emulator {

bool is_image(const void* image);
/// For that architecture, as 90 for sm_90, or for any if it is 0. It looks only at the fatbin's
/// table of contents, so PTX inside a cubin does not count.
bool has_ptx(const void* fatbin, int arch);
/// That which suits the device best. Throws Unsupported.
std::string ptx_of_image(const void* image);

}  // namespace kernfuzz::emulator
