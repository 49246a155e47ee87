import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KERNFUZZ_BUILD_DIR", ROOT / "build/release"))
PROGRAM = BUILD / "bin/kernfuzz"
CORPUS = ROOT / "corpus"
TOY = BUILD / "tests/toy.so"
REPORTING = [("fuzz",), ("replay",), ("minimize",), ("verify",)]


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
