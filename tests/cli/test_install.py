import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, needs_nvcc
from python_support import (
    NEEDS_AN_OPS_HOOKS,
    assert_installation_works,
    new_environment,
    run,
    write,
)

CMAKE = Path(os.environ.get("KERNFUZZ_CMAKE", "cmake"))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved since it was made."""
    folder = tmp_path_factory.mktemp("install")
    run(CMAKE, "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def test_the_program_needs_nothing_from_the_checkout(prefix):
    for file in [
        prefix / "bin/kernfuzz",
        *(prefix / "lib/kernfuzz").glob("*"),
        *(prefix / "lib/kernfuzz/emulator").iterdir(),
    ]:
        if file.is_file() and file.suffix != ".a" and file.name != "torch.so":
            libraries = run("ldd", file)
            assert "not found" not in libraries
            assert str(ROOT) not in libraries


def test_the_notice_accounts_for_every_library_that_it_carries(prefix):
    licences = prefix / "share/kernfuzz/licences"
    notice = (licences / "NOTICE").read_text()
    for library in (prefix / "lib/kernfuzz/deps").iterdir():
        assert f"\n{library.name.partition('.so')[0]}.so" in notice
    assert "\ndlpack.h: " in notice
    for package in re.findall(r"; see (\S+)/$", notice, re.MULTILINE):
        assert any(text.is_file() for text in (licences / package).rglob("*"))


def test_it_writes_compiles_and_fuzzes_an_adapter(prefix, tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"KERNFUZZ_CACHE": str(tmp_path)}}
    run(prefix / "bin/kernfuzz", "new", "rms_norm", "--out", "mine.cpp", **options)
    output = run(prefix / "bin/kernfuzz", "fuzz", "mine.cpp", "--cases=50", "--seed=1", **options)
    assert "0 findings in 50 cases" in output


def test_a_cmake_project_registers_a_target_and_uses_the_library(prefix, tmp_path):
    project = shutil.copytree(ROOT / "tests/consumer", tmp_path / "project")
    run(prefix / "bin/kernfuzz", "new", "softmax", "--out", project / "my_softmax.cpp")
    case = {"format": 1, "op": "softmax", "dtype": "fp32", "tensors": {"x": {"shape": [2, 3]}}}
    (project / "case.json").write_text(json.dumps(case))
    compiler = Path(os.environ.get("KERNFUZZ_CXX", "/usr/bin/c++"))
    run(
        *[CMAKE, "-G", "Ninja", "-S", project, "-B", tmp_path / "build"],
        f"-DCMAKE_CXX_COMPILER={compiler}",
        f"-DCMAKE_PREFIX_PATH={prefix};{compiler.parents[1]}",
    )
    run(CMAKE, "--build", tmp_path / "build")
    output = run(CMAKE.with_name("ctest"), "--test-dir", tmp_path / "build", "--output-on-failure")
    assert "out of 3" in output


@needs_nvcc
@pytest.mark.nightly
def test_a_cmake_project_emulates_a_cuda_target(prefix, tmp_path):
    run(prefix / "bin/kernfuzz", "new", "softmax", "--out", tmp_path / "mine.cu")
    (tmp_path / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.22)
        project(mine LANGUAGES CUDA)
        enable_testing()
        find_package(kernfuzz REQUIRED)
        kernfuzz_add_test(NAME mine SOURCES mine.cu CASES 30)
        """
    )
    run(CMAKE, "-G", "Ninja", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "--build", tmp_path)
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    output = run(CMAKE.with_name("ctest"), "--test-dir", tmp_path, "--verbose", env=no_gpu)
    assert "on the emulator (sm_80): 0 findings" in output


def test_it_carries_the_python_package(prefix, tmp_path):
    pytest.importorskip("numpy")
    file = write(tmp_path, "target(softmax)")
    run(
        prefix / "bin/kernfuzz", "fuzz", file, "--cases=5", "--python", sys.executable, cwd=tmp_path
    )
    file = write(tmp_path, NEEDS_AN_OPS_HOOKS)
    run(prefix / "bin/kernfuzz", "targets", file, "--python", sys.executable, cwd=tmp_path)


@pytest.mark.skipif(
    BUILD != ROOT / "build/release" or not find_spec("scikit_build_core"),
    reason="the wheel would need a build of its own",
)
@pytest.mark.nightly
def test_a_wheel_works_outside_the_checkout(tmp_path):
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "wheel", *offline, "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("kernfuzz-*-py3-none-linux_*.whl")
    environment = new_environment(tmp_path)
    run(environment / "bin/python", "-m", "pip", "install", *offline, wheel)
    assert_installation_works(environment, tmp_path)


def test_with_nothing_to_build_with_a_source_install_names_what_is_missing(tmp_path):
    for folder in ["ci", "python/wheel"]:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "environment.yml", tmp_path)
    (tmp_path / "bin").mkdir()
    for tool in ["bash", "dirname", "mkdir", "sed"]:
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    result = subprocess.run(
        [tmp_path / "python/wheel/stage.sh", tmp_path / "native"],
        env={"PATH": str(tmp_path / "bin")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 3
    assert "found no micromamba, mamba or conda, and no cmake" in result.stderr
