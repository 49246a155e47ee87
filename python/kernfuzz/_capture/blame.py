"""Decides whether a result that is not finite is the call's own doing, and if so saves the call."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .options import Options
from .place import Place, Places
from .report import Capture, SavedCall, add_note, add_to_journal, command_text, say, short_path
from .saving import cut_to_fit, save
from .values import NonFinite, non_finite, unseen
from .watcher import Arguments, Tensors, Watcher


@dataclass
class HeldArguments:
    """Under checkpointing they are None, until the backward pass has computed them again."""

    arguments: Arguments | None


class Observed(NamedTuple):
    watcher: Watcher
    place: Place
    autocast: Any
    held: HeldArguments


def _non_finite_input(
    watcher: Watcher, arguments: Arguments, upstream: Tensors
) -> NonFinite | None:
    given = {**watcher.inputs(arguments), **{f"grad_{n}": g for n, g in upstream.items()}}
    found = (non_finite(n, tensor, n in watcher.geometry.masking) for n, tensor in given.items())
    return next((bad for bad in found if bad is not None), None)


class Blame:
    def __init__(self, options: Options, places: Places, report: Capture) -> None:
        self._options, self._places, self._report = options, places, report
        self._blamed: dict[object, Place] = {}  # the place keeps the id in its key in use
        self._has_told_of_input = False
        self.wants_more = options.calls > 0
        self._last_finite: tuple[Place, str] | None = None

    @property
    def has_blamed(self) -> bool:
        return bool(self._blamed)

    def passed(self, call: Observed, results: str) -> None:
        self._last_finite = call.place, results

    def failed(self, call: Observed, result: NonFinite, upstream: Tensors, how: str = "") -> None:
        """`how` says how it showed, if that was not in the model's own call."""
        with unseen():
            self._judge(call, result, upstream, how)

    def _judge(self, call: Observed, result: NonFinite, upstream: Tensors, how: str) -> None:
        arguments = call.held.arguments
        key = call.watcher.name, id(call.place.module), call.place.line
        if bad := _non_finite_input(call.watcher, arguments or {}, upstream):
            self._tell_of_input(call.place, bad)
        elif arguments is None:
            add_note(
                self._report,
                f"{self._places.text(call.place)}: {result.text()}. It was not saved, since "
                "checkpointing did not compute the same input again",
            )
        elif key not in self._blamed:
            self._blamed[key] = call.place
            self.wants_more = len(self._blamed) < self._options.calls
            self._save(call, arguments, result, upstream, how)

    def _tell_of_input(self, place: Place, bad: NonFinite) -> None:
        """Only once: from there on, every call is given what this one passed on."""
        if self._has_told_of_input or self.has_blamed:
            return
        self._has_told_of_input = True
        headline = f"{bad.kind} was first seen in the input of {self._places.text(place)}"
        earlier = "no watched call came before it"
        if self._last_finite is not None:
            last, results = self._last_finite
            earlier = f"the last finite {results} came from {self._places.text(last)}"
        self._report.notes.append(f"{headline}: {bad.text()}; {earlier}")
        fields = {"input": bad.text(), **self._places.fields(place), "before": earlier}
        say(f"{headline}, so that call is not to blame", fields)

    def _save(
        self, call: Observed, arguments: Arguments, result: NonFinite, upstream: Tensors, how: str
    ) -> None:
        watcher, options = call.watcher, self._options
        headline = f"{watcher.name} made {result.kind} from finite input"
        fields = {"result": result.text(), "seen": how, **self._places.fields(call.place)}
        try:
            whole = watcher.describe(arguments, call.autocast)
            device = next(iter(whole.tensors.values())).device
            for output, gradient in upstream.items():
                name = f"grad_{output}"
                if (laid_out := watcher.in_case_layout(name, gradient, arguments)) is not None:
                    whole = replace(whole, tensors={**whole.tensors, name: laid_out})
            flags = watcher.in_case_layout(result.name, result.flags, arguments)
            cut = cut_to_fit(watcher.geometry, whole, result.name, flags, options.max_bytes)
            path, command = save(options.folder, watcher.geometry, cut, device)
        except Exception as error:  # The model must go on, and the user must still be told.
            self._report.notes.append(f"{headline}, and could not be saved: {error}")
            say(headline, {**fields, "error": f"the call could not be saved: {error}"})
        else:
            module, step = self._places.module_name(call.place), call.place.step
            self._report.saved.append(
                SavedCall(path, watcher.name, module, step, result.name, command)
            )
            self._report.notes += cut.notes
            fields.update(saved=short_path(path), note="; ".join(cut.notes))
            say(headline, {**fields, "next": command_text(command)})
        add_to_journal("failed")
