"""A fault that does not end the call is reported beside whatever else is wrong with it."""

import json
from importlib.util import find_spec

import pytest
from conftest import ROOT, needs_nvcc
from cuda_support import EMULATED, build_plugin
from python_support import framework, fuzz, write, write_case


@pytest.fixture(scope="module")
def racing(tmp_path_factory):
    source, plugin = ROOT / "tests/support/racing_kernels.cu", tmp_path_factory.mktemp("cuda")
    flags = ["-std=c++17", "-cudart=shared", "-arch=sm_80", "-lineinfo"]
    return build_plugin(source, plugin / "racing.so", *flags)


def symptoms_of(result):
    assert result.returncode == 1, result.stdout + result.stderr
    findings = result.report["findings"]
    return sorted((s["check"], s["output"]) for f in findings for s in [f, *f["also"]])


@needs_nvcc
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("harmless", [("race", "flag")]),
        ("doubled", [("mismatch", "out"), ("race", "flag")]),
        ("both_then_out_of_bounds", [("out_of_bounds", "out"), ("race", "flag"), ("race", "flag")]),
    ],
)
def test_a_call_runs_on_after_a_race(kernfuzz, racing, tmp_path, name, expected):
    case = write_case(tmp_path, "rms_norm")
    assert symptoms_of(kernfuzz("replay", f"{racing}:{name}", case, *EMULATED)) == expected


@needs_nvcc
def test_a_second_symptom_with_no_output_is_named_by_its_kind(kernfuzz, racing, tmp_path):
    case = write_case(tmp_path, "rms_norm")
    result = kernfuzz("replay", f"{racing}:then_deadlock", case, *EMULATED)
    assert "also: divergent barrier at " in " ".join(result.stdout.split())


@needs_nvcc
def test_races_in_two_kernels_through_one_helper_are_two_findings(kernfuzz, racing):
    findings = fuzz(kernfuzz, f"{racing}:by_width", *EMULATED).report["findings"]
    assert sorted(finding["site"]["kernel"] for finding in findings) == ["narrow", "wide"]


@needs_nvcc
def test_shrinking_stays_in_the_kernel_that_raced(kernfuzz, racing, tmp_path):
    findings = fuzz(kernfuzz, f"{racing}:by_width", *EMULATED, "--size=width=90").report["findings"]
    (wide,) = [finding for finding in findings if finding["site"]["kernel"] == "wide"]
    assert json.loads((tmp_path / wide["case"]).read_text())["tensors"]["x"]["shape"][1] >= 40


@pytest.mark.skipif(find_spec("torch") is None, reason="no PyTorch")
def test_a_triton_kernel_runs_on_after_a_race(kernfuzz, tmp_path, monkeypatch):
    source = """
        import kernfuzz, torch, triton, triton.language as tl

        @triton.jit
        def racing(out):
            index = tl.arange(0, 64)
            race: tl.constexpr = (
                "{ .shared .b32 flag; st.shared.b32 [flag], $1; ld.shared.b32 $0, [flag]; }"
            )
            any_index = tl.inline_asm_elementwise(race, "=r,r", [index], tl.int32, False, 1)
            tl.store(out + index, 7 + any_index.to(tl.float32), index < 6)

        @kernfuzz.target("softmax", backward=False)
        def mine(x):
            out = torch.empty_like(x)
            racing[(1,)](out, num_warps=2)
            return out
    """
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    options = [write_case(tmp_path), *EMULATED, "--python", framework("triton")]
    result = kernfuzz("replay", write(tmp_path, source, prelude=""), *options)
    assert symptoms_of(result) == [("mismatch", "out"), ("race", "flag")]


def test_a_changed_input_hides_neither_an_overrun_nor_a_wrong_output(kernfuzz, tmp_path):
    source = """
        @target
        def careless(x):
            out = 2 * softmax(x)
            np.lib.stride_tricks.as_strided(x, [x.size + 1], [x.itemsize])[:] = 7
            return out
    """
    result = kernfuzz("replay", write(tmp_path, source), write_case(tmp_path))
    checks = [check for check, _ in symptoms_of(result)]
    assert checks == ["input_modified", "mismatch", "out_of_bounds"]
