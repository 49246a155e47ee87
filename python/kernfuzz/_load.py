"""Finds the targets of a file, or of a ready-made family."""

from __future__ import annotations

import importlib
import sys
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field
from importlib.metadata import distributions
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from . import _devices, _ready, _triton
from ._errors import TargetError
from ._target import Target, declared

# The library that each family needs.
FAMILIES = {
    "pytorch": "torch",
    "jax": "jax",
    "flash_attn": "flash_attn",
    "flash_attn4": "flash-attn-4",
    "quack": "quack",
    "flashinfer": "flashinfer",
    "liger": "liger_kernel",
    "fla": "fla",
    "vllm": "vllm",
}


@dataclass
class Loaded:
    targets: list[Target]
    absent: dict[str, str] = field(default_factory=dict)  # the reason, by name
    needing_stand_in: set[str] = field(default_factory=set)  # the absent ones that only lack that

    def placed(self, device: str | None) -> dict[str, tuple[Target, str]]:
        """Each target that can run, and where.

        A ready-made one may be declared once for each device. The emulator is then the last choice.
        """
        placed: dict[str, tuple[Target, str]] = {}
        for target in self.targets:
            if target.name in placed and (device or placed[target.name][1] != "emulated"):
                continue
            try:
                chosen = _devices.choose_device(target, device)
                if chosen == "emulated" and (obstacle := _ready.emulation_obstacle(target.name)):
                    raise TargetError(obstacle)
                placed[target.name] = target, chosen
            except _devices.NeedsStandIn as error:
                self.absent[target.name] = str(error)
                self.needing_stand_in.add(target.name)
            except TargetError as error:
                # That it was declared for another device is the least telling reason.
                if target.name not in self.absent or not str(error).startswith("it does not run"):
                    self.absent[target.name] = str(error)
        self.absent = {name: why for name, why in self.absent.items() if name not in placed}
        return placed


def _is_from(module: ModuleType | None, path: Path) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return isinstance(file, str) and Path(file).name == path.name and Path(file).resolve() == path


def _import_file(path: Path) -> ModuleType:
    """As `import` would from its folder, or from the folder above its package."""
    for module in list(sys.modules.values()):
        if _is_from(module, path):
            return module
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").exists() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    if len(parts) > 1:
        sys.path.append(str(path.parent))
        importlib.import_module(".".join(parts[:-1]))
    name = ".".join(parts) or path.parent.name
    if _is_from(sys.modules.get(name), path):
        return sys.modules[name]
    while name in sys.modules:
        name += "_"
    spec = spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        # From the source itself: cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def load_file(file: str, device: str | None = None) -> Loaded:
    """The targets that it declares, and those that it imports by name."""
    path = Path(file).resolve()
    with _triton.loading(device):
        visible = {id(value) for value in vars(_import_file(path)).values()}
    targets = [t for t in declared if id(t.function) in visible or Path(t.file).resolve() == path]
    if not targets:
        raise TargetError("it defines no target; put @kernfuzz.target(OP) on a function")
    for name, count in Counter(target.name for target in targets).items():
        if count > 1:
            raise TargetError(f'{count} targets are named "{name}"; give each its own name=')
    return Loaded(_devices.prepare(targets, device))


def _is_installed(library: str) -> bool:
    """FlashAttention-4 installs only `flash_attn/cute`, and FlashAttention 2 an old copy of it."""
    if library == "flash-attn-4":
        return any(True for _ in distributions(name=library))
    spec = find_spec(library)
    return spec is not None and spec.origin is not None


def load_family(family: str, device: str | None = None) -> Loaded:
    if not _is_installed(FAMILIES[family]):
        reason = f"{sys.executable} has no {FAMILIES[family]}; --python picks another interpreter"
        return Loaded([], {f"{family}.*": reason})
    uses_triton = family in ("liger", "fla", "vllm")
    with _triton.loading(device, uses_triton) if uses_triton else nullcontext():
        importlib.import_module(f"{__package__}._ready.{family}")
    targets = [target for target in declared if target.name.startswith(f"{family}.")]
    return Loaded(
        _devices.prepare(targets, device) if uses_triton else targets,
        {name: reason for name, reason in _ready.absent.items() if name.startswith(f"{family}.")},
    )


def load_target(label: str, device: str | None) -> tuple[Target, str]:
    """`label` is `FILE.py[:name]`, or the name of a ready-made target."""
    if label.endswith(".py"):
        loaded, name = load_file(label, device), None
    elif ".py:" in label:
        stem, _, name = label.rpartition(".py:")
        loaded = load_file(f"{stem}.py", device)
    elif label.split(".")[0] in FAMILIES:
        loaded, name = load_family(label.split(".")[0], device), label
    else:
        raise TargetError(f"{label} is not a Python target")
    placed = loaded.placed(device)
    names = [*placed, *loaded.absent]
    if name is None and len(names) == 1:
        name = names[0]
    for pattern, reason in loaded.absent.items():
        if name == pattern or pattern.endswith(".*"):
            error = _devices.NeedsStandIn if name in loaded.needing_stand_in else TargetError
            raise error(f"{pattern} is absent: {reason}")
    if name not in placed:
        raise TargetError(f"{label}: name one of {', '.join(names)}")
    return placed[name]


def target_of(function: object) -> Target:
    matching = [target for target in declared if target.function is function]
    if not matching:
        raise TargetError(f"{function!r} is not a target; put @kernfuzz.target(OP) above it")
    if len(matching) > 1:
        raise TargetError(f'{function!r} is several targets; name one as "FILE.py:name"')
    return matching[0]
