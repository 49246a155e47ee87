"""What the Python package does for softmax beyond its schema."""

from kernfuzz._shared_hooks import CausalHooks

HOOKS = {"softmax": CausalHooks()}
