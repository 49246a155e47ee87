# JAX's masked softmax. Up to 0.4.25 its gradient is NaN once the live logits are all below about
# -44, because the derivative of the division squares a sum that is already tiny.
#     kernfuzz fuzz examples/jax_softmax.py --python "$(ci/frameworks jax-0.4.25)"
import jax

import kernfuzz

# The argument `initial` was required with `where`, and then removed.
INITIAL = {"initial": 0.0} if jax.__version_info__ < (0, 4, 27) else {}


# JAX compiles each new shape, so a few sizes make a run many times faster.
@kernfuzz.target(
    "softmax",
    framework="jax",
    sizes={"rows": [1, 4], "width": [1, 2, 8, 100]},
    conventions={"empty_row": "undefined"},
)
def masked_softmax(x: jax.Array, mask: jax.Array) -> jax.Array:
    return jax.nn.softmax(x, where=mask, **INITIAL)
