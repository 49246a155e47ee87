"""Makes an autotuner's choice a part of the case, where it would be a matter of timing."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import errors
from triton.runtime.autotuner import Autotuner

from .._call import Call
from .._errors import Refusal
from .._patching import patched

# The option for autotuners that have none of their own. Its values are numbers.
_SHARED = "autotune"
# What makes an autotuner pass over a configuration.
_UNFIT = (
    errors.OutOfResources,
    CompileTimeAssertionFailure,
    *filter(None, [vars(errors).get("PTXASError")]),
)

_option_of: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def _tuners(kernels: Sequence[Any]) -> list[Any]:
    tuners = []
    for kernel in kernels:
        while hasattr(kernel, "fn"):
            if isinstance(kernel, Autotuner) and len(kernel.configs) > 1:
                tuners.append(kernel)
            kernel = kernel.fn
    return tuners


def _labels(configs: Sequence[Any]) -> list[str]:
    """Such as "BLOCK=64,num_warps=4": the settings in which they differ."""
    settings = [config.all_kwargs() for config in configs]
    names = dict.fromkeys(name for setting in settings for name in setting)
    varied = [n for n in names if len({str(setting.get(n)) for setting in settings}) > 1]
    labels: list[str] = []
    for index, setting in enumerate(settings):
        label = ",".join(f"{name}={setting[name]}" for name in varied if name in setting)
        # An address would change from run to run.
        label = re.sub(r" at 0x[0-9a-f]+|\s", "", label)
        labels.append(label if label and label not in labels else f"{label}#{index}")
    return labels


def options_for(kernels: Sequence[Any], named: bool) -> dict[str, list[str]]:
    """A declaration's options: one for each autotuner if they are `named`, or else one for all."""
    tuners = _tuners(kernels)
    if not named:
        most = max((len(tuner.configs) for tuner in tuners), default=0)
        return {_SHARED: [str(index) for index in range(most)]} if most else {}
    options = {}
    for tuner in dict.fromkeys(tuners):
        option = _option_of.get(tuner, f"{_SHARED}.{tuner.base_fn.__name__}")
        while option in options:
            option += "_"
        _option_of[tuner] = option
        options[option] = _labels(tuner.configs)
    return options


def choices_of(call: Call) -> dict[str, int]:
    """The index of the configuration that each autotuner has in this call, by its kernel's name."""
    options = call.target.declaration["options"]
    if _SHARED in options:
        raise Refusal("its autotuners cannot be told apart by name")
    tuners = [tuner for tuner, option in _option_of.items() if option in options]
    return {tuner.base_fn.__name__: _chosen(tuner, call) for tuner in tuners}


def _chosen(tuner: Any, call: Call) -> int:
    labels = _labels(tuner.configs)
    option = _option_of.get(tuner, _SHARED)
    if option not in call.target.declaration["options"]:
        option = _SHARED
    if option not in call.target.declaration["options"]:
        # Nothing knew of it when the target was declared. A case still always gets the same one.
        shapes = repr([(name, b.dtype, b.shape[1:]) for name, b in sorted(call.inputs.items())])
        return zlib.crc32(shapes.encode()) % len(labels)
    value = call.params.get(option)
    if option == _SHARED:
        return int(value or 0) % len(labels)
    return labels.index(value) if value in labels else 0


def _candidates(tuner: Any, first: int, arguments: Any, keywords: dict[str, Any]) -> list[Any]:
    """Those that the tuner would time on these arguments: from `first` on, and round again."""
    configs = list(tuner.configs)
    tuner.nargs = dict(zip(tuner.arg_names, arguments))
    allowed = list(tuner.prune_configs(keywords))
    settings = [config.all_kwargs() for config in configs]
    if all(config.all_kwargs() in settings for config in allowed):
        return sorted(
            allowed, key=lambda c: (settings.index(c.all_kwargs()) - first) % len(configs)
        )
    # The pruning made configurations of its own.
    first %= len(allowed)
    return allowed[first:] + allowed[:first]


@contextmanager
def pinned(call: Call) -> Iterator[None]:
    tuned_run = Autotuner.run

    def run(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
        if len(tuner.configs) < 2:
            return tuned_run(tuner, *arguments, **keywords)
        candidates = _candidates(tuner, _chosen(tuner, call), arguments, keywords)
        for config in candidates:
            try:
                with patched(tuner, "configs", [config]):
                    return tuned_run(tuner, *arguments, **keywords)
            except _UNFIT:
                if config is candidates[-1]:
                    raise
        raise ValueError(f"pruning left {tuner.base_fn.__name__} with no configuration")

    with patched(Autotuner, "run", run):
        yield
