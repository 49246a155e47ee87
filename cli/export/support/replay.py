"""For a test that needs the harness's own memory, or its emulator."""

import subprocess
import tempfile
from pathlib import Path

# An exported test has its own definitions of these.
PROGRAM = ""
TARGET = ""
FOLDER = ""


# == replay
def assert_replay_passes(case_text: str, options: list[str]) -> None:
    """Runs `kernfuzz replay` on the text of a case file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.json")
        path.write_text(case_text, encoding="utf-8")
        command = [PROGRAM, "replay", *options, "--", TARGET, str(path)]
        subprocess.run(command, cwd=Path(__file__).resolve().parent / FOLDER, check=True)
