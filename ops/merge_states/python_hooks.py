"""What the Python package does for merge_states beyond its schema."""

from kernfuzz._shared_hooks import QuantizeHooks

HOOKS = {"merge_states": QuantizeHooks("given_scale")}
