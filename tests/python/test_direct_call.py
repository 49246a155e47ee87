"""`kernfuzz.call` gives no result that the host computed in place of an emulated kernel."""

import pytest
from python_support import run_python, write

# The emulator is real. Only the choice of device is not, which would need a PyTorch with CUDA.
SOURCE = """
    from unittest import mock
    from kernfuzz import _devices, _frameworks
    from kernfuzz._emulator import api

    @target
    def mine(x):
        for name in {on_host}:
            api.note_on_host(name)
        if {launches}:
            ptx = b".version 8.0 .target sm_80 .address_size 64 .entry idle() {{ ret; }}"
            api.launch(ptx, "idle", (1, 1, 1), 1, 0, [])
        return softmax(x)

    def emulated(call, device, emulation):
        with emulation.session("mine"):
            return _frameworks.run(call, "cpu")

    x = {{"shape": [{rows}, 2], "values": [0, 0] * {rows}}}
    with mock.patch.object(_devices, "run", emulated):
        try:
            case = {{"op": "softmax", "dtype": "fp32", "tensors": {{"x": x}}}}
            print(kernfuzz.call(mine, case)["out"].tolist())
        except kernfuzz.TargetError as error:
            print(error)
"""
REASON = "it launched no kernel, and the host computed {} in place of a GPU"


@pytest.mark.parametrize(
    ("on_host", "launches", "rows", "printed"),
    [
        (["cublasSgemm"], False, 1, REASON.format("cublasSgemm")),
        (["aten::exp", "aten::sum", "aten::div"], False, 1, REASON.format("aten::exp and 2 more")),
        (["cublasSgemm"], True, 1, "[[0.5, 0.5]]"),
        (["cublasSgemm"], False, 0, "[]"),
        ([], False, 1, "[[0.5, 0.5]]"),
    ],
)
def test_work_on_the_host_alone_is_no_result(tmp_path, on_host, launches, rows, printed):
    script = write(tmp_path, SOURCE.format(on_host=on_host, launches=launches, rows=rows))
    result = run_python(tmp_path, script)
    assert result.stdout.strip() == printed, result.stderr
