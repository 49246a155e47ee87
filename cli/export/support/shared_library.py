"""For a target that is a shared library."""

import ctypes
import os
from pathlib import Path

# An exported test has its own definitions of these.
LIBRARY = ""


# == shared_library
def load_library() -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(os.environ.get("KERNFUZZ_LIBRARY", LIBRARY)).absolute()))
