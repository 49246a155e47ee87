"""Runs the tensor readers, through tests/parsers/dump_tensors.cpp."""

import json
import subprocess

from conftest import BUILD, ROOT

DUMP = BUILD / "tests/parsers/dump_tensors"
INPUTS = ROOT / "tests/inputs"


def dump(*arguments):
    result = subprocess.run([DUMP, *map(str, arguments)], capture_output=True, check=False)
    assert result.returncode in (0, 2), result
    return [json.loads(line) for line in result.stdout.splitlines()]


def read(spec, *flags):
    (file,) = dump(spec, *flags)
    assert "error" not in file, file["error"]
    return file


def refusal(spec, *flags):
    (file,) = dump(spec, *flags)
    assert "error" in file, file
    return file["error"]


def assert_holds(array, shape, values):
    """As text, so that NaN equals NaN."""
    assert array["shape"] == list(shape)
    assert [str(float(v) + 0) for v in array["values"]] == [str(float(v) + 0) for v in values]
