"""Assertions on lists of numbers."""

import math
from typing import Any

# == ANY
ANY = None  # an element that the kernel may leave undefined


# == weighted_sum
def weighted_sum(values: list[float], weights: list[float]) -> float:
    return math.fsum(value * weight for value, weight in zip(values, weights))


# == assert_within
def assert_within(name: str, actual: list[float], expected: list[Any], tolerance: Any) -> None:
    """Elements are in row-major order. The tolerance is one number, or one for each element."""
    assert len(actual) == len(expected), f"{name} has {len(actual)} elements"
    tolerances = tolerance if isinstance(tolerance, list) else [tolerance] * len(expected)
    for i, (seen, right, allowed) in enumerate(zip(actual, expected, tolerances)):
        if right is not None and seen != right:
            near = math.isfinite(seen) and abs(seen - right) <= allowed
            assert near, f"element {i} of {name} is {seen}; it should be {right} +- {allowed}"
