"""Ready-made targets. Each family is a module, whose import declares its targets."""

# Why a target was not declared, by name.
absent: dict[str, str] = {}

ALL_DTYPES = ("fp32", "fp16", "bf16")
HALF_DTYPES = ("fp16", "bf16")
# For a target that was written from its library's source, and has never been run.
UNTRIED = {"adapter": "untried"}
