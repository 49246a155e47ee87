"""relink.py FOLDER: frees three of conda's libraries in FOLDER from a new C++ runtime.

conda-forge has them only as shared libraries, built for a newer libstdc++ or libgcc_s than a
manylinux_2_28 system has. Running this again changes nothing.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import lief

CPP_LIBRARY = "libstdc++.so.6"


def use_the_programs_cpp_library(library: lief.ELF.Binary) -> bool:
    """The linker then adds what the library needs to the program, from the static libstdc++."""
    if not library.has_library(CPP_LIBRARY):
        return False
    library.remove_version_requirement(CPP_LIBRARY)
    library.remove_library(CPP_LIBRARY)
    return True


def make_half_conversion_optional(library: lief.ELF.Binary) -> bool:
    """Highway needs it only to print an FP16 vector, which no kernel here does."""
    symbol = library.get_dynamic_symbol("__extendhfdf2")
    if symbol.binding == symbol.BINDING.WEAK:
        return False
    symbol.binding = symbol.BINDING.WEAK
    symbol.symbol_version.as_global()
    library.find_version_requirement("libgcc_s.so.1").remove_aux_requirement("GCC_12.0.0")
    return True


def edit(file: Path, change: Callable[[lief.ELF.Binary], bool]) -> None:
    file = file.resolve(strict=True)
    library = lief.ELF.parse(file)
    if change(library):
        # The file is a hard link into conda's cache, so it is replaced and not written to.
        draft = file.with_name(file.name + ".new")
        library.write(draft)
        draft.chmod(file.stat().st_mode)
        draft.replace(file)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    edit(folder / "librapidcheck.so", use_the_programs_cpp_library)
    edit(folder / "libbenchmark.so", use_the_programs_cpp_library)
    edit(folder / "libhwy.so", make_half_conversion_optional)
