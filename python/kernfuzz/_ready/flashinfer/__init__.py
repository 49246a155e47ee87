"""flashinfer.*: FlashInfer's norms, prefill and decode. It has no backward passes."""

from . import decode, norms, prefill

__all__ = ["decode", "norms", "prefill"]
