import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("KERNFUZZ_BUILD_DIR", ROOT / "build/release"))
PROGRAM = BUILD / "bin/kernfuzz"
CORPUS = ROOT / "corpus"
# It takes each target many seconds, so it is left to ci/nightly, which replays the whole corpus.
LARGE_CASE = CORPUS / "attention/varlen-tail-padding.json"
SMALL_CASES = sorted(set(CORPUS.rglob("*.json")) - {LARGE_CASE})
TOY = BUILD / "tests/toy.so"
# The schema of each registered op, by name.
OPS = {
    op["name"]: op for op in json.loads(subprocess.check_output([PROGRAM, "ops", "--json"]))["ops"]
}
REPORTING = [("fuzz",), ("replay",), ("minimize",), ("verify",)]

needs_nvcc = pytest.mark.skipif(shutil.which("nvcc") is None, reason="no nvcc on the PATH")
needs_benchmark = pytest.mark.skipif(
    "benchmark_DIR-NOTFOUND" in (BUILD / "CMakeCache.txt").read_text(),
    reason="this build has no Google Benchmark",
)


def pytest_addoption(parser):
    parser.addoption("--nightly", action="store_true", help="run the slow tests, and no others")


def pytest_configure(config):
    config.addinivalue_line("markers", "nightly: too slow for ci/test; ci/python-nightly runs it")


def pytest_collection_modifyitems(config, items):
    wanted = config.getoption("nightly")
    others = [item for item in items if bool(item.get_closest_marker("nightly")) != wanted]
    config.hook.pytest_deselected(items=others)
    items[:] = [item for item in items if item not in others]


def pytest_sessionfinish(session, exitstatus):
    """Lets CTest report a file in which nothing ran as skipped, and not as passed."""
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    no_failure = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    left_out = "skipped" in outcomes or "deselected" in outcomes
    if no_failure and left_out and "passed" not in outcomes:
        session.exitstatus = int(os.environ.get("KERNFUZZ_SKIP_CODE", exitstatus))


@pytest.fixture
def kernfuzz(tmp_path):
    """Runs the program in a folder of its own. `report` is what `--json` wrote, if anything."""

    def run(*arguments, **options):
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        extra = ["--json", report] if arguments[:1] in REPORTING else []
        result = subprocess.run(
            [PROGRAM, *map(str, arguments), *extra],
            cwd=tmp_path,
            env=os.environ
            | {"KERNFUZZ_CACHE": str(tmp_path / "cache"), "KERNFUZZ_PYTHON": sys.executable},
            capture_output=True,
            text=True,
            check=False,
            **options,
        )
        result.report = json.loads(report.read_text()) if report.exists() else None
        return result

    return run
