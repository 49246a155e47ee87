"""One capture: it stands between the model and each watched function, and changes no result."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import FunctionType
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from . import intercept
from .backward import Boundary, boundary_of, watch_gradients
from .blame import Blame, HeldArguments, Observed
from .intercept import Function
from .options import Options
from .place import Places, is_in_backward_pass
from .recomputed import Waiting
from .report import Capture, add_note, add_to_journal, say, short_path
from .rerun import rerun
from .shapes import MOST_FOR_AN_OP, ShapeRecorder
from .values import PLAIN_TYPES, NonFinite, is_plain, non_finite, unseen
from .watcher import Arguments, Tensors, Watcher

_OWN_WORK = Watcher()  # No call within it is watched.
_only_one = threading.Lock()


class _Thread(threading.local):
    enclosing: Watcher | None = None  # the watched call that is running


def _compiled_graphs() -> int:
    utilities = sys.modules.get("torch._dynamo.utils")
    return int(utilities.counters["stats"]["unique_graphs"]) if utilities else 0


def _autocast_dtype(inputs: Tensors) -> Any:
    if not torch._C._is_any_autocast_enabled():
        return None
    device = next(iter(inputs.values())).device.type
    if hasattr(torch, "get_autocast_dtype"):  # from 2.4 on
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    if device == "cpu":
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None


def _why_hidden(inputs: Tensors) -> str | None:
    """None if the call's values can be read. Empty if it has none, as when it is only traced."""
    first = next(iter(inputs.values()))
    for tensor in inputs.values():
        # No watched function takes a sparse, nested or meta tensor after a plain first one.
        if not (is_plain(tensor) if tensor is first else type(tensor) in PLAIN_TYPES):
            has_values = not (tensor.is_meta or "Fake" in type(tensor).__name__)
            is_traced = "torch._dynamo" in sys.modules and torch._guards.TracingContext.try_get()
            return f"on a {type(tensor).__name__}" if has_values and not is_traced else ""
    if torch._C._functorch.peek_interpreter_stack() is not None:
        return "within a transform of torch.func"
    if first.is_cuda and torch.cuda.is_current_stream_capturing():
        return "within a CUDA graph"
    return "" if torch._C._get_tracing_state() else None


def _non_finite_result(
    watcher: Watcher, results: Tensors, arguments: Arguments
) -> NonFinite | None:
    for name, tensor in results.items():
        if bad := non_finite(name, tensor, watcher.allows_minus_infinity(name, arguments)):
            return bad
    return None


def _as_given(watcher: Watcher, arguments: Arguments) -> Arguments:
    """With copies of those that the call is about to overwrite."""
    if not watcher.overwrites:
        return arguments
    with unseen():
        written = (name for name in watcher.overwrites if arguments.get(name) is not None)
        return {**arguments, **{name: arguments[name].clone() for name in written}}


class Session:
    def __init__(self, options: Options) -> None:
        self.options, self.report = options, Capture()
        self.is_active = False
        self._stack = ExitStack()
        self._thread = _Thread()
        self._places = Places()
        self._blame = Blame(options, self._places, self.report)
        self._shapes = ShapeRecorder(options.folder / "shapes.json") if options.shapes else None
        self._checkpointed = Waiting()
        self._kinds_of_call: Counter[object] = Counter()
        self._watched_graphs = 0  # those that torch.compile made within a watched call
        self._gradient_hook = intercept.uncompiled(self._on_gradients)

    def __enter__(self) -> Session:
        if not _only_one.acquire(blocking=False):
            raise RuntimeError("a kernfuzz capture is already running in this process")
        self._stack.callback(_only_one.release)
        count_step = intercept.uncompiled(self._count_step)
        self._stack.callback(register_optimizer_step_post_hook(count_step).remove)
        self.is_active = True
        return self

    def __exit__(self, *_: object) -> None:
        self.is_active = False
        self._stack.close()
        if _compiled_graphs() > self._watched_graphs:
            self.note(
                "torch.compile has compiled code in this process, and calls within that code are "
                "not watched. To see them, set TORCHDYNAMO_DISABLE=1"
            )
        if self._shapes is not None and self._shapes.counts:
            for op in (op for op, n in self._shapes.counts.items() if n >= MOST_FOR_AN_OP):
                self.note(f"only the first {MOST_FOR_AN_OP} shapes of {op} were recorded")
            count = sum(self._shapes.counts.values())
            say(f"recorded {count} shape{'s' * (count > 1)} in {short_path(self._shapes.path)}")
        if self.report.watched and self.options.calls and not self._blame.has_blamed:
            say(f"saved no call, of {self.report.watched:,} that were watched")

    def note(self, text: str) -> None:
        add_note(self.report, text)

    def hold(self, change: Any) -> Any:
        """Enters a context manager, until the capture ends."""
        return self._stack.enter_context(change)

    def once_imported(self, module: str, action: Callable[[Any], None]) -> None:
        self.hold(intercept.once_imported(module, action))

    def watch_function(self, function: FunctionType, watcher: Watcher) -> None:
        self.hold(intercept.python_function(function, partial(self.observe, watcher)))

    def watch_operator(self, operator: Any, watcher: Watcher) -> None:
        for device in self.hold(intercept.aten_operator(operator, partial(self.observe, watcher))):
            self.note(f"{watcher.name} is not watched on {device}, where another library has it")

    def _count_step(self, *_: object) -> None:
        self._places.step += 1

    def _own_work(self, watcher: Watcher, work: Function, *arguments: Any) -> Any:
        """Whatever goes wrong in watching, the model goes on. The result is then None."""
        enclosing, self._thread.enclosing = self._thread.enclosing, _OWN_WORK
        try:
            return work(*arguments)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            self.note(f"a call of {watcher.name} was not checked: {type(error).__name__}: {cause}")
            return None
        finally:
            self._thread.enclosing = enclosing

    def _is_wanted(self, watcher: Watcher) -> bool:
        outer = self._thread.enclosing
        if outer is not None and not (outer.is_a_wrapper and outer.op == watcher.op):
            return False
        # A formula for a gradient may use a watched operator. Only recomputation enables gradients.
        if is_in_backward_pass() and not torch.is_grad_enabled():
            return False
        return self.is_active and (self._blame.wants_more or self._shapes is not None)

    def observe(self, watcher: Watcher, run: Function, args: Any, kwargs: Arguments) -> Any:
        if not self._is_wanted(watcher):
            return run(*args, **kwargs)
        arguments = dict(zip(watcher.parameters, args), **kwargs)
        call, boundary = self._own_work(watcher, self._before, watcher, arguments) or (None, None)
        enclosing, self._thread.enclosing = self._thread.enclosing, watcher
        graphs = _compiled_graphs()
        try:
            returned = run(*args, **kwargs)
        finally:
            self._thread.enclosing = enclosing
        if call is not None and self._blame.wants_more:
            self._own_work(watcher, self._after, call, boundary, returned, arguments, run)
        if call is not None and enclosing is None:
            self._watched_graphs += _compiled_graphs() - graphs
        return returned

    def _before(
        self, watcher: Watcher, arguments: Arguments
    ) -> tuple[Observed | None, Boundary | None]:
        inputs = watcher.inputs(arguments)
        if (why := _why_hidden(inputs)) is not None:
            if why:
                self.note(f"{watcher.name} is not watched {why}")
            return None, None
        place = self._places.here(watcher.name)
        is_recomputed = place.checkpoint_site is not None and is_in_backward_pass()
        if is_recomputed and (waiting := self._checkpointed.find(place.checkpoint_site, inputs)):
            # The call has been judged, and was only waiting for these.
            for held in waiting:
                held.arguments = _as_given(watcher, arguments)
            return None, None
        if self.report.watched == 0:
            add_to_journal("watched")
        self.report.watched += 1
        boundary = boundary_of(inputs)
        autocast = _autocast_dtype(inputs)
        arguments = _as_given(watcher, arguments)
        if self._shapes is not None:
            self._shapes.add(watcher, arguments, autocast, boundary is not None)
        return Observed(watcher, place, autocast, HeldArguments(arguments)), boundary

    def _after(
        self,
        call: Observed,
        boundary: Boundary | None,
        returned: Any,
        given: Arguments,
        run: Function,
    ) -> None:
        """`given` are the call's own arguments, which it may have overwritten."""
        watcher, arguments = call.watcher, call.held.arguments
        assert arguments is not None
        outputs = watcher.outputs(returned, given)
        if bad := _non_finite_result(watcher, outputs, arguments):
            self._blame.failed(call, bad, {})
            return
        self._blame.passed(call, "output")
        if watcher.may_leave_unwritten and self.options.rerun:
            self._look_for_unwritten(call, arguments, boundary is not None, run)
        if boundary is None:
            return
        if call.place.checkpoint_site is not None and not is_in_backward_pass():
            held = self._checkpointed.add(call.place.checkpoint_site, watcher.inputs(arguments))
            call = call._replace(held=held)
        watch_gradients(boundary, outputs, watcher.overwrites, partial(self._gradient_hook, call))

    def _on_gradients(self, call: Observed, gradients: Tensors, upstream: Tensors) -> None:
        if self.is_active and self._blame.wants_more:
            self._own_work(call.watcher, self._check_gradients, call, gradients, upstream)

    def _check_gradients(self, call: Observed, gradients: Tensors, upstream: Tensors) -> None:
        for name, gradient in gradients.items():
            if type(gradient) not in PLAIN_TYPES:  # or there is none
                continue
            if bad := non_finite(f"grad_{name}", gradient):
                self._blame.failed(call, bad, upstream)
                return
        self._blame.passed(call, "gradient")

    def _look_for_unwritten(
        self, call: Observed, arguments: Arguments, has_backward: bool, run: Function
    ) -> None:
        """On the 1st, 2nd, 4th, 8th... call of each kind, so that a long run pays nothing."""
        watcher = call.watcher
        with unseen():
            kind = watcher.name, has_backward, watcher.geometry.edges(watcher.inputs(arguments))
        self._kinds_of_call[kind] += 1
        count = self._kinds_of_call[kind]
        if count & (count - 1) != 0:
            return
        results, upstream = rerun(watcher, vars(run)["uncompiled"], arguments)
        if bad := _non_finite_result(watcher, results, arguments):
            how = "in a second call, in which new memory held NaNs: it may never be written"
            self._blame.failed(call, bad, upstream, how)
