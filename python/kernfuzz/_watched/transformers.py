"""The attention functions of transformers' models: its own, and those that users register.

No ready-made target can call such a function, so one is written beside the saved call.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from .._capture.intercept import observed
from .._capture.session import Session
from .._capture.watcher import Arguments, OpCall, Watcher
from .._patching import patched
from .geometry import GEOMETRY, as_autocast_would, as_scores_mask, dropout_notes
from .importing import import_of, notes_on_importing
from .transformers_target import target_source

# These only hand their arguments to a function that is watched itself.
_THIN = ("sdpa_attention_forward", "flex_attention_forward")


class _AttentionFunction(Watcher):
    op, geometry = "attention", GEOMETRY["attention"]
    parameters = ("module", "query", "key", "value", "attention_mask")
    tensors = {  # noqa: RUF012
        "query": "q",
        "key": "k",
        "value": "v",
        "attention_mask": "mask",
        "position_bias": "bias",
        "s_aux": "sinks",
    }
    is_a_wrapper = True

    def __init__(self, function: Any, session: Session) -> None:
        self._function, self._folder = function, session.options.folder
        self.name = getattr(function, "__name__", type(function).__name__)

    def describe(self, arguments: Arguments, autocast: Any) -> OpCall:
        inputs = self.inputs(arguments)
        tensors = as_autocast_would({name: inputs.pop(name) for name in "qkv"}, autocast)
        mask = inputs.pop("mask", None)
        if mask is not None and mask.dim() == 2:  # FlashAttention is given the padding alone.
            tensors["key_mask"] = mask.bool()[:, None, None]
        elif mask is not None:
            tensors.update(as_scores_mask(mask[..., : tensors["k"].shape[2]]))
        if "bias" in inputs and "bias" in tensors:
            inputs["bias"] = inputs["bias"] + tensors["bias"]
        call = OpCall({**tensors, **inputs}, self._params(arguments, mask))
        call.notes = dropout_notes(arguments.get("dropout", 0))
        if any(arguments.get(name) is not None for name in ("cu_seq_lens_q", "cache")):
            call.notes.append("its packing or its paged cache is not part of the saved call")
        if (home := import_of(self._function)) is None:
            call.notes.append(f"{self.name} cannot be imported, so write a TARGET that calls it")
            return call
        call.notes += notes_on_importing(inspect.getfile(inspect.unwrap(self._function)))
        call.target_source = target_source(
            self._function, home, self._folder, call, arguments, autocast
        )
        return call

    def _params(self, arguments: Arguments, mask: Any) -> dict[str, Any]:
        params = {
            name: arguments[own]
            for own, name in {"scaling": "scale", "softcap": "softcap"}.items()
            if arguments.get(own) is not None
        }
        # A mask of four dimensions holds the causal mask and the window. Eager code has no other.
        if (mask is not None and mask.dim() == 4) or self.name == "eager_attention_forward":
            return params
        is_causal = arguments.get("is_causal")
        if getattr(arguments["module"], "is_causal", False) if is_causal is None else is_causal:
            params["causal"] = "bottom_right"
        if window := arguments.get("sliding_window"):
            sides = (window - 1, window - 1) if isinstance(window, int) else window
            params.update(window=list(sides), diagonal="bottom_right")
        return params

    def in_case_layout(self, name: str, tensor: Any, arguments: Arguments) -> Any:
        return tensor.transpose(1, 2) if name in ("out", "grad_out") else tensor


def _watch_interface(session: Session, interface: Any) -> None:
    """A model asks the interface for its function in each call, and is handed a watched one."""
    wrappers: dict[int, Any] = {}

    def watched(look_up: Callable[..., Any], args: Any, kwargs: Arguments) -> Any:
        function = look_up(*args, **kwargs)
        name, home = getattr(function, "__name__", ""), getattr(function, "__module__", "")
        if function is None or (name in _THIN and home.startswith("transformers.")):
            return function
        if id(function) not in wrappers:
            watcher = _AttentionFunction(function, session)
            wrapper = observed(function, partial(session.observe, watcher))
            functools.update_wrapper(wrapper, function, updated=())
            wrappers[id(function)] = wrappers[id(wrapper)] = wrapper
        return wrappers[id(function)]

    # Before version 5 a model used the first, and called its eager function directly.
    for method in ("__getitem__", "get_interface"):
        if hasattr(interface, method):
            session.hold(patched(interface, method, observed(getattr(interface, method), watched)))


def watch(session: Session) -> None:
    def on_import(module: Any) -> None:
        if hasattr(module, "AttentionInterface"):
            _watch_interface(session, module.AttentionInterface)

    session.once_imported("transformers.modeling_utils", on_import)
