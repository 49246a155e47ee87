"""Where in the model, and when, a call was made. This is read from the stack, since hooks on
modules would turn PyTorch's fast paths off."""

from __future__ import annotations

import sys
from functools import cache
from types import FrameType
from typing import Any, NamedTuple
from weakref import ref

import torch
import torch.utils.checkpoint

from .._patching import is_users_module
from .intercept import FORWARDER_NAME
from .report import short_path

_MODULE_CALL = torch.nn.Module._call_impl.__code__
_CHECKPOINT_FILE = torch.utils.checkpoint.__file__
_is_users_module = cache(is_users_module)


def is_in_backward_pass() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


class Place(NamedTuple):
    function: str
    module: ref[Any] | None  # the innermost
    line: tuple[str, int] | None  # the nearest that is not PyTorch's
    step: int
    number: int  # of this function's calls by this module, from 1
    # Under checkpointing: the module and line within the checkpointed function, which are the same
    # when the backward pass calls that again. Otherwise None.
    checkpoint_site: object


class _Module(NamedTuple):
    reference: ref[Any] | None
    calls: dict[str, int]  # by function


class Places:
    def __init__(self) -> None:
        self.step = 1
        # These go by id, since a module that is also a dataclass may have no hash.
        self._modules: dict[int, _Module] = {}
        self._models: dict[int, ref[Any]] = {}  # the modules that were outermost
        self._no_module = _Module(None, {})

    def _first_seen(self, module: Any) -> _Module:
        key, modules = id(module), self._modules
        modules[key] = _Module(ref(module, lambda _: modules.pop(key, None)), {})
        return modules[key]

    def here(self, function: str) -> Place:
        inner, outer, line = None, None, None
        site: object = None
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            code = frame.f_code
            if code is _MODULE_CALL:
                inner, outer = inner or frame, frame
            elif code.co_filename == _CHECKPOINT_FILE:
                site = site or (function, inner and id(inner.f_locals["self"]), line)
            elif (
                line is None
                and _is_users_module(frame.f_globals.get("__name__"))
                and code.co_name != FORWARDER_NAME
            ):
                line = code.co_filename, frame.f_lineno
            frame = frame.f_back
        owner = self._no_module
        if inner is not None and outer is not None:
            module, model = inner.f_locals["self"], outer.f_locals["self"]
            owner = self._modules.get(id(module)) or self._first_seen(module)
            if id(model) not in self._models:
                key, models = id(model), self._models
                models[key] = ref(model, lambda _: models.pop(key, None))
        number = owner.calls.get(function, 0) + (not is_in_backward_pass())
        owner.calls[function] = number
        return Place(function, owner.reference, line, self.step, number, site)

    def module_name(self, place: Place) -> str:
        """A block that checkpointing runs again counts as a model too, so the longest name wins."""
        module = place.module and place.module()
        models = [model for own in list(self._models.values()) if (model := own()) is not None]
        names = (n for model in models for n, own in model.named_modules() if own is module)
        return max(names, key=len, default="")

    def module_text(self, place: Place) -> str:
        module = place.module and place.module()
        if module is None:
            return ""
        name = self.module_name(place)
        return f"{name} ({type(module).__name__})" if name else type(module).__name__

    def fields(self, place: Place) -> dict[str, str]:
        caller = "by this module" if place.module else "outside a module"
        return {
            "module": self.module_text(place),
            "line": f"{short_path(place.line[0])}:{place.line[1]}" if place.line else "",
            "step": f"{place.step}; call {place.number} {caller}",
        }

    def text(self, place: Place) -> str:
        module = self.module_text(place)
        return f"{place.function}{module and ' in ' + module}, step {place.step}"
