"""The statements of one call. They use the helpers in cli/export/support, by name.

`$NAME` is a variable of the test, and `$values_NAME` the list of an input's elements, in the order
of its case. docs/worker-protocol.md lists the parts.
"""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

from .. import _ready
from .._buffer import contiguous_strides
from .._call import Call
from .._codes import LIBRARY_NAMES
from .._errors import Refusal
from .copying import copy_of

Part = tuple[str, str]

_DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", **LIBRARY_NAMES}
_LONGEST_CALL = 76


def _literal(value: Any) -> str:
    if isinstance(value, str):
        # With no "$", which would be taken for a variable.
        return json.dumps(value, ensure_ascii=False).replace("$", "\\x24")
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        items = ", ".join(map(_literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if type(value).__name__ == "dtype" and type(value).__module__ == "torch":
        return repr(value)
    if value is None or type(value) in (bool, int, float):
        return repr(value)
    raise Refusal(f"the value of an option, a {type(value).__name__}, cannot be written as code")


def _call_text(function: str, arguments: list[str]) -> str:
    line = f"{function}({', '.join(arguments)})"
    if len(line) <= _LONGEST_CALL:
        return line
    return f"{function}(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"


def _input(call: Call, name: str) -> str:
    buffer = call.inputs[name]
    order = call.order(name, len(buffer.shape))
    shape = [buffer.shape[order.index(dim)] for dim in range(len(order))]
    arguments = [f"$values_{name}", _literal(_DTYPES.get(buffer.dtype, buffer.dtype)), str(shape)]
    if order != sorted(order):
        arguments.append(f"order={order}")
    # Even the stride of a dimension of size 1 can choose the kernel. JAX's arrays have none.
    is_strided = buffer.strides != contiguous_strides(buffer.shape)
    if call.target.framework != "jax" and (is_strided or buffer.offset) and 0 not in shape:
        arguments += [f"strides={list(buffer.strides)}", f"offset={buffer.offset}"]
    wants_gradient = name in call.gradients and call.target.framework == "torch"
    return f"${name} = make_input({', '.join(arguments)}){'.requires_grad_()' * wants_gradient}"


def _tensor_argument(call: Call, name: str) -> str:
    if name not in call.views:
        is_leaf = name in call.gradients and name in call.in_place.values()
        return f"${name}_overwritten" if is_leaf else f"${name}"
    shape, strides = call.view_of(name)
    whole = f"${call.views[name]['of']}"
    if strides is None:
        return f"{whole}[{', '.join(f':{size}' for size in shape)}]"
    return f"view_of({whole}, {shape}, {strides})"


def _invocation(call: Call, function: str) -> str:
    arguments = []
    for name, parameter in call.target.parameters.items():
        if name in call.inputs or name in call.views:
            value = _tensor_argument(call, name)
        elif name in call.values:
            value = _literal(call.values[name])
        elif parameter.default is parameter.empty or parameter.kind is parameter.POSITIONAL_ONLY:
            value = _literal(None if parameter.default is parameter.empty else parameter.default)
        else:
            continue
        arguments.append(
            value if parameter.kind is parameter.POSITIONAL_ONLY else f"{name}={value}"
        )
    return _call_text(function, arguments)


def _variables(names: dict[str, str]) -> str:
    return "{" + ", ".join(f'"{key}": ${name}' for key, name in names.items()) + "}"


def _statements(call: Call, function: str) -> list[str]:
    target = call.target
    # An output that this case lacks may or may not keep its place in a tuple.
    orders = dict.fromkeys(
        [tuple(target.outputs), tuple(n for n in target.outputs if n in call.outputs)]
    )
    names = ", ".join(_literal(list(order)) for order in orders)
    leaves = [name for name in call.gradients if name in call.in_place.values()]
    forward = [f"${name}_overwritten = Overwritable.apply(${name})" for name in leaves]
    forward += [
        f"$returned = {_invocation(call, function)}",
        f"$results = by_name($returned, {names})",
    ]
    forward += [
        f'$results["{name}"] = {_tensor_argument(call, over)}'
        for name, over in call.in_place.items()
        if name in target.outputs
    ]
    wanted = _variables({name: name for name in call.gradients})
    upstream = _variables(call.upstream())
    if target.framework == "jax" and call.gradients:
        head = f"def $forward({', '.join(f'${name}' for name in call.gradients)}):"
        both = f"$results = with_gradients($forward, {wanted}, {upstream})"
        return [_block(head, [*forward, "return $results"]) + "\n", both]
    if call.gradients:
        forward.append(_call_text("add_gradients", ["$results", wanted, upstream]))
    if target.framework == "jax":
        return forward
    modes = (
        ["torch.inference_mode()"]
        if call.params["inference"] and target.framework == "torch"
        else []
    )
    return [_block(f"with {', '.join([*modes, 'poisoned_memory()'])}:", forward)]


def _block(head: str, statements: list[str]) -> str:
    return "\n    ".join([head, *"\n".join(statements).split("\n")])


def _result(call: Call, name: str) -> str:
    """The flat list of its elements, in the order of the case."""
    output, tensor = call.outputs[name], f'$results["{name}"]'
    if output.dtype in LIBRARY_NAMES or output.dtype == "int8":
        return f"code_values({tensor}, {output.dtype.upper()})"
    arguments = [tensor, _literal(_DTYPES.get(output.dtype, output.dtype))]
    order = call.order(name, len(output.shape))
    if order != sorted(order):
        arguments.append(f"order={[order.index(dim) for dim in range(len(order))]}")
    return f"values_of({', '.join(arguments)})"


def _autotuner_statements(call: Call) -> list[str]:
    if not call.target.launches_triton:
        return []
    from .._triton import autotune

    return [f"use_configuration({_literal(n)}, {i})" for n, i in autotune.choices_of(call).items()]


def snippet_of(call: Call, device: str) -> list[dict[str, str]]:
    """Raises Refusal, with the reason, if only the harness can make this call."""
    target = call.target
    if target.launches_triton and device == "cpu":
        raise Refusal("it runs in Triton's interpreter")
    parts: list[Part] = [("framework", target.framework)]
    if Path(target.file).is_relative_to(Path(_ready.__file__).parent):
        function, definitions = copy_of(target.function)
        parts.append(("definition", definitions))
    else:
        function = "kernel"
        parts.append(("setup", "kernel = load_target()"))
    parts += [("setup", statement) for statement in _autotuner_statements(call)]
    for name in call.inputs:
        if name in target.op.masks and call.params["mask_encoding"] != "additive":
            parts.append(("setup", f"# True is {call.params['mask_encoding']}."))
        parts.append(("setup", _input(call, name)))
    parts += [("statement", statement) for statement in _statements(call, function)]
    parts += [(f"extra:{name}", _result(call, name)) for name in call.outputs]
    return [{"part": part, "text": text} for part, text in parts]
