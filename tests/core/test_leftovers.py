"""However a worker ends, the file that an OpenMP runtime keeps for it in /dev/shm goes too."""

import subprocess
import sys
from pathlib import Path

import pytest
from conftest import PROGRAM
from processes import wait_until
from python_support import fuzz, write, write_case

# Each registers as libomp does: when it loads, and again in each fork. `made` lists the files.
PYTHON = """
    import os, signal, threading, time
    def register():
        path = f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}"
        if not os.path.exists(path):
            with open(path, "w"), open("made", "a") as made:
                print(path, file=made)
    register()
    if "THREADED" in os.environ:
        threading.Thread(target=time.sleep, args=[600]).start()

    @target
    def mine(x):
        register()
        if len(x) > 2:
            ENDING
        return softmax(x)
"""
CPP = """
#include <unistd.h>
#include <cstdlib>
#include <fstream>
#include <kernfuzz/target.hpp>
bool enrol() {
  const std::string path = "/dev/shm/__KMP_REGISTERED_LIB_" + std::to_string(getpid()) + "_" +
                           std::to_string(getuid());
  return std::ofstream(path) && std::ofstream("made", std::ios::app) << path << "\\n";
}
const bool enrolled = enrol();
KERNFUZZ_TARGET("mine", R"({"op": "rms_norm", "dtypes": ["fp32"]})", call) {
  enrol();
  if (call.input("x").size(0) > 2) std::abort();
}
"""


def files_left(folder):
    made = set((folder / "made").read_text().split())
    assert made
    return [path for path in made if Path(path).exists()]


@pytest.mark.parametrize("forks", [True, False])
@pytest.mark.parametrize("ending", ["pass", "os.abort()"])
def test_a_python_worker_leaves_nothing(kernfuzz, tmp_path, monkeypatch, ending, forks):
    if not forks:
        monkeypatch.setenv("THREADED", "1")
    file = write(tmp_path, PYTHON.replace("ENDING", ending))
    result = kernfuzz("replay", file, write_case(tmp_path, x=[3, 1]))
    assert result.returncode == (0 if ending == "pass" else 1), result.stderr
    assert files_left(tmp_path) == []


def test_a_cpp_worker_leaves_nothing(kernfuzz, tmp_path):
    (tmp_path / "mine.cpp").write_text(CPP)
    assert fuzz(kernfuzz, "mine.cpp", cases=10).returncode == 1
    assert files_left(tmp_path) == []


@pytest.mark.parametrize("timeout", ["0.1s", "100s"])
def test_a_hang_leaves_nothing_even_if_the_harness_is_killed(tmp_path, timeout):
    hang = "signal.signal(signal.SIGABRT, signal.SIG_IGN); open('hung', 'a').write('.')"
    file = write(tmp_path, PYTHON.replace("ENDING", hang + "; time.sleep(600)"))
    options = ["--python", sys.executable, "--size=rows=3", "--jobs=1", "--timeout", timeout]
    hung, hangs = tmp_path / "hung", 2 if timeout == "0.1s" else 1
    with subprocess.Popen([PROGRAM, "fuzz", file, *options], cwd=tmp_path) as harness:
        seen = wait_until(lambda: hung.exists() and hung.stat().st_size >= hangs)
        harness.kill()
    assert seen
    assert wait_until(lambda: not files_left(tmp_path))
