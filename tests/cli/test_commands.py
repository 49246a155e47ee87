import json
import os
import pty
import resource
import shlex
import shutil
import signal
import subprocess

import pytest
from conftest import CORPUS, PROGRAM, TOY
from processes import processes_with, wait_until


def rms_case(**changes):
    case = {"format": 1, "op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [7, 2]}}}
    return json.dumps(case | changes)


def test_a_clean_run_exits_0_and_saves_nothing(kernfuzz, tmp_path):
    result = kernfuzz("fuzz", f"{TOY}:correct", "--cases", 100, "--seed", 1)
    assert (result.returncode, result.report["cases"], result.report["findings"]) == (0, 100, [])
    assert "0 refused" in result.stdout
    assert not (tmp_path / "corpus").exists()


def test_a_finding_exits_1_and_its_printed_command_replays_it(kernfuzz, tmp_path):
    folder = "it's a $(corpus)"
    result = kernfuzz("fuzz", f"{TOY}:crashes", "--cases", 100, "--seed", 1, "--corpus", folder)
    assert result.returncode == 1
    (finding,) = result.report["findings"]
    assert (finding["check"], finding["known"]) == ("crash", False)
    assert "\x1b" not in result.stdout
    (line,) = [line for line in result.stdout.splitlines() if "replay:" in line]
    replay = kernfuzz(*shlex.split(line)[2:])
    assert replay.returncode == 1
    assert replay.report["findings"][0]["case"] == finding["case"]
    assert kernfuzz("replay", f"{TOY}:correct", tmp_path / folder).returncode == 0
    assert "needs:    weight, width>=5" in kernfuzz("show", finding["case"]).stdout


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "name a command"),
        (["fuzz"], 2, "target is required"),
        (["fuzz", "nope"], 2, "nope: no such target"),
        (["fuzz", "missing.so"], 2, "missing.so: no such file"),
        (["fuzz", f"{TOY}:nope"], 2, "it has changes_x, chatters"),
        (["fuzz", f"{TOY}:correct", "--time", "soon"], 2, '--time: "soon"'),
        (["fuzz", f"{TOY}:correct", "--cases", "0"], 2, "--cases"),
        (["fuzz", f"{TOY}:correct", "--corpus", "/dev/null/x"], 2, "not a folder"),
        (["replay", f"{TOY}:correct", "missing.json"], 2, "missing.json: cannot open"),
        (["fuzz", f"{TOY}:misdeclared"], 3, "dtypes[0]: must be one of"),
        (["fuzz", f"{TOY}:refuses", "--cases", "5"], 3, "not one case was judged"),
        (["replay", f"{TOY}:correct", CORPUS / "attention"], 3, "not one case was judged"),
    ],
)
def test_what_cannot_run_says_why(kernfuzz, arguments, code, message):
    result = kernfuzz(*arguments)
    assert result.returncode == code
    assert message in result.stderr


def test_a_file_that_is_no_plugin_exits_3(kernfuzz, tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    result = kernfuzz("fuzz", "text.so")
    assert result.returncode == 3
    assert "cannot load" in result.stderr


@pytest.mark.parametrize(
    "tensors",
    [
        {"x": {"shape": [10**6, 10**6]}},
        {"x": {"shape": [10**4, 10**4], "values": [1]}},
        {"x": {"shape": [10**4, 10**4]}, "weight": {"shape": [3]}},
    ],
)
def test_an_absurd_case_is_refused_without_a_large_allocation(kernfuzz, tmp_path, tensors):
    (tmp_path / "big.json").write_text(rms_case(tensors=tensors))
    limit = (200 << 20, 200 << 20)
    result = kernfuzz(
        "show", "big.json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit)
    )
    assert result.returncode == 2
    assert "big.json: tensors." in result.stderr


def test_replay_takes_folders_and_skips_other_ops_and_hidden_files(kernfuzz, tmp_path):
    shutil.copytree(CORPUS / "softmax", tmp_path / "cases/softmax")
    (tmp_path / "cases/seven.JSON").write_text(rms_case(), encoding="utf-16")
    (tmp_path / "cases/._seven.json").write_bytes(b"\0\5\x16\7")
    result = kernfuzz("replay", f"{TOY}:skips_a_row", "cases")
    assert (result.returncode, result.report["cases"]) == (1, 1)
    assert "of another op" in result.stdout


def test_every_case_in_the_corpus_can_be_shown(kernfuzz):
    files = list(CORPUS.rglob("*.json"))
    assert files
    assert [file for file in files if kernfuzz("show", file).returncode != 0] == []
    assert (
        "q0    . .   <- no key" in kernfuzz("show", CORPUS / "attention/empty-row-leak.json").stdout
    )


def test_a_finding_that_cannot_be_saved_is_printed_whole(kernfuzz, tmp_path):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/rms_norm").write_text("in the way")
    result = kernfuzz("fuzz", f"{TOY}:throws", "--cases", 5)
    assert result.returncode == 1
    assert "cannot write" in result.stderr
    assert '"op": "rms_norm"' in result.stdout


def test_a_terminal_shows_progress_and_ctrl_c_still_saves_and_sums_up(tmp_path):
    terminal, far_end = pty.openpty()
    command = [PROGRAM, "fuzz", f"{TOY}:two_faults", "--time", "1h", "--seed", "1"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=far_end, text=True
    ) as process:
        os.close(far_end)
        progress = b""
        while b"2 findings" not in progress:
            progress += os.read(terminal, 4096)
        process.send_signal(signal.SIGINT)
        output = process.stdout.read()
    assert process.returncode == 1
    assert "interrupted: 2 findings" in output
    assert len(list(tmp_path.rglob("*.json"))) == 2


def test_killing_the_harness_leaves_no_worker(tmp_path):
    plugin = shutil.copy(TOY, tmp_path)
    command = [PROGRAM, "fuzz", f"{plugin}:hangs", "--timeout", "1h", "--time", "1h"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        started = wait_until(lambda: processes_with(plugin))
        process.kill()
    assert started
    assert wait_until(lambda: not processes_with(plugin))
