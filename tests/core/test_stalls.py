"""A call that the machine keeps from running is no hang. One that does not return still is."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from conftest import PROGRAM
from processes import wait_until
from python_support import write, write_case

# Its first call of a kind has extra time, so it is the second that waits, once, for the test.
WAITS = """
    import os, time
    calls = 0

    @target
    def waits(x):
        global calls
        calls += 1
        if calls == 2 and not os.path.exists("group"):
            with open("group.new", "w") as file:
                file.write(str(os.getpgrp()))
            os.rename("group.new", "group")
            while not os.path.exists("go"):
                WAIT
        return softmax(x)
"""


@pytest.fixture
def waiting(tmp_path):
    """Starts a replay, and returns it and its worker's process group once the call is waiting."""
    started = []

    def start(wait, *prefix):
        target = write(tmp_path, WAITS.replace("WAIT", wait))
        cases = [write_case(tmp_path, name=name) for name in ("a.json", "b.json")]
        options = ["--python", sys.executable, "--timeout=0.5s", "--json=report.json"]
        command = [*prefix, PROGRAM, "replay", target, *cases, *options]
        started.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True))
        assert wait_until((tmp_path / "group").exists)
        return started[0], int((tmp_path / "group").read_text())

    yield start
    for process in started:
        process.kill()


def stop_for(seconds, pids, meanwhile=lambda: None):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(seconds)
    meanwhile()
    for pid in pids:
        os.kill(pid, signal.SIGCONT)


def assert_passes_with_a_stall(harness):
    output = harness.communicate(timeout=60)[0]
    assert harness.returncode == 0, output
    assert "the machine stalled during" in output


def assert_hangs(harness, folder):
    output = harness.communicate(timeout=60)[0]
    assert harness.returncode == 1, output
    (finding,) = json.loads((folder / "report.json").read_text())["findings"]
    assert "did not return" in finding["detail"]


@pytest.mark.parametrize("harness_too", [False, True])
def test_a_call_that_is_stopped_for_a_while_gets_that_time_back(waiting, tmp_path, harness_too):
    harness, group = waiting("time.sleep(0.01)")
    stop_for(1.2, [-group, harness.pid] if harness_too else [-group], (tmp_path / "go").touch)
    assert_passes_with_a_stall(harness)


def test_a_call_that_is_stopped_for_good_is_made_again(waiting):
    harness, group = waiting("time.sleep(0.01)")
    os.killpg(group, signal.SIGSTOP)
    assert_passes_with_a_stall(harness)


def test_a_stall_does_not_excuse_a_call_that_then_hangs(waiting, tmp_path):
    harness, group = waiting("time.sleep(0.01)")
    stop_for(0.8, [-group, harness.pid])
    assert_hangs(harness, tmp_path)


@pytest.mark.parametrize("wait", ["pass", "time.sleep(100)"])
def test_a_call_that_spins_or_sleeps_on_a_busy_core_is_a_hang(waiting, tmp_path, wait):
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with subprocess.Popen([*one_core, "sh", "-c", "while :; do :; done"]) as rival:
        try:
            assert_hangs(waiting(wait, *one_core)[0], tmp_path)
        finally:
            rival.kill()
