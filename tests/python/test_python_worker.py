"""How Python targets load, fail and are debugged. These use NumPy, which starts fastest."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import PROGRAM
from python_support import assert_clean, fuzz, write, write_case

pytest.importorskip("numpy")


def only_finding(result):
    assert result.returncode == 1, result.stdout + result.stderr
    (finding,) = result.report["findings"]
    return finding


def test_an_exception_is_a_shrunk_finding_with_its_traceback(kernfuzz, tmp_path):
    source = """
        @target
        def mine(x):
            if x.shape[-1] > 4:
                raise KeyError("no tile")
            return softmax(x)
    """
    finding = only_finding(fuzz(kernfuzz, write(tmp_path, source)))
    assert (finding["target"], finding["check"]) == ("mine.py:mine", "crash")
    assert finding["needs"] == ["width>=5"]
    assert "KeyError: 'no tile'" in finding["detail"]
    assert 'mine.py", line' in finding["detail"]
    assert "_worker" not in finding["detail"]


@pytest.mark.parametrize(
    ("mistake", "check"),
    [
        ("os.abort()", "crash"),
        ("x.flat[0] = 1 if x.flat[0] == 0 else 0", "input_modified"),
        ("return softmax(x) + 1", "mismatch"),
    ],
)
def test_a_failure_amid_a_batch_is_put_down_to_its_own_case(kernfuzz, tmp_path, mistake, check):
    """A neighbour that took the blame would be a second finding, which does not repeat."""
    source = f"""
        import os
        @target
        def mine(x):
            if x.shape[-1] > 40:
                {mistake}
            return softmax(x)
    """
    finding = only_finding(fuzz(kernfuzz, write(tmp_path, source), cases=400))
    assert (finding["check"], finding["needs"]) == (check, ["width>=41"])
    assert finding["failures"] > 1


@pytest.mark.parametrize(
    ("refuses", "error"),
    [("()", "kernfuzz.Refusal"), ("ValueError", "ValueError"), ('["too w.de"]', "KeyError")],
)
def test_a_declared_refusal_is_counted_and_is_no_finding(kernfuzz, tmp_path, refuses, error):
    source = f"""
        @kernfuzz.target("softmax", framework="numpy", refuses={refuses})
        def mine(x):
            if x.shape[-1] > 4:
                raise {error}("too wide")
            return softmax(x)
    """
    result = fuzz(kernfuzz, write(tmp_path, source))
    assert_clean(result)
    assert result.report["refused"] > 0
    assert "too wide" in result.stdout


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_library", "No module named 'no_such_library'"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("", "defines no target"),
        ("@target\ndef f(x, maks=None): ...", 'did you mean "mask"'),
        ("@target\ndef f(mask): ...", 'lacks the parameter "x"'),
        ("@target\ndef f(x, **more): ...", "name each parameter"),
        ("@target\ndef f(x): ...\n@target\ndef f(x): ...", '2 targets are named "f"'),
        ("@target\ndef f(x):\n  import late_library", "No module named 'late_library'"),
        ("@kernfuzz.target\ndef f(x): ...", "name the op"),
        ("@target\nclass Mine: ...", "Mine is a class"),
        ("kernfuzz.target('rmsnorm')", 'did you mean "rms_norm"'),
        ("kernfuzz.target('softmax', outputs=['rstd'])(softmax)", 'unknown output "rstd"'),
        ("kernfuzz.target('rms_norm', outputs='residual_out')(softmax)", 'parameter "residual"'),
        ("kernfuzz.target('softmax', framework='jax', in_place={'out': 'x'})", "no in_place"),
        ("kernfuzz.target('softmax', dtype='fp32')", "dtype"),
        ("kernfuzz.target('softmax', takes=['log'])(softmax)", 'needs the parameter "log"'),
        ("kernfuzz.target('softmax', framework='numpy', dtypes='f32')(softmax)", "f32"),
    ],
)
def test_a_target_that_cannot_be_tested_is_exit_3_with_the_cause(kernfuzz, tmp_path, source, cause):
    result = fuzz(kernfuzz, write(tmp_path, source))
    assert result.returncode == 3
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("body", "check", "detail"),
    [
        ("return softmax(x)[:, :1]", "crash", "out has shape [2, 1], not [2, 3]"),
        ("softmax(x)", "crash", "it returned NoneType"),
        ("ctypes.string_at(0)", "crash", "in mine"),
        ("os._exit(7)", "crash", "exited with status 7"),
        ("while True: pass", "timeout", "in mine"),
        ("out = softmax(x); x[0, 0] += 1; return out", "input_modified", "its input x"),
        (
            "ctypes.string_at(x.ctypes.data + x.nbytes, 4)[0]; return softmax(x)",
            "out_of_bounds",
            "x",
        ),
        ("o = np.empty_like(x); o[:1] = softmax(x)[:1]; return o", "unwritten", "out[1,0]"),
        ("return {'out': softmax(x), 'mine': np.float32('nan')}", "non_finite", "mine"),
    ],
)
def test_a_crash_or_a_bad_result_is_named(kernfuzz, tmp_path, body, check, detail):
    file = write(tmp_path, f"import ctypes, os\n@target\ndef mine(x):\n    {body}")
    result = kernfuzz("replay", file, write_case(tmp_path), "--timeout", "0.3s")
    finding = only_finding(result)
    assert finding["check"] == check
    assert detail in finding["detail"]


@pytest.mark.nightly
def test_a_target_that_started_a_thread_still_crashes_and_shrinks(kernfuzz, tmp_path):
    source = """
        import ctypes, threading
        threading.Thread(target=threading.Event().wait, daemon=True).start()

        @kernfuzz.target("softmax", framework="numpy", sizes={"rows": 1, "width": [1, 2]})
        def mine(x):
            return softmax(x) if x.shape[-1] < 2 else ctypes.string_at(0)
    """
    finding = only_finding(fuzz(kernfuzz, write(tmp_path, source), cases=4))
    assert "Segmentation fault" in finding["detail"]


@pytest.mark.parametrize(
    ("work", "timeout"),
    [("subprocess.run(['sleep', '3'])", "0.5s"), ("time.sleep(1.5)", "1s")],
    ids=["a compiler that is seen at work", "one that is not"],
)
def test_compiling_for_a_new_shape_is_not_a_hang(kernfuzz, tmp_path, work, timeout):
    source = f"""
        import functools, subprocess, time

        @functools.cache
        def compile_once():
            {work}

        @target
        def mine(x):
            compile_once()
            return softmax(x)
    """
    file = write(tmp_path, source)
    assert_clean(kernfuzz("replay", file, write_case(tmp_path), "--timeout", timeout))


def test_print_and_a_debugger_work_in_a_replay_and_do_not_stop_a_campaign(kernfuzz, tmp_path):
    source = """
        calls = 0

        @target
        def mine(x):
            global calls
            calls += 1
            print("called with", x.shape)
            if calls == 1:
                breakpoint()
            return softmax(x)
    """
    file = write(tmp_path, source)
    result = kernfuzz("replay", file, write_case(tmp_path), input="p x.size * 1001\nc\n")
    assert_clean(result)
    assert "called with (2, 3)" in result.stderr
    assert "6006" in result.stderr
    result = fuzz(kernfuzz, file)
    assert_clean(result, judged=45)
    assert "called with" not in result.stdout + result.stderr


@pytest.mark.parametrize("holder", ["the worker", "a helper process"])
@pytest.mark.nightly
def test_a_leak_is_shed_by_a_fork_unless_that_cannot_free_it(
    kernfuzz, tmp_path, monkeypatch, holder
):
    source = f"""
        import multiprocessing, os, time

        def note(name):
            with open(name, "a") as file:
                print(os.getpid(), file=file)

        def leak(hoard=[]):
            hoard.append(np.ones(4 << 20, np.uint8))
            time.sleep(0.005)

        near, far = multiprocessing.Pipe()
        if os.fork() == 0:
            while far.recv():
                far.send(leak())
        note("loads")

        @target
        def mine(x):
            note("callers")
            leak() if {holder == "the worker"} else (near.send(True), near.recv())
            return softmax(x)
    """
    monkeypatch.setenv("KERNFUZZ_MEMORY_MB", "400")
    assert_clean(fuzz(kernfuzz, write(tmp_path, source), cases=120))
    loads, callers = (set((tmp_path / name).read_text().split()) for name in ("loads", "callers"))
    assert len(callers) > 4
    assert len(loads) == 1 if holder == "the worker" else len(loads) > 2


def test_no_worker_outlives_a_harness_that_is_killed(tmp_path):
    source = """
        import os, pathlib

        @target
        def mine(x):
            pathlib.Path("new").write_text(str(os.getpid()))
            os.rename("new", "pid")
            while True:
                pass
    """
    command = [PROGRAM, "replay", write(tmp_path, source), write_case(tmp_path)]
    with subprocess.Popen([*command, "--python", sys.executable], cwd=tmp_path) as harness:
        while not (tmp_path / "pid").exists():
            assert harness.poll() is None
            time.sleep(0.02)
        harness.send_signal(signal.SIGKILL)
    status = Path(f"/proc/{(tmp_path / 'pid').read_text()}/cmdline")
    for _ in range(1000):
        try:
            if not status.read_bytes():
                return
        except OSError:  # it is gone
            return
        time.sleep(0.02)
    pytest.fail("the worker is still running")


def test_a_file_in_a_package_or_with_an_odd_name_is_imported(kernfuzz, tmp_path):
    write(tmp_path, "", "my lib/kernels/__init__.py")
    source = "from . import softmax, target\n@target\ndef mine(x): return softmax(x)"
    in_package = write(tmp_path, source, "my lib/kernels/fuzz.py", prelude="")
    odd = [write(tmp_path, "target(softmax)", name) for name in ["os.py", "a:b é.v2.py"]]
    assert_clean(fuzz(kernfuzz, f"{in_package}:mine", *odd, cases=5))


def test_options_and_values_reach_the_function_as_declared(kernfuzz, tmp_path):
    source = """
        @kernfuzz.target("softmax", framework="numpy", options={"tile": [16, 32]})
        def mine(x, axis, *, tile):
            out = np.moveaxis(softmax(np.moveaxis(x, axis, -1)), -1, axis)
            return out * (tile // 16)
    """
    assert only_finding(fuzz(kernfuzz, write(tmp_path, source)))["needs"] == ["tile=32"]


def test_a_layout_is_contiguous_and_is_turned_back(kernfuzz, tmp_path):
    source = """
        @kernfuzz.target("attention", framework="numpy", layout="BLHD", lse=True,
                         takes=["unequal_lengths", "unequal_dims"])
        def attention(q, k, v, scale):
            assert q.flags.c_contiguous and k.flags.c_contiguous and v.flags.c_contiguous
            scores = np.einsum("bqhd,bkhd->bhqk", q.astype(float), k) * scale
            lse = np.logaddexp.reduce(scores, -1)
            return np.einsum("bhqk,bkhd->bqhd", np.exp(scores - lse[..., None]), v), lse

        @kernfuzz.target("group_norm", framework="numpy", layout="channels_last")
        def group_norm(x, groups, weight):
            assert x.flags.c_contiguous
            rows = x.astype(float).reshape(len(x), -1, groups, x.shape[-1] // groups)
            centred = rows - rows.mean((1, 3), keepdims=True)
            rstd = (rows.var((1, 3), keepdims=True) + 1e-5) ** -0.5
            return (centred * rstd).reshape(x.shape) * weight
    """
    assert_clean(fuzz(kernfuzz, write(tmp_path, source), cases=150), judged=130)


def test_the_interpreter_and_device_are_recorded_and_repeated(kernfuzz, tmp_path):
    file = write(tmp_path, "@target\ndef mine(x): return x")
    result = fuzz(kernfuzz, file, "--python", sys.executable, "--device", "cpu", cases=3)
    assert f"--python {sys.executable} --device cpu" in result.stdout
    assert '"device": "cpu"' in (tmp_path / result.report["findings"][0]["case"]).read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mine.py", "--device", "gpu"], "finds no GPU"),
        (["mine.py", "--python", "./no-python"], "cannot start ./no-python"),
        (["flash_attn.dense", "--python", "./no-python"], "flash_attn.* is absent"),
    ],
)
def test_what_is_absent_is_exit_3(kernfuzz, tmp_path, arguments, cause):
    write(tmp_path, "target(softmax)")
    result = fuzz(kernfuzz, *arguments)
    assert result.returncode == 3
    assert cause in result.stderr
