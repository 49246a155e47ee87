"""The script that starts a worker, in an interpreter that need not have the package installed.

It imports the package by its path: the folder above may be another interpreter's site-packages.
"""

import sys


def main() -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("kernfuzz needs Python 3.9 or later, and this is " + sys.version.split()[0])
    import os
    from importlib.util import find_spec, module_from_spec, spec_from_file_location
    from pathlib import Path

    package = Path(__file__).parent
    sys.path[:] = [folder for folder in sys.path if Path(folder) != package.resolve()]
    if find_spec("numpy") is None:
        sys.exit("kernfuzz needs NumPy, and " + sys.executable + " does not have it")
    # Jobs are the parallelism, and results must not depend on how many cores a machine has.
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    spec = spec_from_file_location("kernfuzz", package / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules["kernfuzz"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["kernfuzz"])

    if sys.argv[1] == "--call":
        from kernfuzz._new_process import answer_call

        answer_call(Path(sys.argv[2]))
        return

    if "KERNFUZZ_READ_LOG" in os.environ:
        from kernfuzz._revision import watch_reads

        watch_reads()

    from kernfuzz._emulator.api import ARCH_VARIABLE
    from kernfuzz._worker.serve import serve

    module, device, mode, *arch = sys.argv[1:]
    if arch:
        os.environ[ARCH_VARIABLE] = arch[0]
    sys.argv[:] = [module]
    serve(module, None if device == "any" else device, attached=mode == "attached")


if __name__ == "__main__":
    main()
