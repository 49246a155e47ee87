"""Exported tests of `torch.mha` hold a copy of what follows the `==` line."""

import torch


# == identity_attention
def identity_attention(width: int, heads: int) -> torch.nn.MultiheadAttention:
    """With identity projections, the module computes plain attention."""
    module = torch.nn.MultiheadAttention(width, heads)
    with torch.no_grad():
        module.in_proj_weight.copy_(torch.eye(width).repeat(3, 1))
        module.in_proj_bias.zero_()
        module.out_proj.weight.copy_(torch.eye(width))
        module.out_proj.bias.zero_()
    return module
