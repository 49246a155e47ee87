"""For a PyTorch with no PTX: ATen's CUDA operators are computed by their CPU kernels, in place.

They are replaced in the dispatcher, so this holds for calls from C++ extensions and from the
backward pass too. An operator that is left alone and launches a kernel is reported as unsupported.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table

from . import api
from .host_memory import host_view, span_of

# Besides the views, these have CUDA code that launches nothing.
_WITHOUT_KERNELS = {
    *("empty", "empty_strided", "_efficientzerotensor", "resize_", "set_", "is_set_to"),
    *("_local_scalar_dense", "record_stream", "is_pinned", "_pin_memory", "_fused_sdp_choice"),
}
# Their CPU kernels do not take 16-bit input with an FP32 result.
_DECOMPOSED = {"_softmax", "_log_softmax", "_softmax_backward_data", "_log_softmax_backward_data"}
# Like a memcpy or a memset, they compute nothing, and so reports do not list them.
_UNLISTED = {"copy_", "fill_", "zero_"}

_libraries: list[Any] = []  # Kernels stay registered while their library lives.


def _on_host(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return host_view(value) if value.is_cuda else value
    if isinstance(value, (list, tuple)):
        return [_on_host(item) for item in value]
    if isinstance(value, torch.Generator):
        return None
    return torch.device("cpu") if isinstance(value, torch.device) else value


def _note_written(tensor: Any) -> None:
    if tensor.is_cuda:
        api.note_host_write(*span_of(tensor), tensor.element_size())


def _store(tensor: Any, values: Any) -> Any:
    _on_host(tensor).copy_(values)
    _note_written(tensor)
    return tensor


def _on_device(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return _store(torch.empty_like(value, device="cuda"), value)
    return type(value)(map(_on_device, value)) if isinstance(value, (list, tuple)) else value


def _tensors(value: Any) -> list[Any]:
    values = value if isinstance(value, (list, tuple)) else [value]
    return [item for item in values if item is not None]


@contextmanager
def _drawing_from(generator: Any) -> Iterator[None]:
    """Random numbers follow the CUDA generator's state, though they are not a GPU's."""
    generator = generator or torch.cuda.default_generators[0]
    offset = generator.get_offset()
    generator.set_offset(offset + 4)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(hash((generator.initial_seed(), offset)))
        yield


def _compute(operator: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    schema = operator._schema
    given = {**dict(zip((parameter.name for parameter in schema.arguments), args)), **kwargs}
    hosted = {name: _on_host(value) for name, value in given.items()}
    written = [p for p in schema.arguments if p.is_write and p.name in given]
    # The kernel may resize an `out`, which a view of device memory does not allow.
    for name in (p.name for p in written if p.is_out and torch.is_tensor(given[p.name])):
        hosted[name] = hosted[name].clone()
    if schema.name[6:] not in _UNLISTED:
        api.note_on_host(schema.name)
    elif not args[0].is_cuda:
        torch.cuda.synchronize()  # A copy to the host reports a kernel's fault.
    is_random = torch.Tag.nondeterministic_seeded in operator.tags
    with _drawing_from(given.get("generator")) if is_random else nullcontext():
        positional = list(hosted.values())[: len(args)]
        result = function(*positional, **{name: hosted[name] for name in kwargs})
    for parameter in written:
        value, computed = given[parameter.name], hosted[parameter.name]
        if parameter.is_out and torch.is_tensor(value):
            _store(
                value if value.shape == computed.shape else value.resize_(computed.shape), computed
            )
        for tensor in _tensors(value):
            _note_written(tensor)
    # A result that is one of the arguments has that argument's alias name in the schema.
    aliases = {min(p.alias_info.after_set, default=None): given[p.name] for p in written}
    values = [
        aliases[min(kind.alias_info.after_set)] if kind.is_write else _on_device(value)
        for kind, value in zip(schema.returns, result if len(schema.returns) > 1 else [result])
    ]
    return tuple(values) if len(values) > 1 else next(iter(values), None)


def _unfused_sdpa(*args: Any, **kwargs: Any) -> Any:
    """SDPA's fused CUDA back ends have no twins on the CPU, so it is made of other operators."""
    flags = torch.backends.cuda
    choices = [
        (flags.enable_math_sdp, flags.math_sdp_enabled(), True),
        (flags.enable_flash_sdp, flags.flash_sdp_enabled(), False),
        (flags.enable_mem_efficient_sdp, flags.mem_efficient_sdp_enabled(), False),
    ]
    with ExitStack() as stack:
        for enable, earlier, now in choices:
            stack.callback(enable, earlier)
            enable(now)
        return torch.ops.aten.scaled_dot_product_attention.default.decompose(*args, **kwargs)


def _host_function(name: str, operator: Any) -> Callable[..., Any] | None:
    if name in _WITHOUT_KERNELS or operator.is_view or torch.Tag.inplace_view in operator.tags:
        return None
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key(operator.name(), "CPU")
    function: Callable[..., Any] | None = decomposition_table.get(operator)
    return operator if has_kernel and (name not in _DECOMPOSED or not function) else function


def register() -> None:
    library = torch.library.Library("aten", "IMPL")
    _libraries.append(library)
    # copy_ has one kernel for all devices, which launches another where it must convert.
    names = {*torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"), "aten::copy_"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is being overridden
        for qualified in sorted(name for name in names if name.startswith("aten::")):
            name, _, overload = qualified[6:].partition(".")
            operator = getattr(getattr(torch.ops.aten, name, None), overload or "default", None)
            if operator is not None and (function := _host_function(name, operator)):
                torch.library._impls.discard(f"aten/{qualified[6:]}/CUDA")
                library.impl(qualified[6:], partial(_compute, operator, function), "CUDA")
        for key in ("AutogradCUDA", "CUDA"):
            library.impl("scaled_dot_product_attention", _unfused_sdpa, key)
