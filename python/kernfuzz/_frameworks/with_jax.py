"""JAX. Its arrays have no strides, so inputs are copied; gradients come from `jax.vjp`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from .._call import Call, Results
from .._errors import Refusal
from .with_numpy import as_array, collect

# Each compiled program holds several memory mappings, and a process may have only 65,530.
_MAX_PROGRAMS = 128

Arrays = dict[str, Any]
_programs: dict[str, Callable[[Arrays], Arrays]] = {}


def versions() -> dict[str, str]:
    return {"jax": jax.__version__}


def gpu_name() -> str | None:
    try:
        return str(jax.devices("gpu")[0].device_kind)
    except RuntimeError:
        return None


def gpu_works() -> bool:
    try:
        return bool(
            np.array(jax.device_put(np.ones(1, np.float32), jax.devices("gpu")[0]) + 1) == 2
        )
    except (RuntimeError, ValueError):
        return False


def _both_passes(call: Call, arrays: Arrays) -> Arrays:
    if not call.gradients:
        return call.invoke(arrays)

    upstream = {name: arrays[gradient] for name, gradient in call.upstream().items()}

    def forward(wanted: Arrays) -> tuple[Arrays, Arrays]:
        results = call.invoke({**arrays, **wanted})
        return {name: results.pop(name).astype(g.dtype) for name, g in upstream.items()}, results

    outputs, pull_back, others = jax.vjp(
        forward, {name: arrays[name] for name in call.gradients}, has_aux=True
    )
    (gradients,) = pull_back(upstream)
    return {**outputs, **others, **{f"grad_{name}": g for name, g in gradients.items()}}


def _compile(call: Call, arrays: Arrays) -> Callable[[Arrays], Arrays]:
    """One program compiles many times faster than its operations do one by one."""
    eager = partial(_both_passes, call)
    if not call.target.jit:
        return eager
    try:
        lowered = jax.jit(eager).lower(arrays)
    except Refusal:
        raise
    except Exception:
        # It may need concrete values. If it is simply broken, it will fail again.
        return eager
    compiled: Callable[[Arrays], Arrays] = lowered.compile()
    return compiled


def run(call: Call, device: str) -> Results:
    place = jax.devices(device)[0]
    # Without the copy, JAX may go on using the harness's memory.
    arrays = {
        name: jax.device_put(np.array(as_array(buffer), order="C"), place)
        for name, buffer in call.inputs.items()
    }
    types = [(name, buffer.dtype, buffer.shape) for name, buffer in call.inputs.items()]
    key = repr((id(call.target), device, types, call.values, call.gradients))
    with jax.default_device(place):
        if key not in _programs:
            if len(_programs) >= _MAX_PROGRAMS:
                _programs.clear()
                getattr(jax, "clear_caches", lambda: None)()  # from JAX 0.4.9
            _programs[key] = _compile(call, arrays)
        with call.timed():
            returned = jax.block_until_ready(_programs[key](arrays))
    return collect(call, returned)
