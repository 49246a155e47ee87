# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# Each parameter says that the kernel takes it. For layouts, sizes and more, see docs/python.md.
from __future__ import annotations

import torch

import kernfuzz


@kernfuzz.target("softmax", dtypes=["fp32", "bf16", "fp16"], takes=["strides"])
def my_softmax(x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
    logits = x.float() if mask is None else x.float().masked_fill(~mask, -torch.inf)
    # A row with no logit would be 0/0.
    empty = logits.isneginf().all(-1, keepdim=True)
    return logits.masked_fill(empty, 0).softmax(-1).masked_fill(empty, 0).to(x.dtype)
