"""What a GPU gave. The file holds the forms and their operands too, so it outlives their tables."""

import json
import lzma
from dataclasses import astuple, dataclass, field

import numpy as np
from conformance.operands import operands_key
from ptx import Form, TensorMap, bits_of


@dataclass
class Recording:
    device: str
    arch: str
    operands: dict = field(default_factory=dict)  # by operands_key
    results: list = field(default_factory=list)  # of (family, form, array)


def _dtype(kind):
    return np.dtype(f"<u{(bits_of(kind) + 7) // 8}")


def _planes(array, kinds):
    """Byte by byte within each column, because exponents compress well and low bits do not."""
    columns = [array[:, [index]].astype(_dtype(kind)) for index, kind in enumerate(kinds.split())]
    return b"".join(column.view(np.uint8).T.tobytes() for column in columns)


def _read_planes(file, rows, kinds):
    columns = []
    for dtype in map(_dtype, kinds.split()):
        planes = np.frombuffer(file.read(rows * dtype.itemsize), np.uint8).reshape(-1, rows)
        columns.append(planes.T.copy().view(dtype).astype(np.uint64))
    return np.hstack(columns)


def save(recording, path):
    forms = [(family, *astuple(form)) for family, form, _ in recording.results]
    with lzma.open(path, "wb") as file:
        file.write(json.dumps([recording.device, recording.arch, forms]).encode() + b"\n")
        written = set()
        for _, form, results in recording.results:
            if (key := operands_key(form)) not in written:
                file.write(_planes(recording.operands[key], form.inputs))
                written.add(key)
            file.write(_planes(results, form.outputs))


def load(path):
    with lzma.open(path) as file:
        device, arch, forms = json.loads(file.readline())
        recording = Recording(device, arch)
        for family, *fields, tensor_map in forms:
            form = Form(*fields, tensor_map and TensorMap(*tensor_map))
            if (key := operands_key(form)) not in recording.operands:
                recording.operands[key] = _read_planes(file, form.rows, form.inputs)
            recording.results.append((family, form, _read_planes(file, form.rows, form.outputs)))
    return recording
