import os
import signal
import subprocess

import pytest
from conftest import BUILD, PROGRAM, ROOT, TOY

GUIDED = 50 if (BUILD / "lib/kernfuzz/kernfuzz-guide").exists() else 0


@pytest.fixture
def nightly(tmp_path):
    def run(*arguments, faults=""):
        options = ["--program", PROGRAM, "--guided", GUIDED, "--cases", 600, "--seed", 1]
        return subprocess.run(
            [ROOT / "ci/nightly", *map(str, options), "--out", "the out", *arguments],
            cwd=tmp_path,
            env=os.environ | {"TOY_FAULTS": faults},
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def test_a_night_is_red_until_its_fault_is_accepted_and_again_with_another(
    nightly, kernfuzz, tmp_path
):
    target = f"{TOY}:chosen"
    summary = tmp_path / "the out/summary.md"
    assert nightly(target, faults="weight").returncode == 1
    assert summary.read_text().startswith("# kernfuzz nightly: red")

    options = ["--known", "known.json", "--corpus", "corpus"]
    kernfuzz("corpus", "accept", "the out/findings", *options, "--reason", "on purpose")
    assert nightly(target, *options, faults="weight").returncode == 0
    assert summary.read_text().startswith("# kernfuzz nightly: green")
    assert "on purpose" in summary.read_text()
    for report in ("replay-1.xml", "random.json", "random.html"):
        assert (tmp_path / "the out" / report).exists()

    assert nightly(target, *options, faults="weight short").returncode == 1


def test_a_target_that_cannot_be_tested_is_not_green(nightly):
    assert nightly(f"{TOY}:refuses", "--cases", "40").returncode == 3


def test_a_night_whose_replay_judged_nothing_is_incomplete_if_it_asked_for_one(nightly, tmp_path):
    out = tmp_path / "the out"
    arguments = (f"{TOY}:correct", "--cases", "40")
    corpus = ("--corpus", ROOT / "corpus/softmax")
    for options, code, verdict in [
        (corpus, 3, "incomplete"),
        ((*corpus, "--allow-incomplete"), 0, "incomplete (allowed)"),
        ((), 0, "green"),
    ]:
        assert nightly(*arguments, *options).returncode == code
        summary = (out / "summary.md").read_text()
        assert summary.startswith(f"# kernfuzz nightly: {verdict}\n")
        assert ("not one case was judged" in summary) == bool(options)
        assert any("<error" in report.read_text() for report in out.glob("*.xml")) == (code == 3)


@pytest.mark.parametrize("mistake", [["--time", "soon"], ["--program", "lost"], ["no.such"]])
def test_a_night_that_ends_early_leaves_no_report_of_the_last(nightly, tmp_path, mistake):
    assert nightly(f"{TOY}:correct", "--cases", "40").returncode == 0
    assert nightly(f"{TOY}:correct", *mistake).returncode == 2
    assert "green" not in (tmp_path / "the out/summary.md").read_text()
    assert list((tmp_path / "the out").glob("random.*")) == []


@pytest.mark.parametrize(
    "arguments",
    [["--time", "soon"], ["--guided=101"], ["--nope"], ["--seed"], ["--shard", "3/2"], ["no.such"]],
)
def test_bad_usage_exits_2(nightly, arguments):
    result = nightly(f"{TOY}:correct", *arguments)
    assert result.returncode == 2
    assert arguments[0].split("=")[0] in result.stderr


def test_the_command_runs_other_steps_and_hands_options_to_its_targets(kernfuzz, tmp_path):
    night = ["nightly", f"{TOY}:correct", "--cases", 20, "--guided", 0, "--jobs", 1]
    result = kernfuzz(*night, "--step", "mine=exit 5", "--", "--declare", "dtypes=fp32")
    assert result.returncode == 1, result.stderr
    assert "| random | green |\n| mine | RED |" in (tmp_path / "nightly/summary.md").read_text()
    assert [file.name for file in (tmp_path / "nightly").glob("*.sarif")] == ["findings.sarif"]
    assert kernfuzz(*night, "--", "--declare", "op=softmax").returncode == 2
    assert kernfuzz(*night, "--guided", 101).returncode == 2
    assert [file.name for file in (tmp_path / "nightly").glob("*.*")] == ["summary.md"]


def test_a_night_that_is_told_to_stop_reports_and_is_incomplete(tmp_path):
    command = [PROGRAM, "nightly", f"{TOY}:correct", "--time=1h", "--jobs=1", "--step=late=true"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as night:
        while night.poll() is None and not (tmp_path / "nightly/random.json").exists():
            os.sched_yield()
        night.send_signal(signal.SIGTERM)
    summary = (tmp_path / "nightly/summary.md").read_text()
    assert (night.returncode, "; interrupted." in summary, "late" in summary) == (3, True, False)


@pytest.mark.parametrize(
    ("tasks", "step", "shards"),
    [
        ([1, 2, 3], 1, ["1/3", "2/3", "3/3"]),
        ([0, 4, 8], 4, ["1/3", "2/3", "3/3"]),
        ([3, 5, 10], 1, ["1/8", "3/8", "8/8"]),
        ([3, 5, 10], 2, ["1/8", "3/8", "8/8"]),
        ([7], 0, ["1/1"]),
    ],
)
def test_any_slurm_array_gives_each_task_a_shard_of_its_own(tasks, step, shards):
    array = {"MIN": tasks[0], "MAX": tasks[-1], "STEP": step, "COUNT": len(tasks)}
    settings = {"SLURM_ARRAY_JOB_ID": "9", "SLURM_SUBMIT_DIR": ".", "KERNFUZZ_PROGRAM": "echo"}
    for task, shard in zip(tasks, shards, strict=True):
        own = {f"SLURM_ARRAY_TASK_{key}": str(n) for key, n in {**array, "ID": task}.items()}
        words = subprocess.check_output(
            ["bash", ROOT / "ci/nightly.sbatch"], env=os.environ | settings | own, text=True
        )
        assert words.startswith(f"nightly --seed 9 --shard {shard} ")
