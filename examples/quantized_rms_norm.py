# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# Each code and each scale is judged. For INT8, NVFP4 and the MX formats, see docs/quantized.md.
import torch

import kernfuzz

GREATEST = 448.0


@kernfuzz.target(
    "rms_norm", dtypes=["bf16", "fp16"], quantize={"format": "fp8_e4m3", "scale": "row"}
)
def my_quantized_rms_norm(
    x: torch.Tensor, weight: torch.Tensor, eps: float
) -> dict[str, torch.Tensor]:
    rows = x.float()
    y = rows * torch.rsqrt(rows.square().mean(-1, keepdim=True) + eps) * weight.float()
    scale = y.abs().amax(-1, keepdim=True) / GREATEST
    codes = (y / scale.masked_fill(scale == 0, 1)).clamp(-GREATEST, GREATEST)
    return {"out": codes.to(torch.float8_e4m3fn), "out_scale": scale}
