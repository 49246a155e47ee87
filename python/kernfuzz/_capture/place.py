"""Where in the model, and when, a call was made. This is read from the stack, since hooks on
modules would turn PyTorch's fast paths off."""

from __future__ import annotations

import sys
from collections import Counter
from dataclasses import dataclass
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, ref

import torch
import torch.utils.checkpoint

from .._patching import is_users
from .intercept import FORWARDER_NAME
from .report import short_path

_MODULE_CALL = torch.nn.Module._call_impl.__code__
_CHECKPOINT_FILE = torch.utils.checkpoint.__file__


def is_in_backward_pass() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


@dataclass(frozen=True)
class Place:
    function: str
    module: ref[Any] | None  # the innermost
    line: tuple[str, int] | None  # the nearest that is not PyTorch's
    step: int
    number: int  # of this function's calls by this module, from 1
    will_be_recomputed: bool  # by checkpointing, in the backward pass


class Places:
    def __init__(self) -> None:
        self.step = 1
        self._models: WeakSet[Any] = WeakSet()
        self._calls_by_module: WeakKeyDictionary[Any, Counter[str]] = WeakKeyDictionary()
        self._other_calls: Counter[str] = Counter()

    def here(self, function: str) -> Place:
        frames, line, is_checkpointed = [], None, False
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            code = frame.f_code
            if code is _MODULE_CALL:
                frames.append(frame)
            elif code.co_filename == _CHECKPOINT_FILE:
                is_checkpointed = True
            elif line is None and code.co_name != FORWARDER_NAME and is_users(frame):
                line = code.co_filename, frame.f_lineno
            frame = frame.f_back
        modules: list[Any] = [frames[i].f_locals["self"] if frames else None for i in (0, -1)]
        inner, outer = modules
        module, counts = None, self._other_calls
        # A module that is also a dataclass may have no hash.
        if inner is not None and inner.__hash__ and outer.__hash__:
            module = ref(inner)
            if inner not in self._calls_by_module:
                self._calls_by_module[inner] = Counter()
            counts = self._calls_by_module[inner]
            self._models.add(outer)
        is_recomputed = is_in_backward_pass()
        counts[function] += not is_recomputed
        later = is_checkpointed and not is_recomputed
        return Place(function, module, line, self.step, counts[function], later)

    def module_name(self, place: Place) -> str:
        """A block that checkpointing runs again counts as a model too, so the longest name wins."""
        module = place.module and place.module()
        names = (n for model in self._models for n, own in model.named_modules() if own is module)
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
