"""For a test that needs the harness's own memory, or its emulator."""

import subprocess
import tempfile
from pathlib import Path

# An exported test has its own definitions of these.
PROGRAM = ""
TARGET = ""


# == replay
def assert_replay_passes(case_text: str, options: list[str]) -> None:
    """Runs `kernfuzz replay` on the text of a case file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.json")
        path.write_text(case_text, encoding="utf-8")
        subprocess.run([PROGRAM, "replay", *options, "--", TARGET, path], check=True)
