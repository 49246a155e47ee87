"""Loads a worker's targets, with the emulated GPU in sight only if one of them needs it."""

from __future__ import annotations

import importlib
import os

from .._build_errors import raise_if_from_cuda_build
from .._emulator import api, stand_in
from .._emulator.imports import after_import
from .._errors import TargetError
from .._load import FAMILIES, Loaded, load_family, load_file
from .channel import Channel
from .compiling import watching_import
from .processes import Life

_STARTED_AGAIN = "KERNFUZZ_WITHOUT_EMULATOR"


def _install_allocator() -> None:
    importlib.import_module(".._frameworks.torch_allocator", __package__).install()


def _load(module: str, device: str | None, channel: Channel) -> Loaded:
    try:
        with watching_import(channel):
            return (load_family if module in FAMILIES else load_file)(module, device)
    except Exception as error:
        raise_if_from_cuda_build(error)
        raise
    finally:
        # An import may launch kernels, and what went wrong there outranks the error that followed.
        if stand_in.is_loaded():
            try:
                api.raise_if_stopped(api.report())
            except (TargetError, api.DeviceStopped) as error:
                raise TargetError(f"as it was imported, the emulator met {error}") from None


def load_targets(
    module: str, device: str | None, life: Life, channel: Channel
) -> tuple[Loaded, api.Journal | None]:
    """The stand-ins must be loaded first, though only the import shows whether they are needed."""
    if os.environ.pop(_STARTED_AGAIN, None) is None:
        stand_in.load_if_wanted(device)
    if device in (None, "gpu") and not stand_in.is_loaded():
        after_import("torch", _install_allocator)
    loaded = _load(module, device, channel)
    if not stand_in.is_loaded():
        return loaded, None
    if any(place == "emulated" for _, place in loaded.placed(device).values()):
        return loaded, api.Journal()
    if not api.withdraw_device() and module not in FAMILIES:
        # The file has seen a GPU, and may have put its weights there, while its inputs will not be.
        life.start_again(_STARTED_AGAIN)
    return loaded, None
