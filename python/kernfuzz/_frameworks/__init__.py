"""Runs a call in a framework. Each is imported only when a target uses it."""

from __future__ import annotations

import importlib
import os
import platform
import sys
from importlib.util import find_spec
from typing import Protocol, cast

from .._call import Call, Results
from .._errors import BadResult, TargetError, describe
from .._target import Target


class DeviceLost(BadResult):
    """A call left an error on the GPU that lasts as long as the process."""


class Framework(Protocol):
    """A module of this package."""

    def versions(self) -> dict[str, str]: ...

    def gpu_name(self) -> str | None:
        """This may start threads, after which the process cannot be forked."""

    def gpu_works(self) -> bool: ...

    def run(self, call: Call, device: str) -> Results: ...


def framework_of(target: Target) -> Framework:
    if target.framework not in sys.modules and find_spec(target.framework) is None:
        raise TargetError(
            f"{target.name} is a {target.framework} target, and {sys.executable} has no "
            f"{target.framework}; pick an interpreter with --python, or declare framework="
        )
    if target.framework == "numpy" and "bf16" in target.declaration["dtypes"]:
        importlib.import_module("ml_dtypes")
    return cast(Framework, importlib.import_module(f"{__name__}.with_{target.framework}"))


def versions_of(target: Target, device: str) -> dict[str, str]:
    framework = framework_of(target)
    versions = {"python": platform.python_version(), **framework.versions(), "device": device}
    if device == "gpu":
        versions["gpu"] = str(framework.gpu_name())
    return {**versions, **target.declaration["versions"]}


def set_environment(device: str | None) -> None:
    """For a worker, before any framework is imported. What the user has set stands."""
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    # Several workers share one GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # On a GPU, JAX would otherwise multiply FP32 as TF32.
    os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "float32")
    if device == "cpu":
        os.environ.setdefault("JAX_PLATFORMS", "cpu")


def run(call: Call, device: str) -> Results:
    framework = sys.modules.get(f"{__name__}.with_{call.target.framework}") or framework_of(
        call.target
    )
    try:
        if not call.target.layout and not call.target.in_place:
            return call.in_case_layout(framework.run(call, device))
        with call.undoing_unwanted_gradients(), call.laid_out():
            return call.in_case_layout(framework.run(call, device))
    except Exception as error:
        # An illegal access is no refusal, whatever the exception that reports it.
        if device == "gpu" and not framework.gpu_works():
            raise DeviceLost(f"it raised {describe(error)}") from error
        raise
