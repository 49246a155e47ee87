# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# Each parameter says that the kernel takes it. For layouts, sizes and more, see docs/python.md.
from __future__ import annotations

import torch

import kernfuzz


# A tensor with a default is left out of some calls.
@kernfuzz.target("layer_norm", dtypes=["fp32", "bf16", "fp16"], takes=["strides"])
def my_layer_norm(
    x: torch.Tensor, weight: torch.Tensor, eps: float, bias: torch.Tensor | None = None
) -> torch.Tensor:
    rows = x.float()
    centred = rows - rows.mean(-1, keepdim=True)
    out = centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + eps) * weight.float()
    return (out if bias is None else out + bias.float()).to(x.dtype)
