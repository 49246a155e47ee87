"""Mechanical one-token changes to C++ and CUDA source that clang-format has laid out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

# clang-format puts spaces around a binary operator, and not around a pointer's star or a template's
# brackets.
OPERATORS = {
    "+": "-", "-": "+", "*": "+", "/": "*", "%": "/",
    "<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==",
    "&&": "||", "||": "&&", "+=": "=", "-=": "+=", "*=": "=",
}  # fmt: skip
_OPERATOR = re.compile(r"(?<= )(?:" + "|".join(map(re.escape, OPERATORS)) + r")(?=\s)")
_EXTREMUM = re.compile(r"(?:(?<=\bf)|\b)(?:min|max)(?=f?[(<])")
_INTEGER = re.compile(r"(?<![\w.'])\d+(?![\w.'])")
_NEGATION = re.compile(r"!(?=[\w(])")
_CALL_STATEMENT = re.compile(r"(?<=[;{}])\s*\n +((?:if \(.*\) )?[\w:.]+(?:<\w+>)?\(.*\);)")

_COMMENT_OR_STRING = re.compile(r'//.*|"(?:\\.|[^"\\])*"|^#.*', re.MULTILINE)
# A changed check of the arguments refuses a call, and computes nothing wrong.
_CHECK = re.compile(
    r"^\S.* check_\w+\((?s:.*?)^}|\b(?:require|check_|static_assert)\w*\([^;]*;", re.M
)


@dataclass(frozen=True)
class Mutation:
    start: int
    end: int
    replacement: str

    def line_in(self, text: str) -> int:
        return text.count("\n", 0, self.start) + 1

    def as_edit(self, text: str) -> tuple[str, str]:
        """Its line before and after, with enough of the lines above to occur only once."""
        first = text.rfind("\n", 0, self.start) + 1
        last = text.index("\n", self.end)
        while text.count(text[first:last]) > 1:
            first = text.rfind("\n", 0, first - 1) + 1
        return text[first:last], text[first : self.start] + self.replacement + text[self.end : last]


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: re.sub(r".", " ", match[0]), text)


def mutations_of(text: str) -> Iterator[Mutation]:
    code = _blanked(_CHECK, _blanked(_COMMENT_OR_STRING, text))
    for match in _OPERATOR.finditer(code):
        yield Mutation(*match.span(), OPERATORS[match[0]])
    for match in _EXTREMUM.finditer(code):
        yield Mutation(*match.span(), "max" if match[0] == "min" else "min")
    for match in _INTEGER.finditer(code):
        yield Mutation(*match.span(), "0" if match[0] == "1" else str(int(match[0]) + 1))
    for match in _NEGATION.finditer(code):
        yield Mutation(*match.span(), "")
    for match in _CALL_STATEMENT.finditer(code):
        yield Mutation(*match.span(1), "")
