"""Exit code 0 means that all that was asked for was tested, and every report says the same."""

import json
import signal
import subprocess
import time
from xml.etree import ElementTree

import pytest
from conftest import BUILD, CORPUS, PROGRAM, TOY
from python_support import fuzz, write, write_case

pytest.importorskip("numpy")

FORMATS = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
SMALL = 'sizes={"rows": {"max": 8}, "width": {"max": 40}}'
KERNELS = f"""
    def declare(**more):
        return kernfuzz.target("softmax", framework="numpy", {SMALL}, **more)

    def unless(refused, x):
        if refused:
            raise kernfuzz.Refusal("not this one")
        return softmax(x)

    @declare()
    def good(x):
        return softmax(x)

    @declare()
    def mostly_refuses(x):
        return unless(x.shape[-1] % 16 != 2, x)

    @declare()
    def sometimes_refuses(x):
        return unless(x.shape[-1] % 2 == 0, x)

    @declare(dtypes=["fp32", "fp16"])
    def no_half(x):
        return unless(x.dtype == np.float16, x)

    @declare(dtypes=["fp32", "fp16"])
    def both(x):
        return softmax(x).astype(x.dtype)
"""
FORWARD_ONLY = r"""
#include <cmath>
#include <kernfuzz/target.hpp>
KERNFUZZ_TARGET("k", R"({"op": "softmax", "dtypes": ["fp32"], "backward": true,
                         "sizes": {"width": {"max": 1}}})", call) {
  if (call.input("grad_out")) throw kernfuzz::Refusal("no backward pass yet");
  float* out = call.output("out");
  const float* x = call.input("x");
  for (long i = 0; i < call.input("x").size(0); ++i)
    out[i] = x[i] != x[i] ? x[i] : x[i] > -INFINITY;
}
"""


@pytest.fixture(autouse=True)
def kernels(tmp_path):
    write(tmp_path, KERNELS, "k.py")


def assert_shown(result, folder, outcome, words, allowed=False):
    """In the exit code, on the terminal and in all four files."""
    code = 0 if allowed else {"passed": 0, "failed": 1, "incomplete": 3}[outcome]
    assert (result.returncode, result.report["outcome"]) == (code, outcome), result.stdout
    suites = ElementTree.parse(folder / "r.xml").getroot()
    assert (suites.get("errors") != "0", suites.get("failures") != "0") == (code == 3, code == 1)
    markdown = (folder / "r.md").read_text(encoding="utf-8")
    assert markdown[3] == {"passed": "✅", "failed": "❌", "incomplete": "⚠"}[outcome]
    page = (folder / "r.html").read_text(encoding="utf-8")
    assert f'<header class="{outcome.replace("incomplete", "untested")}"' in page
    lists = " ".join(result.report["untested"] + result.report["notes"])
    terminal = result.stdout + result.stderr
    for text in (terminal, lists, "".join(suites.itertext()), markdown.replace("`", ""), page):
        assert words in text


def compare(kernfuzz, target, *options):
    sides = ("--before", target, "--after", target)
    return kernfuzz("verify", *sides, "--cases", 60, "--seed", 1, "--no-speed", *options)


@pytest.mark.parametrize("command", [fuzz, compare])
@pytest.mark.parametrize(
    ("name", "words"),
    [("mostly_refuses", "over three quarters"), ("no_half", "fp16 was never judged")],
)
def test_what_is_refused_is_not_tested(kernfuzz, tmp_path, command, name, words):
    assert_shown(command(kernfuzz, f"k.py:{name}", *FORMATS), tmp_path, "incomplete", words)
    result = command(kernfuzz, f"k.py:{name}", *FORMATS, "--allow-incomplete")
    assert_shown(result, tmp_path, "incomplete", words, allowed=True)


def test_a_declared_backward_pass_must_be_judged(kernfuzz, tmp_path):
    (tmp_path / "k.cpp").write_text(FORWARD_ONLY)
    result = fuzz(kernfuzz, "k.cpp", *FORMATS)
    assert_shown(result, tmp_path, "incomplete", "the backward pass was never judged")
    result = kernfuzz("fuzz", "k.cpp", "--without", "backward", "--time", "50ms", "--jobs", 1)
    assert (result.returncode, result.report["notes"]) == (0, [])


def test_some_refusals_and_what_was_aimed_away_leave_a_run_complete(kernfuzz):
    for arguments in (["k.py:sometimes_refuses"], ["k.py:no_half", "--dtype", "fp32"]):
        result = fuzz(kernfuzz, *arguments)
        assert (result.returncode, result.report["notes"]) == (0, [])


def test_a_dtype_that_was_not_reached_is_untested_only_if_the_time_ran_out(kernfuzz, tmp_path):
    result = fuzz(kernfuzz, "k.py:both", *FORMATS, cases=1)
    assert_shown(result, tmp_path, "passed", "--cases ended the run after 1 case")
    result = kernfuzz("fuzz", "k.py:both", "--time", "0.001ms", "--seed", 1, *FORMATS)
    assert_shown(result, tmp_path, "incomplete", "the time ran out")


def test_nothing_judged_is_never_allowed(kernfuzz):
    assert fuzz(kernfuzz, f"{TOY}:refuses", "--allow-incomplete").returncode == 3


def test_a_failure_outranks_what_was_not_tested(kernfuzz, tmp_path):
    result = fuzz(kernfuzz, f"{TOY}:refuses", f"{TOY}:throws", "--allow-incomplete", *FORMATS)
    assert (result.returncode, result.report["outcome"]) == (1, "failed")
    assert "not one case was judged" in result.report["untested"][0]


def test_an_absent_target_of_a_file_is_not_tested_and_the_others_are(kernfuzz, tmp_path):
    source = """
        @target
        def here(x):
            return softmax(x)

        @kernfuzz.target("softmax", framework="numpy", devices=["gpu"])
        def elsewhere(x):
            return x
    """
    name = write(tmp_path, source)
    options = ("--device", "cpu", *FORMATS)
    for arguments in (
        ["fuzz", name, "--cases=5", "--jobs=1"],
        ["fuzz", f"{name}:elsewhere", f"{name}:here", "--cases=5", "--jobs=1"],
        ["replay", name, write_case(tmp_path)],
        ["verify", "--before", name, "--after", name, "--cases=5", "--jobs=1", "--no-speed"],
    ):
        result = kernfuzz(*arguments, *options)
        assert_shown(result, tmp_path, "incomplete", "mine.py:elsewhere is absent")
        assert result.report["targets"][0]["judged"] > 0
    assert fuzz(kernfuzz, f"{name}:here", *options, cases=5).returncode == 0


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGTERM, 3), (signal.SIGKILL, -9)])
def test_a_run_that_is_stopped_leaves_no_pass_behind(kernfuzz, tmp_path, stop, code):
    assert fuzz(kernfuzz, f"{TOY}:correct", *FORMATS).returncode == 0
    page = tmp_path / "r.html"
    command = [PROGRAM, "fuzz", f"{TOY}:correct", "--time=1h", "--json=report.json", *FORMATS]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        while "incomplete" not in page.read_text() and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.3)
        process.send_signal(stop)
    assert process.returncode == code
    assert json.loads((tmp_path / "report.json").read_text())["outcome"] == "incomplete"
    assert 'errors="0" time' not in (tmp_path / "r.xml").read_text()


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["fuzz", "broken.py"], 3, "SyntaxError"),
        (["fuzz", "k.py", "--cases", "many"], 2, "is not a whole number"),
        (["fuzz", "k.py", "--no-such-option"], 2, "--no-such-option"),
        (["replay", "k.py", "lost.json"], 2, "lost.json"),
        (["verify", "--before", "k.py:good"], 2, "name two targets"),
    ],
)
def test_an_early_end_replaces_the_last_reports(kernfuzz, tmp_path, arguments, code, words):
    (tmp_path / "broken.py").write_text("def (")
    assert fuzz(kernfuzz, f"{TOY}:correct", *FORMATS).returncode == 0
    assert kernfuzz(*arguments, *FORMATS).returncode == code
    for name in ("r.xml", "r.md", "r.html"):
        assert words in (tmp_path / name).read_text(encoding="utf-8")
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("errors") == "1"


def test_a_corpus_that_is_not_there_was_not_replayed(kernfuzz, tmp_path):
    result = compare(kernfuzz, f"{TOY}:correct", "--corpus", "corpsu", *FORMATS)
    assert_shown(result, tmp_path, "incomplete", "the corpus corpsu does not exist")
    assert result.report["verdict"] == "incomplete"
    assert not (tmp_path / "corpsu").exists()


@pytest.mark.parametrize(
    ("check", "output", "code"),
    [
        ("non_finite", "out", 0),
        ("crash", "", 0),
        ("mismatch", "out", 3),
        ("non_finite", "grad_x", 3),
        ("race", "", 3),
        (None, None, 3),
    ],
)
def test_an_ill_conditioned_case_is_judged_only_for_a_check_that_was_made(
    kernfuzz, tmp_path, check, output, code
):
    source = """
        @kernfuzz.target("layer_norm", framework="numpy", precision={"lanes": 1})
        def zeros(x, eps):
            return 0 * x
    """
    case = json.loads((CORPUS / "layer_norm/near-constant-row.json").read_text())
    case |= {"dtype": "fp32", "finding": {"target": "t", "check": check, "output": output}}
    case["tensors"] = {"x": {"shape": [1, 64], "values": [2.0**20] * 62 + [2.0**20 + 0.125] * 2}}
    del case["saved_for"]
    if check is None:
        del case["finding"]
    (tmp_path / "case.json").write_text(json.dumps(case))
    assert kernfuzz("replay", write(tmp_path, source), "case.json").returncode == code


@pytest.mark.skipif(not (BUILD / "lib/kernfuzz/cpu.so").exists(), reason="this build has no cpu.*")
def test_a_case_that_a_person_wrote_can_say_what_it_was_saved_for(kernfuzz, tmp_path):
    kernfuzz("corpus", "merge", CORPUS / "layer_norm/near-constant-row.json", "--corpus", "copy")
    result = kernfuzz("replay", "cpu.layer_norm", "copy")
    assert (result.returncode, result.report["judged"]) == (0, 1)
    case = json.loads((CORPUS / "layer_norm/near-constant-row.json").read_text())
    (tmp_path / "typo.json").write_text(json.dumps(case | {"saved_for": {"check": "nan"}}))
    assert "saved_for.check" in kernfuzz("show", "typo.json").stderr


def test_files_that_a_declaration_rules_out_are_noted_and_refused_ones_count(kernfuzz, tmp_path):
    (tmp_path / "cases").mkdir()
    write_case(tmp_path, name="cases/taken.json", x=[1, 2])
    for rows in range(9, 15):
        write_case(tmp_path, name=f"cases/tall-{rows}.json", x=[rows, 2])
    result = kernfuzz("replay", "k.py:mostly_refuses", "cases", *FORMATS)
    assert_shown(result, tmp_path, "passed", "rules out 6 files")
    for width in range(3, 7):
        write_case(tmp_path, name=f"cases/wide-{width}.json", x=[1, width])
    result = kernfuzz("replay", "k.py:mostly_refuses", "cases", *FORMATS)
    assert_shown(result, tmp_path, "incomplete", "4 of 5")


def test_linked_folders_are_followed_once_and_a_dangling_link_is_an_error(kernfuzz, tmp_path):
    for folder in ("cases", "elsewhere"):
        (tmp_path / folder).mkdir()
        write_case(tmp_path, "rms_norm", f"{folder}/a.json")
    (tmp_path / "cases/linked").symlink_to("../elsewhere")
    (tmp_path / "cases/again").symlink_to("../elsewhere")
    (tmp_path / "elsewhere/back").symlink_to("../cases")
    assert kernfuzz("replay", f"{TOY}:correct", "cases").report["judged"] == 2
    (tmp_path / "cases/unmounted").symlink_to("../nowhere")
    result = kernfuzz("replay", f"{TOY}:correct", "cases")
    assert result.returncode == 2
    assert "cases/unmounted" in result.stderr


def test_a_known_entry_for_no_target_of_the_run_is_noted(kernfuzz, tmp_path):
    entry = {"target": "renamed.kernel", "check": "crash", "output": "", "needs": [], "reason": "r"}
    entry["case"] = write_case(tmp_path, "rms_norm")
    (tmp_path / "known.json").write_text(json.dumps({"format": 1, "known": [entry]}))
    result = fuzz(kernfuzz, f"{TOY}:correct", "--known", "known.json", *FORMATS)
    assert_shown(result, tmp_path, "passed", "no target of this run, but renamed.kernel")
