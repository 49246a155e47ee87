"""The JUnit, Markdown and HTML reports."""

import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from conftest import BUILD, CORPUS, TOY

FORMATS = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
NAME = "<script>alert(1)</script>&\"'|`@everyone [a](b) #1 ]]>"
REASON = "</pre><img src=x>\n```\n# heading | @someone https://example.invalid \x01\x1b[2J"
AWKWARD_KERNEL = f"""
#include <kernfuzz/target.hpp>
KERNFUZZ_TARGET(R"-({NAME})-", R"({{"op": "rms_norm", "dtypes": ["fp32"]}})", call) {{
  const std::string reason = {json.dumps(REASON)} "\\xef\\xbf\\xbf\\xff";
  if (call.input("x").size(0) > 1) throw kernfuzz::Refusal(reason);
  throw std::runtime_error(reason);
}}
""".replace("\\u0001", "\\001").replace("\\u001b", "\\033")

needs_faulty = pytest.mark.skipif(
    not (BUILD / "lib/kernfuzz/faulty.so").exists(), reason="this build has no faulty.*"
)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements = []
        self.text = ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def cells(self):
        return [attrs["class"] for tag, attrs in self.elements if tag == "rect"]


def outside_code(markdown):
    """What a CommonMark renderer would not show as code."""
    markdown = re.sub(r"(?ms)^(`{3,})text\n.*?\n\1`*$", "", markdown)
    return re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", markdown)


def junit_results(path):
    root = ElementTree.parse(path).getroot()
    for suite in [root, *root]:
        assert int(suite.get("tests")) == len(suite.findall(".//testcase"))
        assert int(suite.get("failures")) == len(suite.findall(".//failure"))
        assert int(suite.get("errors")) == len(suite.findall(".//error"))
    return [case[0] for case in root.iter("testcase")]


def test_names_and_error_text_stay_text(kernfuzz, tmp_path):
    (tmp_path / "awkward.cpp").write_text(AWKWARD_KERNEL)
    assert kernfuzz("fuzz", "awkward.cpp", "--cases", 8, "--seed", 1, *FORMATS).returncode == 1

    failure = junit_results(tmp_path / "r.xml")[0]
    assert failure.tag == "failure"
    assert NAME in failure.text
    assert "</pre><img src=x>" in failure.text

    page = Page(tmp_path / "r.html")
    assert NAME in page.text
    assert "</pre><img src=x>" in page.text
    assert not [
        tag for tag, attrs in page.elements if tag == "script" or {"src", "href"} & set(attrs)
    ]

    markdown = (tmp_path / "r.md").read_text(encoding="utf-8")
    assert NAME in markdown
    for live in ["@", "<script", "<img", "](", "#1", "# heading", "https:", "\x01", "\x1b"]:
        assert live not in outside_code(markdown)
    table = [line for line in markdown.splitlines() if line.startswith("|")]
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table}) == 1


@needs_faulty
def test_the_page_draws_the_mask_and_the_errors_beside_the_values(kernfuzz, tmp_path):
    tensors = {name: {"shape": [1, 1, 3, 1], "values": [1, 1, 1]} for name in "qkv"}
    tensors["key_mask"] = {"shape": [1, 3], "rows": ["011"]}
    case = {"format": 1, "op": "attention", "dtype": "fp32", "params": {"causal": "top_left"}}
    (tmp_path / "case.json").write_text(json.dumps(case | {"tensors": tensors}))
    result = kernfuzz("replay", "faulty.empty_row_nan", "case.json", *FORMATS)
    assert result.returncode == 1
    page = Page(tmp_path / "r.html")
    mask = ["empty"] * 3 + ["masked", "seen", "masked"] + ["masked", "seen", "seen"]
    assert page.cells() == [*mask, "broken", "fine", "fine"]
    assert "[0,0,0,0]0NaN" in page.text
    assert "kernfuzz replay faulty.empty_row_nan case.json" in page.text
    missed, reached = re.search(
        r"(?s)not tested.\s*missed(.*?)reached(.*?)sizes", page.text
    ).groups()
    assert "a window" in missed
    assert "a query with no key 1" in reached


def test_a_clean_run_passes_and_one_that_judged_nothing_is_an_error(kernfuzz, tmp_path):
    for name, code, tag in [("correct", 0, "system-out"), ("refuses", 3, "error")]:
        assert kernfuzz("fuzz", f"{TOY}:{name}", "--cases", 20, *FORMATS).returncode == code
        assert [result.tag for result in junit_results(tmp_path / "r.xml")] == [tag]
        assert "0 findings in 20 cases" in (tmp_path / "r.md").read_text(encoding="utf-8")


def test_verify_fails_what_is_new_and_skips_what_is_shared(kernfuzz, tmp_path):
    before, after = (
        f"{BUILD}/tests/patched.so:{name}" for name in ("one_pass", "one_pass_and_bias_dropped")
    )
    options = ("--cases", 60, "--seed", 1, "--no-speed", *FORMATS)
    report = kernfuzz("verify", "--before", before, "--after", after, *options).report
    tags = [result.tag for result in junit_results(tmp_path / "r.xml")]
    assert tags.count("failure") == len(report["findings"]) > 0
    assert tags.count("skipped") == len(report["shared"]) > 0
    for text in [(tmp_path / "r.md").read_text(encoding="utf-8"), Page(tmp_path / "r.html").text]:
        for part in ["reject", "Newly failing", "shared by both", "Accuracy", "passes this case"]:
            assert part in text


def test_known_findings_are_skipped_and_fixed_ones_are_named(kernfuzz, tmp_path):
    target = f"{TOY}:skips_a_row"
    for name, rows in [("failing.json", 7), ("passing.json", 2)]:
        case = {
            "format": 1,
            "op": "rms_norm",
            "dtype": "fp32",
            "tensors": {"x": {"shape": [rows, 1]}},
        }
        (tmp_path / name).write_text(json.dumps(case))
    entry = {"target": target, "check": "unwritten", "output": "out", "needs": ["rows>=7"]}
    entries = [
        entry | {"case": "failing.json", "reason": "will not fix"},
        entry
        | {"case": "passing.json", "reason": "mended since", "check": "mismatch", "needs": []},
    ]
    (tmp_path / "known.json").write_text(json.dumps({"format": 1, "known": entries}))
    result = kernfuzz("replay", target, "failing.json", "--known", "known.json", *FORMATS)
    assert result.returncode == 0, result.stderr
    assert "1 finding (1 known)" in result.stdout
    assert result.report["findings"][0]["reason"] == "will not fix"
    assert [fixed["reason"] for fixed in result.report["fixed"]] == ["mended since"]
    tags = [result.tag for result in junit_results(tmp_path / "r.xml")]
    assert tags == ["skipped", "system-out", "system-out"]
    files = [(tmp_path / name).read_text(encoding="utf-8") for name in FORMATS[1::2]]
    for text in [result.stdout, *files]:
        assert "will not fix" in text
        assert "mended since" in text


@needs_faulty
def test_markdown_fits_in_a_comment_however_many_findings_there_are(kernfuzz, tmp_path):
    case = CORPUS / "attention/mha-empty-row.json"
    result = kernfuzz("replay", "faulty.empty_row_nan", *[case] * 150, "--markdown", "r.md")
    markdown = (tmp_path / "r.md").read_text(encoding="utf-8")
    left_out = int(re.search(r"Left out for lack of room: (\d+) findings", markdown)[1])
    assert markdown.count("```text") + left_out == len(result.report["findings"]) == 150
    assert len(markdown) < 65536


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--html", "."], "--html needs a file"),
        (["--junit", "r", "--html", "./r"], "--junit and --html cannot both write it"),
    ],
)
def test_a_report_that_cannot_be_written_is_refused_before_the_run(kernfuzz, options, message):
    result = kernfuzz("fuzz", f"{TOY}:correct", *options)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@needs_faulty
def test_evidence_is_printed_on_request_and_the_page_draws_the_original_too(kernfuzz, tmp_path):
    arguments = ["fuzz", "faulty.empty_row_nan", "--cases", 40, "--seed", 1, "--jobs", 1]
    brief, verbose = kernfuzz(*arguments, "--html", "r.html"), kernfuzz(*arguments, "--verbose")
    labels = [re.findall(r"(?m)^  ([a-z ]+):", result.stdout) for result in (brief, verbose)]
    assert labels[0][:2] == ["where", "likely"]
    assert set(labels[1]) - set(labels[0]) >= {"not", "input", "seen", "history"}
    text = Page(tmp_path / "r.html").text
    assert all(phrase in text for phrase in brief.report["findings"][0]["not"])
    original, shrunk = text[text.index("As it was found") :].split("Shrunk: ")[:2]
    assert "Error over bound in out" in original
    assert "Error over bound in out" in shrunk
