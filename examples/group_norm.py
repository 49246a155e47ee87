# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# Each parameter says that the kernel takes it. For layouts, sizes and more, see docs/python.md.
import torch

import kernfuzz


# For x as [N,...,C], add layout="channels_last".
@kernfuzz.target("group_norm", dtypes=["fp32", "bf16", "fp16"])
def my_group_norm(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, groups: int, eps: float
) -> torch.Tensor:
    batch, channels = x.shape[:2]
    rows = x.float().view(batch, groups, -1)
    centred = rows - rows.mean(-1, keepdim=True)
    normal = centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + eps)
    out = normal.view(batch, channels, -1) * weight.float()[:, None] + bias.float()[:, None]
    return out.view_as(x).to(x.dtype)
