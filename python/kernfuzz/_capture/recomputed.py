"""Gets a call's arguments back when checkpointing computes them again.

To hold them from the forward pass would undo what checkpointing saves. A call is known again by its
site. Only if several calls from one site are waiting do their values have to tell them apart.
"""

from __future__ import annotations

from weakref import WeakValueDictionary

import torch

from .blame import HeldArguments
from .values import checksum
from .watcher import Tensors


def _fingerprint(inputs: Tensors) -> tuple[object, ...]:
    return tuple(
        id(tensor) if isinstance(tensor, torch.nn.Parameter) else repr(checksum(tensor))
        for tensor in inputs.values()
    )


class Waiting:
    def __init__(self) -> None:
        # The first call of a site has no fingerprint. An entry goes when its graph does.
        self._calls: WeakValueDictionary[object, HeldArguments] = WeakValueDictionary()
        self._shared_sites: set[object] = set()

    def add(self, site: object, inputs: Tensors) -> HeldArguments:
        held = HeldArguments(None)
        if self._calls.setdefault((site, None), held) is held:
            return held
        self._shared_sites.add(site)
        return self._calls.setdefault((site, _fingerprint(inputs)), held)

    def find(self, site: object, inputs: Tensors) -> list[HeldArguments]:
        """The calls that are to get these inputs."""
        first, later = self._calls.get((site, None)), None
        if site in self._shared_sites:
            later = self._calls.get((site, _fingerprint(inputs)))
        if later is None:
            return [first] if first else []
        # The first may have had the same inputs. If not, its own will replace these in time.
        return [later, first] if first and first.arguments is None else [later]
