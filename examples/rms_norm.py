# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# Each parameter says that the kernel takes it. For layouts, sizes and more, see docs/python.md.
import torch

import kernfuzz


@kernfuzz.target("rms_norm", dtypes=["fp32", "bf16", "fp16"], takes=["strides"])
def my_rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    rows = x.float()
    rstd = torch.rsqrt(rows.square().mean(-1, keepdim=True) + eps)
    return (rows * rstd * weight.float()).to(x.dtype)
