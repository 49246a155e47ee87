"""What can be checked of the GPU path without running it: error codes, and what ci/gpu covers."""

import re
import sys

from conftest import ROOT, needs_nvcc
from python_support import run

KERNEL_FAULTS = {
    "ILLEGAL_ADDRESS": "out_of_bounds",
    "LAUNCH_TIMEOUT": "endless_loop",
    "MISALIGNED_ADDRESS": "misaligned",
    "ASSERT": "trap",
    "HARDWARE_STACK_ERROR": "trap",
    "ILLEGAL_INSTRUCTION": "trap",
    "INVALID_ADDRESS_SPACE": "trap",
    "INVALID_PC": "trap",
    "LAUNCH_FAILED": "trap",
    "TENSOR_MEMORY_LEAK": "trap",
}
OF_THE_MACHINE = {
    "OUT_OF_MEMORY", "NOT_INITIALIZED", "STUB_LIBRARY", "CALL_REQUIRES_NEWER_DRIVER",
    "DEVICE_UNAVAILABLE", "NO_DEVICE", "INVALID_IMAGE", "NO_BINARY_FOR_GPU", "ECC_UNCORRECTABLE",
    "INVALID_PTX", "NVLINK_UNCORRECTABLE", "JIT_COMPILER_NOT_FOUND", "UNSUPPORTED_PTX_VERSION",
    "JIT_COMPILATION_DISABLED", "CONTAINED", "SYSTEM_NOT_READY", "SYSTEM_DRIVER_MISMATCH",
    "COMPAT_NOT_SUPPORTED_ON_DEVICE",
}  # fmt: skip


@needs_nvcc
def test_each_error_of_cuda_h_is_blamed_on_the_kernel_the_machine_or_neither(tmp_path):
    source = tmp_path / "codes.cpp"
    source.write_text("#include <cuda.h>\n")
    names = re.findall(r"CUDA_ERROR_(\w+) *=", run("nvcc", "-E", source))
    assert len(names) > 80
    lines = [
        "#include <cuda.h>",
        '#include "core/worker/cuda_errors.hpp"',
        "using namespace kernfuzz;",
    ]
    for name in names:
        of_the_machine = int(name in OF_THE_MACHINE or name.startswith("MPS_"))
        kind = KERNEL_FAULTS.get(name, "")
        lines += [
            f'static_assert(kernel_fault_kind(CUDA_ERROR_{name}) == "{kind}");',
            f"static_assert(is_of_the_machine(CUDA_ERROR_{name}) == {of_the_machine});",
        ]
    source.write_text("\n".join(lines))
    run("nvcc", "-std=c++20", f"-I{ROOT}", "-c", source, "-o", tmp_path / "codes.o")


def test_ci_gpu_has_a_check_for_every_ready_made_family_and_pytorch_target(kernfuzz):
    listing = "from framework_checks import checks; print(*(check.name for check in checks()))"
    checks = run(sys.executable, "-B", "-c", listing, cwd=ROOT / "tests/gpu").split()
    families = set(re.findall(r"(\w+)\.\*", kernfuzz("targets", "none.*").stderr))
    families -= {"none", "cpu", "cuda", "faulty"}
    assert "liger" in families
    assert families <= {name.split(".")[0] for name in checks}
    result = kernfuzz("targets", "pytorch.*")
    assert set(re.findall(r"(?m)^pytorch\.[\w.]*\w(?= )", result.stdout)) <= set(checks)
