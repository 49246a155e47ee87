"""torch.nn.attention.varlen.varlen_attn"""

from __future__ import annotations

import inspect
from typing import Any

from .._capture.session import Session
from .._capture.watcher import Arguments, OpCall, Watcher
from .geometry import GEOMETRY


class _Varlen(Watcher):
    name, op, geometry = "varlen_attn", "attention", GEOMETRY["attention"]
    tensors = {  # noqa: RUF012
        "query": "q",
        "key": "k",
        "value": "v",
        "cu_seq_q": "cu_seqlens_q",
        "cu_seq_k": "cu_seqlens_k",
        "seqused_k": "seqused_k",
        "block_table": "page_table",
    }
    may_leave_unwritten = True

    def __init__(self, function: Any) -> None:
        self.parameters = list(inspect.signature(function).parameters)

    def describe(self, arguments: Arguments, autocast: Any) -> OpCall:
        tensors = {
            name: self.in_case_layout(name, tensor, arguments)
            for name, tensor in self.inputs(arguments).items()
        }
        left, right = arguments.get("window_size", (-1, -1))
        params: dict[str, Any] = {}
        if right == 0 or arguments.get("is_causal"):
            params["causal"], right = "bottom_right", -1
        if (left, right) != (-1, -1):
            params.update(window=(left, right), diagonal="bottom_right")
        if arguments.get("scale") is not None:
            params["scale"] = arguments["scale"]
        if "page_table" in tensors or "seqused_k" in tensors:
            note = "no ready-made target takes a KV cache for it, so name your own as TARGET"
            return OpCall(tensors, params, notes=[note])
        return OpCall(tensors, params, "pytorch.varlen_attn")

    def in_case_layout(self, name: str, tensor: Any, arguments: Arguments) -> Any:
        """Its pages are [pages, page size, H, D]."""
        return tensor.transpose(1, 2) if tensor.dim() == 4 else tensor


def watch(session: Session) -> None:
    session.once_imported(
        "torch.nn.attention.varlen",
        lambda module: session.watch_function(module.varlen_attn, _Varlen(module.varlen_attn)),
    )
