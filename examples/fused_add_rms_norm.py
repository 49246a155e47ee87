# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# Each output is judged, and the backward pass gets a gradient for both out and residual_out.
# If your kernel overwrites its inputs, add in_place={"out": "x", "residual_out": "residual"}.
import torch

import kernfuzz


@kernfuzz.target(
    "rms_norm", dtypes=["fp32", "bf16", "fp16"], takes=["strides"], outputs=["residual_out", "rstd"]
)
def my_fused_add_rms_norm(
    x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, eps: float
) -> dict[str, torch.Tensor]:
    rows = x.float() + residual.float()
    rstd = torch.rsqrt(rows.square().mean(-1, keepdim=True) + eps)
    out = (rows * rstd * weight.float()).to(x.dtype)
    return {"out": out, "residual_out": rows.to(residual.dtype), "rstd": rstd}
