# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# It runs on a GPU if there is one, and on the emulated device if not. See docs/cuda.md.
import torch
import triton
import triton.language as tl

import kernfuzz


@triton.jit
def forward(x: tl.tensor, out: tl.tensor, width: tl.tensor, BLOCK: tl.constexpr) -> None:
    inside = tl.arange(0, BLOCK) < width
    row = tl.program_id(0).to(tl.int64) * width + tl.arange(0, BLOCK)
    logits = tl.load(x + row, inside, other=-float("inf")).to(tl.float32)
    weights = tl.exp(logits - tl.max(logits))
    tl.store(out + row, weights / tl.sum(weights), inside)


# For a backward pass, call a torch.autograd.Function and take out backward=False.
@kernfuzz.target(
    "softmax",
    dtypes=["fp32", "bf16", "fp16"],
    sizes={"width": {"max": 8192}},
    conventions={"empty_row": "undefined"},
    backward=False,
)
def my_softmax(x: torch.Tensor) -> torch.Tensor:
    out, width = torch.empty_like(x), x.shape[-1]
    forward[(x.numel() // width,)](x, out, width, triton.next_power_of_2(width))
    return out
