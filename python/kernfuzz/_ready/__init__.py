"""Ready-made targets. Each family is a module, whose import declares its targets."""

from __future__ import annotations

from .._emulator import api, libraries

# Why a target was not declared, by name.
absent: dict[str, str] = {}

ALL_DTYPES = ("fp32", "fp16", "bf16")
HALF_DTYPES = ("fp16", "bf16")
# For a target that was written from its library's source, and has never been run.
UNTRIED = {"adapter": "untried"}


def emulation_obstacle(name: str) -> str | None:
    """Why the emulator would not run this target's own kernel, if it would not."""
    if name == "pytorch.sdpa.cudnn":
        return "it needs a GPU, since cuDNN cannot be emulated"
    # FlexAttention's kernel is Triton's.
    is_atens = name.startswith("pytorch.") and name != "pytorch.flex_attention"
    if is_atens and not libraries.aten_has_ptx():
        return f"this PyTorch has no PTX for the emulated GPU; {libraries.WHERE_TO_GET_PTX}"
    return None


def gpu_architecture() -> int:
    """80 for sm_80. With no GPU it is the emulator's."""
    import torch

    has_gpu = torch.cuda.is_available()
    major, minor = torch.cuda.get_device_capability() if has_gpu else api.gpu().capability
    return int(10 * major + minor)
