from pathlib import Path

from conftest import BUILD
from python_support import run

EMULATED = ["--device", "emulated"]


def build_plugin(source, plugin, *flags):
    run("nvcc", "-shared", "-Xcompiler=-fPIC", f"-I{BUILD}/include", *flags, source, "-o", plugin)
    return plugin


def lines_with(source, text):
    lines = Path(source).read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if text in line]


def only_finding(result):
    assert result.returncode == 1, result.stdout + result.stderr
    assert len(result.report["findings"]) == 1, result.stdout
    return result.report["findings"][0]
