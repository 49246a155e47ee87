"""pytorch.*: the PyTorch of the chosen interpreter."""

from . import flex, mha, packed, rows, sdpa

__all__ = ["flex", "mha", "packed", "rows", "sdpa"]
