"""Writes a call as a file that `minimize --tensors` reads."""

from __future__ import annotations

import itertools
import math
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from .._buffer import extent
from .report import short_path
from .values import first_true
from .watcher import Deferred, Geometry, OpCall, Part

# A view keeps its strides unless its memory is this many times its size, as in a KV cache. Its
# gaps are then shortened by a multiple of the second number, which keeps their alignment.
_MOST_SPREAD = 4
_SHORT_GAP = 16


def _stored_shape(tensor: Any) -> list[int]:
    """A dimension that is only broadcast takes no room."""
    return [
        min(size, 1) if step == 0 else size for size, step in zip(tensor.shape, tensor.stride())
    ]


def _bytes_of(tensor: Any) -> int:
    if isinstance(tensor, Deferred):
        return math.prod(tensor.shape) * tensor.element_size
    return int(math.prod(_stored_shape(tensor)) * tensor.element_size())


def _with_short_gaps(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    shortened, old_end, end = list(strides), 1, 1
    for dim in sorted((d for d, size in enumerate(shape) if size > 1), key=strides.__getitem__):
        gap = strides[dim] - old_end
        shortened[dim] = end + ((gap - 1) % _SHORT_GAP + 1 if gap > 0 else 0)
        old_end, end = strides[dim] * shape[dim], shortened[dim] * shape[dim]
    return shortened


def _own_copy(tensor: Any) -> Any:
    """On the CPU, with its strides. Its gaps hold zeros, and not other data of the model."""
    stored = tensor.detach().as_strided(_stored_shape(tensor), tensor.stride())
    values, strides = stored.cpu().clone(), stored.stride()
    if extent(stored.shape, strides) > _MOST_SPREAD * stored.numel():
        strides = _with_short_gaps(stored.shape, strides)
    if (span := extent(stored.shape, strides)) > stored.numel():
        memory = torch.zeros(span, dtype=stored.dtype)
        values = memory.as_strided(stored.shape, strides).copy_(values)
    return values.expand(tensor.shape)


def _sliced(tensor: Any, letters: str, part: Part) -> Any:
    if isinstance(tensor, Deferred):
        return tensor.compute(part)
    index = [
        part.get(letter, slice(None)) if size > 1 else slice(None)
        for letter, size in zip(letters, tensor.shape)
    ]
    return tensor[tuple(index)]


def cut_to_fit(geometry: Geometry, call: OpCall, result: str, flags: Any, max_bytes: int) -> OpCall:
    """`flags` are true where the result is wrong. They are None if a case has no such result."""
    part: Part = {}
    notes = list(call.notes)
    if (size := sum(map(_bytes_of, call.tensors.values()))) > max_bytes:
        main = next(iter(call.tensors))
        letters = "" if flags is None else geometry.letters(call, result.removeprefix("grad_"))
        # The gradient of a weight sums over the batch, so it does not tell which entry failed.
        is_located = bool(letters.strip("-"))
        index = first_true(flags) if is_located else itertools.repeat(0)
        entries = dict(zip(letters if is_located else geometry.letters(call, main), index))
        entries.pop("-", None)
        part = geometry.part_around(call, entries)
        if part:
            doubt = "" if is_located else ", which may not be the part that failed"
            notes.append(
                f"the call has {size:,} bytes, so it was cut to "
                f"{geometry.part_text(call, part)}{doubt}"
            )
    tensors = {
        name: _own_copy(_sliced(tensor, geometry.letters(call, name.removeprefix("grad_")), part))
        for name, tensor in call.tensors.items()
    }
    return replace(call, tensors=tensors, notes=notes)


def _new_file(folder: Path) -> Path:
    """Other ranks and earlier runs may have files there too."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        path = folder / f"call_{number}.pt"
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        return path
    raise AssertionError


def _device_flags(device: Any) -> list[str]:
    if device.type != "cuda":
        return ["--device", "cpu"]
    if "KERNFUZZ_EMULATOR_JOURNAL" not in os.environ:
        return ["--device", "gpu"]
    return ["--arch", "sm_{}{}".format(*torch.cuda.get_device_capability(device))]


def save(folder: Path, geometry: Geometry, call: OpCall, device: Any) -> tuple[Path, list[str]]:
    """Returns the file, and the arguments of the command that shrinks the call."""
    path = _new_file(folder)
    try:
        torch.save({**call.tensors, **call.params}, path)
    except BaseException:
        path.unlink()
        raise
    target = call.target
    if call.target_source:
        file = path.with_name(f"{path.stem}_target.py")
        file.write_text(call.target_source, encoding="utf-8")
        target = short_path(file)
    command = [
        "minimize",
        target,
        "--tensors",
        short_path(path),
        *geometry.flags(call),
        *call.flags,
    ]
    command += ["--out", short_path(path.with_suffix(".json")), *_device_flags(device)]
    return path, [*command, "--python", sys.executable]
