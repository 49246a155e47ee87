// One reader for each format. Each throws InputError.
#pragma once

#include "core/readers/contents.hpp"
#include "core/readers/zip_archive.hpp"

namespace kernfuzz {

bool is_npy(std::string_view bytes);
Contents read_npy(const Held& file);
Contents read_npz(const std::shared_ptr<ZipArchive>& archive);
/// An array that NumPy describes so, as in "<f4". It is refused unless it holds real numbers.
Listed numpy_array(std::string_view descr, const Shape& shape, bool fortran_order,
                   const Held& data);

/// Nothing if the archive is of another kind.
std::optional<Contents> read_torch_zip(const std::shared_ptr<ZipArchive>& archive);
/// The format that `torch.save` wrote before PyTorch 1.6.
bool is_torch_legacy(std::string_view bytes);
Contents read_torch_legacy(const Held& file);

bool is_safetensors(std::string_view bytes);
Contents read_safetensors_file(const Held& file);

/// JSON, and whatever Python prints.
bool is_bracketed(std::string_view text);
Contents read_bracketed(std::string_view text);
/// One row of values with no brackets around it.
Array read_bare_list(std::string_view text);

Contents read_csv(std::string_view text);

}  // namespace kernfuzz
