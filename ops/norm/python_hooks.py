"""What the Python package does for a norm beyond its schema."""

from kernfuzz._shared_hooks import QuantizeHooks

HOOKS = dict.fromkeys(["layer_norm", "rms_norm"], QuantizeHooks("given_scale"))
