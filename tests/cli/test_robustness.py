import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, PROGRAM, TOY
from processes import processes_with, wait_until

GUIDE = BUILD / "lib/kernfuzz/kernfuzz-guide"


@pytest.mark.parametrize("engine", ["random", "guided"])
def test_kill_9_leaves_whole_cases_and_no_process(kernfuzz, tmp_path, engine):
    if engine == "guided" and not GUIDE.exists():
        pytest.skip("no libFuzzer")
    plugin = shutil.copy(TOY, tmp_path)
    pool = ["--pool", tmp_path / "pool"] if engine == "guided" else []
    targets = [f"{plugin}:{name}" for name in ("two_faults", "crashes", "changes_x", "exits")]
    for files in (1, 3):
        corpus = tmp_path / f"corpus-{files}"
        options = ["--engine", engine, *pool, "--corpus", corpus, "--seed", "1", "--time", "1h"]
        with subprocess.Popen([PROGRAM, "fuzz", *targets, *options]) as process:
            saved = wait_until(lambda: len(list(corpus.rglob("*.json"))) >= files)  # noqa: B023
            process.kill()
        assert saved
        assert kernfuzz("corpus", "list", corpus).returncode == 0
    guide_folder = tmp_path / "pool/rms_norm/toy-so-two-faults"
    assert wait_until(lambda: not processes_with(plugin) and not processes_with(guide_folder))


def test_two_runs_on_one_corpus_lose_nothing(kernfuzz, tmp_path):
    target = f"{TOY}:two_faults"
    command = [PROGRAM, "fuzz", target, "--cases", "1000", "--jobs", "1", "--seed"]
    runs = [
        subprocess.Popen([*command, seed], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        for seed in "112"
    ]
    named = {path for run in runs for path in re.findall(r"corpus/\S+json", run.communicate()[0])}
    assert [run.returncode for run in runs] == [1, 1, 1]
    replayed = kernfuzz("replay", target, "corpus").report
    assert {finding["case"] for finding in replayed["findings"]} >= named
    assert len(named) >= 2
    assert replayed["cases"] == len(replayed["findings"])


def test_a_full_disk_keeps_old_cases_and_prints_the_new_one(tmp_path):
    (tmp_path / "disk").mkdir()
    mount = "mount -t tmpfs -o size=64k none disk"
    if subprocess.run(f"unshare -rm {mount}", shell=True, cwd=tmp_path, check=False).returncode:
        pytest.skip("no small file system can be mounted here")
    script = f"""{mount}
        "$0" fuzz "$1:throws" --cases 5 --corpus disk >/dev/null; cp -r disk before
        cat /dev/zero >disk/.filler 2>/dev/null
        "$0" fuzz "$1:changes_x" --cases 5 --corpus disk; status=$?
        rm disk/.filler; cp -r disk after; exit $status"""
    command = ["unshare", "-rm", "sh", "-c", script, PROGRAM, TOY]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "No space left on device" in result.stderr
    assert '"op": "rms_norm"' in result.stdout
    before, after = (
        {path.name: path.read_bytes() for path in (tmp_path / name / "rms_norm").iterdir()}
        for name in ("before", "after")
    )
    assert len(before) == 1
    assert after == before


@pytest.mark.nightly
def test_a_target_that_eats_memory_is_a_finding(kernfuzz, monkeypatch):
    monkeypatch.setenv("KERNFUZZ_MEMORY_MB", "32")
    result = kernfuzz("fuzz", f"{TOY}:eats_memory", "--cases", 4, "--seed", 1, "--jobs", 1)
    (finding,) = result.report["findings"]
    assert (finding["check"], finding["needs"]) == ("crash", ["weight"])
    assert "over 32 MiB" in finding["detail"]


def descendants(pid):
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return []
    return [*children, *(p for child in children for p in descendants(child))]


def resident_mb(pid):
    try:
        return (
            int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20
        )
    except OSError:
        return 0


def test_a_target_that_leaks_is_replaced_before_it_grows_large(tmp_path):
    # It leaks 1 MiB a call, and the properties add calls: some 1,400 MiB in all.
    command = [PROGRAM, "fuzz", f"{TOY}:leaks", "--cases", "600", "--jobs", "1", "--seed", "1"]
    environment = os.environ | {"KERNFUZZ_MEMORY_MB": "640"}
    sizes = [0]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as process:
        wait_until(
            lambda: (
                sizes.extend(map(resident_mb, descendants(process.pid)))
                or process.poll() is not None
            )
        )
    assert process.returncode == 0
    assert 0 < max(sizes) < 640


def test_a_bad_memory_limit_is_named(kernfuzz, monkeypatch):
    monkeypatch.setenv("KERNFUZZ_MEMORY_MB", "4G")
    result = kernfuzz("fuzz", f"{TOY}:correct", "--cases", 1)
    assert result.returncode != 0
    assert 'KERNFUZZ_MEMORY_MB: "4G"' in result.stderr
