"""For a test of a JAX function."""

from typing import Any

import jax

# An exported test has its own definition of this.
DEVICE = ""


# == jax.make_input
def make_input(values: Any, dtype: str, shape: Any, order: Any = None) -> Any:
    """`order` permutes it into the function's layout."""
    jax.config.update("jax_default_matmul_precision", "float32")  # A GPU would use TF32.
    array = jax.numpy.array(values).astype(dtype).reshape(shape)
    return jax.device_put(array.transpose(order) if order else array, jax.devices(DEVICE)[0])


# == jax.with_gradients
def with_gradients(forward: Any, inputs: dict[str, Any], upstream: dict[str, Any]) -> Any:
    """The results of `forward`, which takes these inputs, with their gradients."""

    def differentiable(*arrays: Any) -> Any:
        results = forward(*arrays)
        return {name: results[name].astype(g.dtype) for name, g in upstream.items()}, results

    _, pull_back, results = jax.vjp(differentiable, *inputs.values(), has_aux=True)
    return {**results, **{f"grad_{name}": g for name, g in zip(inputs, pull_back(upstream))}}
