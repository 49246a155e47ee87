"""Which of the emulator's faults are one finding, which are two, and which are only listed."""

import pytest
from conftest import ROOT, needs_nvcc
from cuda_support import EMULATED, build_plugin, lines_with, only_finding
from python_support import assert_clean, fuzz

pytestmark = needs_nvcc
SOURCE = ROOT / "tests/support/helper_kernels.cu"


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    flags = ["-std=c++17", "-cudart=shared", "-arch=sm_80", "-lineinfo"]
    return build_plugin(SOURCE, tmp_path_factory.mktemp("cuda") / "helpers.so", *flags)


def test_one_call_that_faults_on_several_lines_of_a_helper_is_one_finding(kernfuzz, plugin):
    site = only_finding(fuzz(kernfuzz, f"{plugin}:one_call", *EMULATED))["site"]
    assert site["line"] in lines_with(SOURCE, "// in a helper")
    assert [site["kernel_line"]] == lines_with(SOURCE, "// first call")


def test_two_calls_that_fault_on_one_line_of_a_helper_are_two_findings(kernfuzz, plugin):
    findings = fuzz(kernfuzz, f"{plugin}:two_calls", *EMULATED).report["findings"]
    calls = lines_with(SOURCE, "// first call") + lines_with(SOURCE, "// second call")
    assert sorted(finding["site"]["kernel_line"] for finding in findings) == calls
    assert len({finding["site"]["line"] for finding in findings}) == 1


def test_a_race_whose_value_is_dropped_is_listed_and_passes(kernfuzz, plugin):
    result = fuzz(kernfuzz, f"{plugin}:dropped_race", *EMULATED)
    assert_clean(result)
    (race,) = result.report["targets"][0]["harmless_races"]
    assert (race["variable"], [race["site"]["line"]]) == ("slot", lines_with(SOURCE, "// reuse"))
    assert "harmless race at " in result.stdout


def test_a_list_that_accepts_a_race_stays_green_once_it_is_harmless(kernfuzz, plugin, tmp_path):
    result = fuzz(kernfuzz, f"{plugin}:used_race", *EMULATED)
    (race,) = [finding for finding in result.report["findings"] if finding["check"] == "race"]
    assert result.report["targets"][0]["harmless_races"] == []
    kernfuzz("corpus", "accept", race["case"], "--known=known.json", "--reason=harmless")
    for file in (tmp_path / "known.json", tmp_path / race["case"]):
        file.write_text(file.read_text().replace("used_race", "dropped_race"))
    result = fuzz(kernfuzz, f"{plugin}:dropped_race", *EMULATED, "--known=known.json")
    assert_clean(result)
    assert len(result.report["fixed"]) == 1


def test_a_host_pointer_is_given_as_the_cause(kernfuzz, plugin):
    result = fuzz(kernfuzz, f"{plugin}:host_pointer", *EMULATED)
    finding = only_finding(result)
    assert (finding["check"], finding["cause"]) == ("out_of_bounds", "host_pointer")
