"""FlexAttention. Its mask_mod and score_mod are saved as the mask, softcap and bias they make."""

from __future__ import annotations

import inspect
import sys
from functools import partial
from typing import Any

import torch

from .._capture.session import Session
from .._capture.watcher import Arguments, Deferred, OpCall, Part, Watcher
from .geometry import GEOMETRY, MASK_LIKE

_HUGE_SCORE = 1e30
# What pytorch.flex_attention declares, to keep its compiles few.
_DECLARED_SIZES = {"head_dim": (16, 64), "kv_heads": (1, 2), "head_group": (1, 2)}


def _evaluated(function: Any, shape: tuple[int, ...], device: Any, part: Part) -> Any:
    """Its value for each batch entry, head, query and key of a part."""
    indices = [torch.arange(size, device=device) for size in shape]
    for dim, letter in enumerate("bh"):
        indices[dim] = indices[dim][part.get(letter, slice(None)) if shape[dim] > 1 else ...]
    for dim in reversed(range(4)):
        function = torch.vmap(function, tuple(0 if other == dim else None for other in range(4)))
    # This lets the function index a tensor by its arguments, as it may in FlexAttention.
    indexing = sys.modules["torch._dynamo._trace_wrapped_higher_order_op"].TransformGetItemToIndex()
    with torch._C._EnableTorchFunction(), indexing:
        return function(*indices)


def _cap_and_bias(score_mod: Any, shape: tuple[int, ...], device: Any) -> tuple[float, bool] | None:
    """The softcap, or 0, and whether it adds anything; None if it does something else.

    It is tried on the last query's scores, in the last batch entry and head.
    """

    def modified(score: float) -> Any:
        def of_key(b: Any, h: Any, query: Any, key: Any) -> Any:
            b, h, query = b + shape[0] - 1, h + shape[1] - 1, query + shape[2] - 1
            return score_mod(torch.tensor(score, device=device), b, h, query, key)

        return _evaluated(of_key, (1, 1, 1, shape[3]), device, {}).float().flatten()

    bias = modified(0.0)
    live = bias > MASK_LIKE
    if not live.any():
        return 0.0, True
    most = float((modified(_HUGE_SCORE) - bias)[live].max())
    cap = most if 0 < most < _HUGE_SCORE / 2 else 0.0
    for score in (-3.0, 0.5, 20.0):
        right = cap * torch.tanh(torch.tensor(score / cap)).item() if cap else score
        if not torch.allclose(modified(score)[live], bias[live] + right, rtol=1e-2, atol=1e-2):
            return None
    return cap, bool(bias.any()) or not cap


class _Flex(Watcher):
    name, op, geometry = "flex_attention", "attention", GEOMETRY["attention"]
    tensors = {"query": "q", "key": "k", "value": "v"}  # noqa: RUF012

    def __init__(self, function: Any) -> None:
        self.parameters = list(inspect.signature(function).parameters)

    def describe(self, arguments: Arguments, autocast: Any) -> OpCall:
        call = OpCall(self.inputs(arguments), {}, "pytorch.flex_attention")
        q = call.tensors["q"]
        shape = (*q.shape[:3], call.tensors["k"].shape[2])
        if arguments.get("scale") is not None:
            # The ready-made target has the usual scale, so the difference goes into Q.
            call.tensors["q"] = q * (arguments["scale"] * q.shape[3] ** 0.5)
        if (blocks := arguments.get("block_mask")) is not None:
            mask = partial(_evaluated, blocks.mask_mod, shape, q.device)
            call.tensors["mask"] = Deferred(shape, 1, mask)
        if (score_mod := arguments.get("score_mod")) is not None:
            self._add_score_mod(call, score_mod, shape)
        sizes = self.geometry.sizes(call)
        call.flags = [
            f"--declare=sizes.{axis}={','.join(map(str, sorted({*usual, sizes[axis]})))}"
            for axis, usual in _DECLARED_SIZES.items()
            if sizes[axis] not in usual
        ]
        return call

    @staticmethod
    def _add_score_mod(call: OpCall, score_mod: Any, shape: tuple[int, ...]) -> None:
        q = call.tensors["q"]
        form = _cap_and_bias(score_mod, shape, q.device)
        if form is None:
            call.notes.append("its score_mod is no softcap or bias, and so was not saved")
            return
        cap, adds = form
        if cap:
            call.params["softcap"] = cap
        if adds:
            at_zero = partial(score_mod, torch.zeros((), device=q.device))
            call.tensors["bias"] = Deferred(shape, 4, partial(_evaluated, at_zero, shape, q.device))


def watch(session: Session) -> None:
    session.once_imported(
        "torch.nn.attention.flex_attention",
        lambda module: session.watch_function(module.flex_attention, _Flex(module.flex_attention)),
    )
