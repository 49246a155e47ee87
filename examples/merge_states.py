# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# If it gives no LSE, add lse=False. For layouts, sizes and more, see docs/python.md.
import torch

import kernfuzz


@kernfuzz.target("merge_states", dtypes=["fp32", "bf16", "fp16"], takes=["strides"])
def my_merge_states(parts: torch.Tensor, part_lse: torch.Tensor) -> dict[str, torch.Tensor]:
    # An empty part may hold anything, and a row with only such parts would be 0/0.
    empty = part_lse.isneginf()
    empty_row = empty.all(0)
    logits = part_lse.masked_fill(empty_row, 0)
    # The gradient of logsumexp is inexact far from zero, so the maximum comes out first.
    top = logits.detach().amax(0)
    weights = (logits - top).softmax(0).unsqueeze(-1)
    out = (weights * parts.float().masked_fill(empty.unsqueeze(-1), 0)).sum(0)
    lse = top + (logits - top).logsumexp(0)
    return {"out": out.to(parts.dtype), "lse": lse.masked_fill(empty_row, -torch.inf)}
