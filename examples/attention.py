# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# Each parameter says that the kernel takes it. For layouts, sizes and more, see docs/python.md.
import torch

import kernfuzz


# A kernel for only some sizes says so, as in sizes={"head_dim": [64, 128]}.
@kernfuzz.target(
    "attention",
    dtypes=["fp32", "bf16", "fp16"],
    layout="BLHD",
    takes=["unequal_lengths"],
    conventions={"masked_nan": "may_spread"},  # a masked weight of 0 is multiplied by V
)
def my_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float, causal: bool
) -> torch.Tensor:
    scores = torch.einsum("bqhd,bkhd->bhqk", q.float(), k.float()) * scale
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -torch.inf)
    return torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), v.float()).to(q.dtype)
