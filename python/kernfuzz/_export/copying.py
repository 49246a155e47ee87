"""Copies a ready-made target's function, with all of this package that it uses.

The exported test is then plain code of the library under test, and can go in a bug report.
"""

from __future__ import annotations

import ast
import dis
import importlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from typing import Any

from .._errors import Refusal

_REFUSAL = 'class Refusal(Exception):\n    """The kernel does not take this input."""'


@cache
def _tree_of(module: str) -> ast.Module:
    return ast.parse(inspect.getsource(importlib.import_module(module)))


def _top_level(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in statements:
        if isinstance(statement, (ast.If, ast.Try)):
            yield from _top_level([*statement.body, *statement.orelse])
        else:
            yield statement


class _Untyped(ast.NodeTransformer):
    """Takes out the annotations and the declaration, which would need more imports."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        node.decorator_list = [d for d in node.decorator_list if "target(" not in ast.unparse(d)]
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and ast.Assign([node.target], node.value, lineno=0)


def _binds(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return any((a.asname or a.name.partition(".")[0]) == name for a in statement.names)
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        return statement.name == name
    if not isinstance(statement, (ast.Assign, ast.AnnAssign)):
        return False
    stored = (n for n in ast.walk(statement) if isinstance(n, ast.Name))
    return any(n.id == name and isinstance(n.ctx, ast.Store) for n in stored)


def _global_names(code: str) -> set[str]:
    """Those that the statement reads, and does not define itself."""
    compiled = [compile(code, "<copy>", "exec")]
    for own in compiled:  # which grows
        compiled += [constant for constant in own.co_consts if inspect.iscode(constant)]
    variables = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    instructions = (i for own in compiled for i in dis.get_instructions(own))
    return {i.argval for i in instructions if i.opname in loads} & variables


class _Copier:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.definitions: list[str] = []  # each after those that it uses
        self._values: dict[str, Any] = {}

    def _is_new(self, name: str, value: Any) -> bool:
        if name in self._values and self._values[name] is not value:
            raise Refusal(f"its adapter has two things named {name}")
        is_new, self._values[name] = name not in self._values, value
        return is_new

    def add_statement(self, statement: ast.stmt, module: str, closure: dict[str, Any]) -> None:
        code = ast.unparse(_Untyped().visit(ast.parse(ast.unparse(statement))))
        names = vars(sys.modules[module])
        for name in sorted(_global_names(code)):
            if name in closure:
                self._add_value(name, closure[name])
            elif name in names and self._is_new(name, names[name]):
                self._add_global(name, module)
        if code not in self.definitions:
            self.definitions.append(code)

    def _add_global(self, name: str, module: str) -> None:
        if self._values[name] is Refusal:
            self.definitions.append(_REFUSAL)
            return
        statements = [s for s in _top_level(_tree_of(module).body) if _binds(s, name)]
        if not statements or not module.startswith("kernfuzz._ready"):
            raise Refusal(f"its adapter uses kernfuzz's own {name}")
        for statement in statements:
            if not isinstance(statement, (ast.Import, ast.ImportFrom)):
                self.add_statement(statement, module, {})
                continue
            alias = next(
                a for a in statement.names if (a.asname or a.name.partition(".")[0]) == name
            )
            if isinstance(statement, ast.Import):
                self.imports.add(f"import {ast.unparse(alias)}")
            elif statement.level == 0:
                self.imports.add(f"from {statement.module} import {ast.unparse(alias)}")
            else:
                source = "." * statement.level + (statement.module or "")
                self._add_global(name, resolve_name(source, sys.modules[module].__package__))

    def _add_value(self, name: str, value: Any) -> None:
        """A variable of the function that declared the target."""
        if not self._is_new(name, value):
            return
        home, own = getattr(value, "__module__", ""), getattr(value, "__name__", "")
        if getattr(sys.modules.get(home), own, None) is value and own:
            if not home.startswith("kernfuzz"):
                self.imports.add(f"from {home} import {own} as {name}")
                return
            if self._is_new(own, value):
                self._add_global(own, home)
            self.definitions.append(f"{name} = {own}")
            return
        try:
            ast.literal_eval(repr(value))
        except (ValueError, SyntaxError):
            raise Refusal(f"its adapter's {name} cannot be written as code") from None
        self.definitions.append(f"{name} = {value!r}")


def copy_of(function: Any) -> tuple[str, str]:
    """Its name, and the code that defines it. Raises Refusal if it cannot be copied."""
    if not inspect.isfunction(function):
        raise Refusal("its adapter is no plain function")
    code = function.__code__
    found = [
        node
        for node in ast.walk(_tree_of(function.__module__))
        if isinstance(node, ast.FunctionDef)
        if code.co_firstlineno in (node.lineno, *(d.lineno for d in node.decorator_list))
    ]
    if not found:
        raise Refusal("its adapter is a lambda")
    copier = _Copier()
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    copier.add_statement(found[0], function.__module__, dict(zip(code.co_freevars, cells)))
    imports = sorted(copier.imports - {"import torch"}, key=lambda line: (line[0] == "f", line))
    return found[0].name, "\n\n\n".join(filter(None, ["\n".join(imports), *copier.definitions]))
