"""Makes PyTorch's CPU pass for a GPU, to the user's code. PyTorch's own code is told the truth."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .._emulator import api as emulator
from .._patching import is_users, patched
from .memory import DeviceMemory

DEVICE = torch.device("cuda", 0)
_CPU = torch.device("cpu")
_GPU = emulator.gpu()
PROPERTIES = SimpleNamespace(
    name=_GPU.name,
    major=_GPU.major,
    minor=_GPU.minor,
    multi_processor_count=_GPU.multiprocessors,
    max_threads_per_block=_GPU.threads_per_block,
    max_threads_per_multi_processor=_GPU.threads_per_multiprocessor,
    shared_memory_per_block=_GPU.default_shared_bytes,
    shared_memory_per_block_optin=_GPU.max_shared_bytes,
    shared_memory_per_multiprocessor=_GPU.shared_bytes_per_multiprocessor,
    warp_size=_GPU.warp_size,
    regs_per_multiprocessor=_GPU.registers_per_multiprocessor,
    total_memory=_GPU.memory_bytes,
    L2_cache_size=_GPU.l2_cache_bytes,
    is_integrated=0,
    is_multi_gpu_board=0,
    gcnArchName=_GPU.name,
)


def _gives(value: Any) -> Callable[..., Any]:
    return lambda *arguments, **keywords: value


class _Idle:
    """A device guard, a stream or an event. A launch has finished when it returns."""

    cuda_stream = cuda_event = device_index = idx = 0
    device = DEVICE
    __init__ = __exit__ = synchronize = wait = wait_event = wait_stream = record = _gives(None)
    query = _gives(True)
    elapsed_time = _gives(0.0)

    def __enter__(self) -> _Idle:
        return self

    def record_event(self, event: _Idle | None = None) -> _Idle:
        return event or self


_ANY_ACCELERATOR = {
    "is_available": _gives(True),
    "device_count": _gives(1),
    "current_stream": _gives(_Idle()),
    **dict.fromkeys(["synchronize", "set_stream", "empty_cache"], _gives(None)),
}
_CUDA = {
    **_ANY_ACCELERATOR,
    **dict.fromkeys(["device", "device_of", "_DeviceGuard", "stream", "Stream", "Event"], _Idle),
    **dict.fromkeys(["init", "set_device"], _gives(None)),
    **dict.fromkeys(["is_initialized", "is_bf16_supported", "is_tf32_supported"], _gives(True)),
    **dict.fromkeys(["current_device", "memory_allocated", "memory_reserved"], _gives(0)),
    "default_stream": _gives(_Idle()),
    "is_current_stream_capturing": _gives(False),
    "get_device_name": _gives(PROPERTIES.name),
    "get_device_capability": _gives(_GPU.capability),
    "get_device_properties": _gives(PROPERTIES),
    "get_arch_list": _gives([_GPU.arch]),
    "mem_get_info": _gives((PROPERTIES.total_memory, PROPERTIES.total_memory)),
}
_FAKES: dict[str, dict[str, Any]] = {
    "torch.cuda": _CUDA,
    "torch.cuda.nvtx": {
        **dict.fromkeys(["range_push", "range_pop", "mark"], _gives(0)),
        "range": contextmanager(lambda *arguments, **keywords: iter([None])),
    },
    "torch.accelerator": {
        **_ANY_ACCELERATOR,
        "current_accelerator": _gives(torch.device("cuda")),
        "current_device_index": _gives(0),
        "set_device_index": _gives(None),
        "device_index": _Idle,
    },
    "torch.version": {"cuda": torch.version.cuda or "12.8", "hip": None},
}


class _TwoFaced(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        fakes = _FAKES[super().__getattribute__("__name__")]
        if name in fakes and is_users(sys._getframe(1)):
            return fakes[name]
        return super().__getattribute__(name)


_Tensor = torch.Tensor
_ANSWERS = {
    _Tensor.device.__get__: DEVICE,
    _Tensor.is_cuda.__get__: True,
    _Tensor.is_cpu.__get__: False,
    _Tensor.get_device: 0,
    _Tensor.record_stream: None,
}
_UNCHANGED = {_Tensor.cuda, _Tensor.pin_memory}
_UNINITIALISED = {
    *(torch.empty, torch.empty_like, torch.empty_strided),
    *(_Tensor.new_empty, _Tensor.new_empty_strided),
}


def _off_gpu(device: Any) -> Any:
    named = isinstance(device, (str, torch.device)) and str(device).startswith("cuda")
    return _CPU if named or type(device) is int else device


class _Tensors(TorchFunctionMode):
    def __init__(self, memory: DeviceMemory | None) -> None:
        super().__init__()
        self._memory = memory

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        keywords = dict(kwargs or {})
        if function in _ANSWERS and is_users(sys._getframe(1)) and not args[0].is_meta:
            return _ANSWERS[function]
        if function in _UNCHANGED:
            return args[0]
        if function is _Tensor.to:
            args = (*args[:1], *map(_off_gpu, args[1:2]), *args[2:])
        if "device" in keywords:
            keywords["device"] = _off_gpu(keywords["device"])
        keywords.pop("pin_memory", None)
        result = function(*args, **keywords)
        if self._memory is not None and function in _UNINITIALISED:
            self._memory.poison(result)
        if self._memory is not None and function is _Tensor.data_ptr and is_users(sys._getframe(1)):
            self._memory.expose(args[0])
        return result


# PyTorch suspends a mode within each function that it handles. The user's code runs within two
# such: a backward pass and a custom operator. There it is put back.
_modes: list[_Tensors] = []


def _resumed(function: Callable[..., Any]) -> Callable[..., Any]:
    def resumed(*arguments: Any, **keywords: Any) -> Any:
        with _modes[-1] if _modes else nullcontext():
            return function(*arguments, **keywords)

    return resumed


class _Engine:
    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self.run_backward = _resumed(engine.run_backward)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


def _is_users_operator(frame: FrameType | None) -> bool:
    while frame and str(frame.f_globals.get("__name__")).startswith(
        ("torch.library", "torch._library")
    ):
        frame = frame.f_back
    return frame is not None and is_users(frame)


_plain_impl = torch.library.Library.impl
_on_gpu: set[tuple[str, str]] = set()


def _impl(library: Any, name: Any, function: Any, dispatch_key: str = "", **others: Any) -> None:
    """An operator's kernel for CUDA becomes its kernel for the CPU."""
    key, operator = dispatch_key or library.dispatch_key, (library.ns, str(name))
    if _is_users_operator(sys._getframe(1)):
        if key == "CUDA":
            dispatch_key = "CPU"
            _on_gpu.add(operator)
            torch.library._impls.discard(f"{library.ns}/{str(name).split('::')[-1]}/CPU")
        elif key == "CPU" and operator in _on_gpu:
            return
        if key in ("CUDA", "") or key.startswith("Composite"):
            function = _resumed(function)
    _plain_impl(library, name, function, dispatch_key, **others)


@contextmanager
def pretending(memory: DeviceMemory | None) -> Iterator[None]:
    variable, set_default = torch.autograd.Variable, torch.set_default_device
    with ExitStack() as stack:
        for module in filter(None, map(sys.modules.get, _FAKES)):
            stack.enter_context(patched(module, "__class__", _TwoFaced))
        stack.enter_context(
            patched(variable, "_execution_engine", _Engine(variable._execution_engine))
        )
        stack.enter_context(patched(torch.library.Library, "impl", _impl))
        stack.enter_context(
            patched(
                torch,
                "set_default_device",
                lambda d: None if _off_gpu(d) is _CPU else set_default(d),
            )
        )
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            # Inductor would generate code for the CPU, and not launch the user's kernels.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        _modes.append(stack.enter_context(_Tensors(memory)))
        stack.callback(_modes.pop)
        yield
