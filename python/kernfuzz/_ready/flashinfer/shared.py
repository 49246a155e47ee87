"""What FlashInfer's targets share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import flashinfer
import torch
from torch import Tensor

from .. import HALF_DTYPES

LIBRARY: dict[str, Any] = {
    "devices": "gpu",
    "backward": False,
    "versions": {"flashinfer": flashinfer.__version__},
}

# nvcc builds a module for each head size, dtype, and use of a window or a softcap. Each takes
# a minute or more, so a target has one head size and at most three modules: FP16, FP16 with a
# softcap, and BF16 with a window.
ATTENTION: dict[str, Any] = {
    **LIBRARY,
    "dtypes": HALF_DTYPES,
    "excludes": [["fp16", "window"], ["bf16", "softcap"]],
    "lse": True,
}
SINGLE_HEAD_DIM = 64
BATCH_HEAD_DIM = 128

# A masked weight is 0, and is multiplied by V.
CONVENTIONS = {"lse_base": "2", "masked_nan": "may_spread"}
# On tensor cores a row's sum is a product too: that of its 16-bit weights with ones.
TENSOR_CORES = {"row_sum": "input"}

# The second is what its documentation recommends. Most cases fit the first, which is much quicker
# to fill with poison or zeros.
_WORKSPACE_BYTES = (2 << 20, 128 << 20)


def planned(
    new_wrapper: Callable[[Tensor], Any], allocate: Callable[..., Tensor], *args: Any, **kwargs: Any
) -> Any:
    """A wrapper on a workspace from `allocate`, after its `plan` has taken the arguments."""

    def attempt(size: int) -> Any:
        wrapper = new_wrapper(allocate(size, dtype=torch.uint8, device="cuda"))
        wrapper.plan(*args, **kwargs)
        return wrapper

    try:
        return attempt(_WORKSPACE_BYTES[0])
    except RuntimeError as error:
        if "AlignedAllocator" not in str(error):
            raise
    return attempt(_WORKSPACE_BYTES[1])


def window_left(q: Tensor, left: int) -> int:
    """In BF16 no window is one that is longer than any sequence, which needs no other module."""
    return 1 << 24 if left < 0 and q.dtype == torch.bfloat16 else left


def page_lists(page_table: Tensor, seqused_k: Tensor, page_size: int) -> list[Tensor]:
    """Its form of a page table: where each sequence starts, their pages, and the last's keys."""
    starts, pages, last = [0], [], []
    for row, keys in zip(page_table.tolist(), seqused_k.tolist()):
        count = -(-keys // page_size)
        pages += row[:count]
        starts.append(len(pages))
        last.append((keys - 1) % page_size + 1)  # Never 0: it takes (pages - 1) * size + last.
    return [torch.tensor(x, dtype=torch.int32).to(page_table.device) for x in (starts, pages, last)]
