"""Poisons the memory that PyTorch allocates on a real GPU, with core/worker/gpu_allocator.cpp."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import torch

from .._buffer import UNWRITTEN
from .._program import get_prefix

_installed = False


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(get_prefix() / "lib/kernfuzz/libkernfuzz-allocator.so"))


@cache
def _allocator() -> Any:
    names = "kernfuzz_gpu_allocate", "kernfuzz_gpu_free"
    return torch.cuda.memory.CUDAPluggableAllocator(_library()._name, *names)


def _answer_statistics_with_zero() -> None:
    """With a pluggable allocator they raise, and a wrapper that logs them would seem to crash."""
    answers: dict[str, Any] = {
        "memory_stats_as_nested_dict": lambda device=None: {},
        "reset_peak_memory_stats": lambda device=None: None,
        "reset_accumulated_memory_stats": lambda device=None: None,
    }
    for module in (torch.cuda, torch.cuda.memory):
        for name, answer in answers.items():
            setattr(module, name, answer)


def install() -> None:
    """For a worker, as soon as it has imported PyTorch: once CUDA is in use, it is too late."""
    global _installed
    if not torch.version.cuda:
        return
    with suppress(RuntimeError):
        torch.cuda.memory.change_current_allocator(_allocator())
        _installed = True
        _answer_statistics_with_zero()


@contextmanager
def _own_pool() -> Iterator[None]:
    """In the user's process the allocator must stay, so the call gets a pool of new memory."""
    pool = torch.cuda.MemPool(_allocator().allocator())
    # A pool serves only the thread that enters it.
    with torch.autograd.set_multithreading_enabled(False), torch.cuda.use_mem_pool(pool):
        yield


@contextmanager
def poisoned_gpu_allocations() -> Iterator[None]:
    with ExitStack() as stack:
        _library().kernfuzz_gpu_begin_call(UNWRITTEN)
        stack.callback(_library().kernfuzz_gpu_end_call, not _installed)
        if not _installed and hasattr(torch.cuda, "use_mem_pool"):
            stack.enter_context(_own_pool())
        yield
