"""For a target that is a shared library."""

import ctypes
import os
from pathlib import Path

# An exported test has its own definitions of these.
LIBRARY = ""


# == shared_library
def load_library() -> ctypes.CDLL:
    own = Path(__file__).resolve().parent / LIBRARY
    return ctypes.CDLL(str(Path(os.environ.get("KERNFUZZ_LIBRARY", own)).absolute()))
