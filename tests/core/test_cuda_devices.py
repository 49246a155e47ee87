"""What the emulator and a GPU notice. With no GPU, the worker's GPU code gets a stand-in driver."""

import json
import shlex
import shutil
import subprocess

import pytest
from conftest import BUILD, PROGRAM, ROOT, needs_nvcc
from cuda_support import EMULATED, build_plugin, lines_with, only_finding
from exported import build_gtests, gtest_passes, python_passes
from python_support import run, write, write_case

pytestmark = needs_nvcc
SOURCE = ROOT / "tests/support/toy_kernels.cu"
EMULATOR = BUILD / "lib/kernfuzz/emulator"
CASE = {"format": 1, "op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [2, 70]}}}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    plugin = tmp_path_factory.mktemp("cuda") / "toy.so"
    return build_plugin(SOURCE, plugin, "-std=c++17", "-cudart=shared", "-arch=sm_80", "-lineinfo")


@pytest.fixture(scope="module")
def stand_in_driver(toy):
    """Its folder; None if there is a real GPU."""
    listing = subprocess.run([PROGRAM, "targets", toy, "--device=gpu"], capture_output=True)
    if listing.returncode == 0:
        return None
    links = [f"-L{EMULATOR}", "-lkernfuzz-emulator", "-cudart=none"]
    source = ROOT / "tests/support/stand_in_driver.cpp"
    build_plugin(source, toy.with_name("libcuda.so.1"), "-std=c++17", f"-I{ROOT}", *links)
    return toy.parent


@pytest.fixture
def gpu(stand_in_driver, monkeypatch):
    if stand_in_driver:
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{stand_in_driver}:{EMULATOR}", prepend=":")


@pytest.fixture(params=["emulated", "gpu"])
def device(request):
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def fuzz(kernfuzz, toy):
    def call(name, *more, device="emulated", cases=12):
        options = ["--device", device, "--cases", cases, "--seed", 1, "--jobs", 1]
        return kernfuzz("fuzz", f"{toy}:{name}", *options, *more)

    return call


@pytest.fixture
def replay(kernfuzz, toy, tmp_path):
    (tmp_path / "case.json").write_text(json.dumps(CASE))
    return lambda name, *more: kernfuzz("replay", f"{toy}:{name}", "case.json", *more)


@pytest.mark.parametrize("name", ["right", "in_place"])
def test_a_right_kernel_passes_with_offsets_and_huge_strides(fuzz, device, name):
    result = fuzz(name, "--html", "page.html", device=device, cases=200)
    assert result.returncode == 0, result.stdout + result.stderr
    (target,) = result.report["targets"]
    assert target["judged"] > 150
    assert target["reached"]["huge_strides"] > 0 < target["reached"]["offsets"]
    assert (target["device"], target["versions"]["arch"][:3]) == (device, "sm_")
    assert {"gpu": "on the GPU (", "emulated": "on the emulator (sm_80)"}[device] in result.stdout


def test_the_gpu_is_the_default_where_there_is_one(replay, gpu):
    assert replay("right").report["targets"][0]["device"] == "gpu"


@pytest.mark.parametrize(
    ("name", "check", "kind"),
    [
        ("write_past_end", "out_of_bounds", None),
        ("in_place_past_end", "out_of_bounds", None),
        ("scratch_overrun", "out_of_bounds", "out_of_bounds"),
        ("far", "out_of_bounds", "out_of_bounds"),
        ("exits", "out_of_bounds", "out_of_bounds"),
        ("aborts", "out_of_bounds", "out_of_bounds"),
        ("misaligned", "crash", "misaligned"),
        ("unchecked_launch", "crash", "invalid_launch"),
    ],
)
def test_either_device_notices(replay, device, name, check, kind):
    finding = only_finding(replay(name, "--device", device))
    assert (finding["check"], finding["device"]) == (check, device)
    assert kind is None or finding["site"]["kind"] == kind
    if device == "emulated" and name in ("far", "exits", "aborts"):
        assert [finding["site"]["line"]] == lines_with(SOURCE, "// far")


def test_a_sticky_error_does_not_outlast_its_call(kernfuzz, toy, tmp_path, gpu):
    for name, width in [("a.json", 70), ("b.json", 2)]:
        (tmp_path / name).write_text(json.dumps(CASE | {"tensors": {"x": {"shape": [1, width]}}}))
    result = kernfuzz("replay", f"{toy}:misaligned", "a.json", "b.json", "--device=gpu")
    assert only_finding(result)["case"] == "a.json"
    assert result.report["judged"] == 2


def test_a_launch_error_that_is_checked_is_a_refusal(fuzz, device):
    result = fuzz("checked_launch", device=device)
    assert result.returncode == 0, result.stdout + result.stderr
    assert list(result.report["targets"][0]["refusals"]) == ["too many threads"]


def test_a_hang_is_a_finding(replay, device):
    finding = only_finding(replay("endless", "--device", device, "--timeout=0.05s"))
    assert finding["check"] == "timeout"
    if device == "emulated":
        assert [finding["site"]["line"]] == lines_with(SOURCE, "// endless")


def test_a_race_is_placed_in_the_text_the_json_and_the_saved_case(fuzz, kernfuzz, tmp_path):
    result = fuzz("race")
    finding = only_finding(result)
    site = finding["site"]
    assert (finding["check"], site["block"], len(site["thread"])) == ("race", [0, 0, 0], 3)
    assert site["line"] in lines_with(SOURCE, "// race")
    assert "norm" in site["kernel"]
    assert f"toy_kernels.cu:{site['line']}" in result.stdout
    saved = json.loads((tmp_path / finding["case"]).read_text())["finding"]
    assert saved["site"] == site
    assert (saved["versions"]["device"], saved["versions"]["arch"]) == ("emulated", "sm_80")
    line = next(line for line in result.stdout.splitlines() if "replay:" in line)
    assert only_finding(kernfuzz(*shlex.split(line)[2:]))["site"] == site


def test_a_race_that_shows_at_either_access_is_one_finding(fuzz):
    (finding,) = [f for f in fuzz("two_sided_race", cases=30).report["findings"] if "site" in f]
    write, read = lines_with(SOURCE, "// traded")
    assert finding["site"]["line"] == write
    assert f"toy_kernels.cu:{read} read" in finding["detail"]


def test_faults_on_two_lines_are_two_findings_and_accepting_one_leaves_the_other(fuzz, kernfuzz):
    findings = fuzz("two_overruns", cases=30).report["findings"]
    assert sorted(f["site"]["line"] for f in findings) == lines_with(SOURCE, "// overrun")
    kernfuzz("corpus", "accept", findings[0]["case"], "--known=known.json", "--reason=harmless")
    again = fuzz("two_overruns", "--known=known.json", cases=30).report["findings"]
    assert [f["site"]["line"] for f in again if not f["known"]] == [findings[1]["site"]["line"]]


def test_pruning_keeps_findings_that_differ_only_in_their_line(fuzz, kernfuzz, tmp_path):
    path = tmp_path / only_finding(fuzz("far"))["case"]
    for name, step in [("same", 0), ("below", 1)]:
        saved = json.loads(path.read_text())
        saved["params"] = {"eps": 0.25 + step}
        saved["finding"]["site"]["line"] += step
        path.with_name(f"z-{name}.json").write_text(json.dumps(saved))
    assert kernfuzz("corpus", "prune", "corpus").returncode == 0
    assert {file.name for file in path.parent.iterdir()} == {path.name, "z-below.json"}


def test_minimize_keeps_to_the_line_of_its_case(kernfuzz, toy, tmp_path):
    (tmp_path / "case.json").write_text(json.dumps(CASE))
    result = kernfuzz("minimize", f"{toy}:two_overruns", "case.json", "--out=small.json", *EMULATED)
    assert result.returncode == 0, result.stdout + result.stderr
    small = json.loads((tmp_path / "small.json").read_text())
    assert small["tensors"]["x"]["shape"] == [1, 2]
    assert small["finding"]["site"]["line"] == lines_with(SOURCE, "// overrun")[0]


def test_uninitialised_data_counts_only_if_it_changes_an_output(fuzz):
    finding = only_finding(fuzz("uninitialised"))
    assert (finding["check"], finding["cause"]) == ("buffer_independence", "uninitialised")
    assert [finding["site"]["line"]] == lines_with(SOURCE, "// uninitialised")
    assert fuzz("unused_taint").returncode == 0


def test_the_emulator_watches_an_output_that_is_written_in_place(fuzz):
    finding = only_finding(fuzz("in_place_uninitialised"))
    assert [finding["site"]["line"]] == lines_with(SOURCE, "// uninitialised")
    assert only_finding(fuzz("in_place_race"))["check"] == "race"


def test_a_finding_says_when_it_needs_fusing(replay):
    assert only_finding(replay("fused", *EMULATED))["needs_fusing"]
    assert not only_finding(replay("far", *EMULATED))["needs_fusing"]


def test_lines_that_were_never_reached_are_listed(fuzz, tmp_path):
    result = fuzz("right", "--markdown=report.md")
    (lines,) = (f for f in result.report["targets"][0]["lines"] if f["file"].endswith(SOURCE.name))
    (never,) = lines_with(SOURCE, "// never reached")
    assert never in lines["unreached"]
    assert not set(lines["unreached"]) & set(lines_with(SOURCE, "// race"))
    assert f"{never}, " in result.stdout
    assert f"({len(lines['unreached'])} of {lines['code']} lines)" in result.stdout
    assert "never reached" in (tmp_path / "report.md").read_text()


def test_device_code_guides_the_engine(fuzz):
    result = fuzz("right", "--engine=guided", cases=40)
    if "libFuzzer" in result.stderr:
        pytest.skip("this build has no guided engine")
    assert "code edges" in result.stdout


def test_what_is_unsupported_is_no_finding_and_no_green_report(fuzz, tmp_path):
    result = fuzz("unsupported", "--junit=report.xml", cases=500)
    assert (result.returncode, result.report["findings"]) == (3, [])
    assert result.report["judged"] > 0
    assert "cudaMallocArray" in result.stderr
    assert "cudaMallocArray" in result.report["error"]
    assert "<error" in (tmp_path / "report.xml").read_text()


def test_a_real_runtime_that_was_loaded_earlier_is_named(replay, toy, monkeypatch):
    (line,) = (line for line in run("ldd", toy).splitlines() if "libcudart" in line)
    if "not found" in line:
        pytest.skip("the CUDA runtime is not on the search path")
    monkeypatch.setenv("LD_PRELOAD", line.split()[2])
    result = replay("right", *EMULATED)
    assert (result.returncode, "LD_PRELOAD" in result.stderr) == (3, True), result.stderr


@pytest.mark.parametrize("after", ["right", "in_place"])
def test_verify_times_on_a_gpu(kernfuzz, toy, gpu, after):
    sides = ["--before", f"{toy}:right", "--after", f"{toy}:{after}", "--device=gpu"]
    result = kernfuzz("verify", *sides, "--cases=10", "--seed=1", "--jobs=1", "--rounds=12")
    if "no Google Benchmark" in result.stdout:
        pytest.skip("this build cannot measure speed")
    assert result.returncode == 0, result.stdout + result.stderr
    assert 0 < result.report["speed"][0]["before_seconds"] < 1


def test_verify_compares_the_emulator_with_a_gpu(kernfuzz, toy, gpu):
    sides = ["--before-device=gpu", "--after-device=emulated"]
    result = kernfuzz("verify", f"{toy}:right", *sides, "--cases=30", "--seed=1", "--jobs=1")
    assert result.returncode == 0, result.stdout + result.stderr
    assert (result.report["before_device"], result.report["after_device"]) == ("gpu", "emulated")
    assert result.report["accuracy"][0]["cases"] > 20
    assert result.report["speed"] == []


RACE_REPORT = 'echo "========= Error: Race reported"; exit $found'
# NumPy stands for a framework that has found a GPU.
ON_A_GPU = """
    from kernfuzz._frameworks import with_numpy
    with_numpy.gpu_name = lambda: "stand-in GPU"
    mine = kernfuzz.target("softmax", framework="numpy", devices=["gpu"])(softmax)
"""


@pytest.fixture
def stand_in_sanitizer(tmp_path, monkeypatch):
    """Returns the file that gets its arguments."""
    (tmp_path / "bin").mkdir()
    shutil.copy(ROOT / "tests/support/stand_in_sanitizer.sh", tmp_path / "bin/compute-sanitizer")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("SANITIZER_LOG", str(tmp_path / "arguments"))
    return tmp_path / "arguments"


@pytest.mark.parametrize("language", ["cuda", "python"])
@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("", 0),
        (RACE_REPORT, 1),
        ("echo ========= broken; exit 255", 3),
        ("echo ========= broken; kill -SEGV $$", 3),
        ("echo ========= Internal Sanitizer Error; exit $found", 3),
    ],
)
@pytest.mark.usefixtures("gpu", "stand_in_sanitizer")
def test_only_a_sanitizers_exit_0_is_clean(
    kernfuzz, replay, tmp_path, monkeypatch, language, ending, code
):
    monkeypatch.setenv("SANITIZER_ENDING", ending)
    option = "--compute-sanitizer=racecheck"
    if language == "cuda":
        result = replay("right", option)
    else:
        result = kernfuzz("replay", write(tmp_path, ON_A_GPU), write_case(tmp_path), option)
    assert result.returncode == code, result.stdout + result.stderr
    assert ("=========" in result.stdout + result.stderr) == (code != 0)


@pytest.mark.usefixtures("gpu", "stand_in_sanitizer")
def test_a_sanitizer_that_never_answers_is_no_finding(replay):
    result = replay("endless", "--compute-sanitizer=memcheck", "--timeout=0.01s")
    assert (result.returncode, "did not finish in time" in result.stderr) == (3, True)


def test_memcheck_gets_padding_and_initcheck_no_poison(replay, gpu, stand_in_sanitizer):
    assert only_finding(replay("idle", "--compute-sanitizer=memcheck"))["check"] == "unwritten"
    assert "--padding" in stand_in_sanitizer.read_text()
    assert only_finding(replay("idle", "--compute-sanitizer=initcheck"))["check"] != "unwritten"
    assert "--check-api-memory-access no" in stand_in_sanitizer.read_text()
    assert replay("right", "--compute-sanitizer=initcheck").returncode == 0


@pytest.mark.parametrize("name", ["greedy", "greedy_exit"])
def test_too_little_device_memory_is_no_finding(replay, device, name):
    result = replay(name, "--device", device)
    assert (result.returncode, "this machine" in result.stderr) == (3, True), result.stdout


def test_a_static_runtime_that_the_driver_cannot_serve_is_no_finding(
    kernfuzz, tmp_path, gpu, stand_in_driver
):
    if not stand_in_driver:
        pytest.skip("a real driver would serve it")
    plugin = build_plugin(ROOT / "tests/support/racing_kernels.cu", tmp_path / "static.so")
    result = kernfuzz("replay", f"{plugin}:harmless", write_case(tmp_path, "rms_norm"))
    assert (result.returncode, "CUDA says" in result.stderr) == (3, True), result.stdout


def test_compute_sanitizer_has_the_last_word(replay, gpu, stand_in_driver, request, monkeypatch):
    if stand_in_driver:
        request.getfixturevalue("stand_in_sanitizer")
    elif not shutil.which("compute-sanitizer"):
        pytest.skip("there is no compute-sanitizer")
    else:
        finding = only_finding(replay("two_overruns", "--compute-sanitizer=memcheck"))
        assert f"toy_kernels.cu:{lines_with(SOURCE, '// overrun')[0]}" in finding["detail"]
    result = replay("right", "--compute-sanitizer=racecheck")
    assert result.returncode == 0, result.stdout + result.stderr
    monkeypatch.setenv("SANITIZER_ENDING", RACE_REPORT)
    finding = only_finding(
        replay("right" if stand_in_driver else "race", "--compute-sanitizer=racecheck")
    )
    assert (finding["check"], "Race reported" in finding["detail"]) == ("race", True)
    assert replay("right", "--compute-sanitizer=memcheck", *EMULATED).returncode == 3


@pytest.mark.parametrize("form", ["pytest", "gtest"])
def test_a_test_that_replays_fails_on_the_fault_alone(kernfuzz, toy, tmp_path, form, monkeypatch):
    (tmp_path / "case.json").write_text(json.dumps(CASE))
    file = {"pytest": "test_it.py", "gtest": "test_it.cpp"}[form]
    result = kernfuzz(
        "export", f"{toy}:race", "case.json", "--as", form, "--out", file, "--replay", *EMULATED
    )
    assert result.returncode == 0, result.stderr
    if form == "gtest":
        program = build_gtests(tmp_path / "tests", {"it": (tmp_path / file).read_text()})
    for passes in [False, True]:
        assert passes == (
            python_passes(tmp_path / file) if form == "pytest" else gtest_passes(program, "it")
        )
        monkeypatch.setenv("KERNFUZZ_TARGET", f"{toy}:right")


def test_a_finding_with_a_source_line_is_written_as_sarif(kernfuzz, toy, tmp_path):
    (tmp_path / "case.json").write_text(json.dumps(CASE))
    for name, lines in [("two_overruns", lines_with(SOURCE, "// overrun")[:1]), ("right", [])]:
        kernfuzz("replay", f"{toy}:{name}", "case.json", "--sarif", "r.sarif", *EMULATED)
        (log,) = json.loads((tmp_path / "r.sarif").read_text())["runs"]
        places = [result["locations"][0]["physicalLocation"] for result in log["results"]]
        assert [place["region"]["startLine"] for place in places] == lines
        assert all(place["artifactLocation"]["uri"] == SOURCE.as_uri() for place in places)
        assert log["invocations"] == [{"executionSuccessful": True}]
