"""Differential and fuzz testing of attention and norm kernels.

    @kernfuzz.target("rms_norm", dtypes=["bf16", "fp16"])
    def my_norm(x, weight, eps):
        return F.rms_norm(x, x.shape[-1:], weight, eps)

Then run `kernfuzz fuzz my_kernels.py`, or call `kernfuzz.check(my_norm)` in a test.
"""

from ._capture import capture
from ._check import check, corpus_tests
from ._direct import call
from ._errors import Refusal, TargetError
from ._pip_toolkit import get_cuda_home
from ._program import get_prefix
from ._target import target

__all__ = [
    "Refusal",
    "TargetError",
    "call",
    "capture",
    "check",
    "corpus_tests",
    "get_cuda_home",
    "get_prefix",
    "target",
]
