"""Builds a built-in kernel with the edits of a fault file, and fuzzes it."""

from __future__ import annotations

import json
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CASES = 2_000


class Workshop:
    """Each plugin is copied to a new folder under `folder`, where its corpus and report go too."""

    def __init__(self, build: Path, folder: Path) -> None:
        self.build, self.folder = build, folder
        self.building = threading.Lock()

    def plugin_of(self, fault_file: str, name: str = "mutant") -> Path | None:
        """None if it does not compile. `name` is that of a plugin of kernels/faulty."""
        with self.building:
            (self.build / "mutants" / f"{name}.fault").write_text(fault_file)
            command = ["cmake", "--build", str(self.build), "--target", f"plugin_{name}"]
            if subprocess.run(command, capture_output=True, check=False).returncode != 0:
                return None
            built = self.build / "mutants" / f"{name}.so"
            return Path(shutil.copy(built, tempfile.mkdtemp(dir=self.folder)))

    def fuzz(self, plugin: Path, seed: int) -> dict[str, Any]:
        """Returns the JSON report."""
        report_file = plugin.with_name("report.json")
        command = [f"{self.build}/bin/kernfuzz", "fuzz", str(plugin), f"--json={report_file}"]
        command += [f"--cases={CASES}", f"--seed={seed}", "--jobs=1", "--timeout=5s"]
        command += ["--device=emulated"] if plugin.name.startswith("cuda") else []
        run = subprocess.run(command, cwd=plugin.parent, capture_output=True, check=False)
        if not report_file.exists():
            raise RuntimeError(f"fuzz gave no report:\n{run.stderr.decode()}")
        report: dict[str, Any] = json.loads(report_file.read_text())
        return report
