"""What ci/check-wheel runs: the wheel that $KERNFUZZ_WHEEL names, in a new virtual environment.

It runs in the Python of ci/wheel's environment, which has auditwheel and glibc 2.28.
"""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

WHEEL = Path(os.environ["KERNFUZZ_WHEEL"])
OLD_LIBRARIES = next(Path(sys.prefix).glob("*-conda-linux-gnu/sysroot/lib64"))
# What a compiler needs. The folders that hold these may hold a CUDA toolkit too.
SYSTEM_TOOLS = ["sh", "gcc", "g++", "c++", "as", "ld", "dirname"]

THROWS = """
#include <kernfuzz/target.hpp>
KERNFUZZ_TARGET("mine", R"({"op": "softmax", "dtypes": ["fp32"]})", call) {
  throw kernfuzz::Refusal("not today");
}
"""


def run(*command, status=0, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel") / "venv"
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", f"{WHEEL}[cuda]")
    return folder


@pytest.fixture(scope="module")
def prefix(venv):
    return next(venv.glob("lib/python*/site-packages/kernfuzz/_native"))


@pytest.fixture
def kernfuzz(venv, tmp_path):
    (tmp_path / "bin").mkdir()
    for tool in SYSTEM_TOOLS:
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool, path=os.defpath))
    environment = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}

    def command(*arguments, **options):
        return run(venv / "bin/kernfuzz", *arguments, cwd=tmp_path, env=environment, **options)

    return command


def elf_files(prefix):
    files = (file for file in prefix.rglob("*") if file.is_file())
    return [file for file in files if file.read_bytes()[:4] == b"\x7fELF"]


def test_auditwheel_agrees_with_its_tag():
    assert "-py3-none-manylinux_2_28_" in WHEEL.name
    said = " ".join(run(sys.executable, "-m", "auditwheel", "show", WHEEL).split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)_', said)[1]) <= 28


@pytest.mark.parametrize(
    ("target", "finding"),
    [("faulty.one_pass_variance", "wrong output"), ("faulty.cuda_shared_overrun", "bounds")],
)
def test_it_finds_faults_on_glibc_2_28(prefix, tmp_path, target, finding):
    copy = shutil.copytree(prefix, tmp_path / "copy")
    for program in ["bin/kernfuzz", "lib/kernfuzz/kernfuzz-worker"]:
        loader = OLD_LIBRARIES / "ld-2.28.so"
        run(f"{sys.prefix}/bin/patchelf", "--set-interpreter", loader, copy / program)
    # This machine's libgcc_s needs a newer glibc, and conda's does not.
    environment = {"LD_LIBRARY_PATH": f"{OLD_LIBRARIES}:{sys.prefix}/lib", "LD_BIND_NOW": "1"}
    command = [copy / "bin/kernfuzz", "fuzz", target, "--cases=300", "--seed=1", "--jobs=1"]
    assert finding in run(*command, status=1, cwd=tmp_path, env=environment)


def test_each_library_has_its_licence_text(prefix):
    licences = prefix / "share/kernfuzz/licences"
    lines = (licences / "NOTICE").read_text().splitlines()[2:]
    for line in lines:
        texts = (licences / re.search(r"; see (\S+)/$", line)[1]).rglob("*")
        assert any(text.is_file() and text.stat().st_size > 500 for text in texts), line
    with zipfile.ZipFile(WHEEL) as archive:
        names = [Path(name).name for name in archive.namelist() if "/deps/lib" in name]
    assert len(names) > 5
    for name in [*names, "libstdc++.so"]:
        assert any(line.startswith(name.partition(".so")[0] + ".so") for line in lines), name


def test_it_loads_only_its_own_libraries_and_the_systems(prefix):
    for file in elf_files(prefix):
        if file.parent.name != "deps":
            for library in re.findall(r"=> (.*?)(?: \(0x|$)", run("ldd", file), re.MULTILINE):
                assert library.startswith((str(prefix), "/lib", "/usr/lib")), f"{file}: {library}"


def test_a_cuda_source_is_built_by_pips_nvcc_and_emulated(kernfuzz, venv, prefix, tmp_path):
    kernfuzz("new", "rms_norm", "--out", "mine.cu")
    few = ["--cases=50", "--seed=1", "--jobs=1"]
    said = kernfuzz("fuzz", "mine.cu", *few, "--cxxflags=-Xlinker=-Map=link.map")
    assert "on the emulator (sm_80): 0 findings" in said
    # A toolkit in /usr/local is on the compiler's own search path, so see what was really read.
    headers = kernfuzz(
        "emulate", "--", "nvcc", "-std=c++20", "-M", f"-I{prefix}/include", "mine.cu"
    )
    used = re.findall(r"/\S*(?:cud|/crt/)\S*\.(?:h|hpp|so|a)\b", headers)
    used += re.findall(r"/\S*libcud\w+\.(?:so|a)", (tmp_path / "link.map").read_text())
    assert {"cuda_runtime.h", "libcudart.so"} <= {Path(path).name for path in used}
    assert [path for path in used if not Path(path).resolve().is_relative_to(venv)] == []


def test_the_guided_engine_and_the_timer_run_on_the_programs_cpp_library(kernfuzz, tmp_path):
    few = ["--cases=200", "--jobs=1"]
    assert "0 findings" in kernfuzz("fuzz", "cpu.softmax", "--engine=guided", *few)
    both = ["--before=cpu.softmax", "--after=cpu.softmax", "--junit=report.xml"]
    kernfuzz("verify", *both, *few, "--shape=8x64", "--rounds=12", "--max-slowdown=1000%")
    assert "speed: " in (tmp_path / "report.xml").read_text()


@pytest.mark.parametrize("flags", [[], ["--sanitize"]], ids=["plain", "sanitized"])
def test_a_source_with_the_systems_cpp_library_can_throw(kernfuzz, tmp_path, flags):
    (tmp_path / "mine.cpp").write_text(THROWS)
    assert "not today" in kernfuzz("fuzz", "mine.cpp", "--cases=5", "--jobs=1", *flags, status=3)
