"""For a target that is built from source."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

# An exported test has its own definitions of these.
BUILD = ""


# == built_library
def load_library() -> ctypes.CDLL:
    if other := os.environ.get("KERNFUZZ_LIBRARY"):
        return ctypes.CDLL(str(Path(other).absolute()))
    with tempfile.TemporaryDirectory() as folder:
        places = {"HERE": str(Path(__file__).resolve().parent), "OUT": folder}
        subprocess.run(BUILD, shell=True, check=True, env={**os.environ, **places})
        return ctypes.CDLL(f"{folder}/kernel.so")
