"""Exports cases, and runs the tests that come of it."""

import inspect
import json
import os
import re
import runpy
import subprocess

import pytest
from conftest import PROGRAM

CXX = os.environ.get("KERNFUZZ_CXX", "c++")


def write_case(path, op, tensors, dtype="fp32", **more):
    path.write_text(json.dumps({"format": 1, "op": op, "dtype": dtype, "tensors": tensors, **more}))
    return path


def export(target, case, kind, out, *options):
    command = [PROGRAM, "export", target, case, "--as", kind, "--out", out, *options]
    return subprocess.check_output(command, text=True)


def python_passes(path):
    """Whether every test in an exported file passes."""
    tests = [test for name, test in runpy.run_path(path).items() if name.startswith("test_")]
    assert tests
    try:
        for test in tests:
            test(*[path.parent] * ("tmp_path" in inspect.signature(test).parameters))
    except (AssertionError, pytest.fail.Exception, subprocess.CalledProcessError):
        return False
    return True


def build_gtests(program, sections, *flags, prelude=""):
    """One program of many exported files, since the headers are most of the time in the compiler.

    `sections` maps the name of a namespace and of a suite to its text.
    """
    includes = {line for text in sections.values() for line in re.findall("(?m)^#include.*", text)}
    source = "\n".join(sorted(includes)) + "\n" + prelude
    for name, text in sections.items():
        text = re.sub(r"(?m)^TEST\(\w+", f"TEST({name}", text)
        source += f"namespace {name}_file {{\n{text}\n}}\n"
    program.with_suffix(".cpp").write_text(source)
    command = [CXX, "-Wall", "-Wextra", "-Werror", program.with_suffix(".cpp"), "-o", program]
    subprocess.run([*command, *flags, "-lgtest", "-lgtest_main"], check=True)
    return program


def gtest_passes(program, suite):
    command = [program, f"--gtest_filter={suite}.*"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    print(result.stdout, result.stderr)
    assert result.returncode in (0, 1)
    assert f"from {suite} (" in result.stdout
    return result.returncode == 0
