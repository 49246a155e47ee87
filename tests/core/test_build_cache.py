"""A cached object or plugin is never used once anything that went into it has changed."""

import os
import re
import shutil
import subprocess

import pytest
from conftest import BUILD, needs_nvcc

# `targets` shows the name, so that no case need run. The C ABI compiles in a moment.
ADAPTER = """
#include <kernfuzz/abi.h>
extern "C" const char* name();
static int run(const kernfuzz_call*, void*) { return KERNFUZZ_OK; }
static kernfuzz_target it{sizeof it, name(), R"({"op": "softmax", "dtypes": ["fp32"]})", run};
const kernfuzz_target* kernfuzz_get_target(size_t index) { return index == 0 ? &it : nullptr; }
"""
KERNEL = 'extern "C" const char* name() { return NAME; }\n'
OWN_COMPILER = re.search(r"CMAKE_CXX_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]


@pytest.fixture(params=["own", "g++", pytest.param("nvcc", marks=needs_nvcc)])
def project(request, kernfuzz, tmp_path, monkeypatch):
    class Project:
        is_cuda = request.param == "nvcc"
        host = OWN_COMPILER if request.param == "own" else shutil.which("g++")
        kernel = "kernel.cu" if is_cuda else "kernel.cpp"

        def write(self, name, text):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)

        def archive(self, name, value):
            self.write("member.cpp", KERNEL.replace("NAME", f'"{value}"'))
            (tmp_path / name).parent.mkdir(exist_ok=True)
            for command in (
                [self.host, "-fPIC", "-c", "member.cpp"],
                ["ar", "rc", name, "member.o"],
            ):
                subprocess.run(command, cwd=tmp_path, check=True)

        def name(self, flags=""):
            sources = ["adapter.cpp", "--source", self.kernel]
            result = kernfuzz("targets", *sources, f"--cxxflags={flags} ")
            assert result.returncode == 0, result.stderr
            self.compiled = re.findall(r'compiling "(.*)"', result.stderr)
            return re.search(r"adapter\.cpp:(\w+)", result.stdout)[1]

    made = Project()
    if made.host is None:
        pytest.skip("no g++ on the PATH")
    monkeypatch.setenv("CXX", made.host)
    made.write("adapter.cpp", ADAPTER)
    return made


@pytest.mark.nightly
def test_headers_are_those_that_the_compiler_would_find_now(project, monkeypatch):
    optional = '#if __has_include("flag.h")\n#undef NAME\n#define NAME "flagged"\n#endif\n'
    project.write(project.kernel, "#include <name.h>\n" + optional + KERNEL)
    project.write("system/name.h", '#define NAME "first"\n')
    project.write("path/name.h", '#define NAME "from_cpath"\n')
    flags = "-Iearly -isystem system"
    assert project.name(flags) == "first"
    assert (project.name(flags), project.compiled) == ("first", [])
    project.write("adapter.cpp", ADAPTER + "int edited;\n")
    assert (project.name(flags), project.compiled) == ("first", ["adapter.cpp"])
    project.write("system/name.h", '#define NAME "edited"\n')
    assert (project.name(flags), project.compiled) == ("edited", [project.kernel])
    monkeypatch.setenv("CPATH", "path")
    assert project.name(flags) == "from_cpath"
    project.write("early/name.h", '#define NAME "shadowing"\n')
    assert project.name(flags) == "shadowing"
    project.write("flag.h", "")
    assert project.name(flags) == "flagged"


@pytest.mark.nightly
def test_libraries_are_those_that_the_linker_would_find_now(project, monkeypatch):
    project.write(project.kernel, "")
    project.write("script.ld", "INPUT(lib/libk.a)\n")
    project.write("flags", "-L lib\n-l k\n")
    project.archive("lib/libk.a", "first")
    whole = "--whole-archive,lib/libk.a,--no-whole-archive"
    spellings = ["-L lib -lk", "@flags", "-Xlinker script.ld"]
    if not project.is_cuda:  # nvcc is slow, and hands these to the same linker
        spellings += ["-Llib -l:libk.a", "lib/libk.a", f"-Wl,{whole}"]
    value = "first"
    for flags in spellings:
        assert project.name(flags) == value
        value += "_again"
        project.archive("lib/libk.a", value)
        assert (project.name(flags), project.compiled) == (value, [])
    monkeypatch.setenv("LIBRARY_PATH", "lib", prepend=":")
    assert project.name("-Learly -lk") == value
    project.archive("early/libk.a", "shadowing")
    assert project.name("-Learly -lk") == "shadowing"


def test_flags_count_wherever_they_come_from(project, tmp_path, monkeypatch):
    # The option changes the code, and not one character of the preprocessed text.
    size = 'enum Small { one };\n#define NAME (sizeof(Small) == 1 ? "short" : "plain")\n'
    project.write(project.kernel, size + KERNEL)
    project.write("wrapper", '#!/bin/sh\nexec "${0%/*}/inner" "$@"\n')
    project.write("inner", f'#!/bin/sh\nexec {project.host} "$@"\n')
    project.write("flags", "@more")
    project.write("more", "")
    for name in ("wrapper", "inner"):
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "wrapper"))
    monkeypatch.setenv("NVCC_PREPEND_FLAGS", f"-ccbin {tmp_path}/wrapper")
    if project.is_cuda:  # nvcc folds sizeof itself in a .cu file
        (tmp_path / project.kernel).rename(tmp_path / "named.cpp")
        project.write(project.kernel, "")
        project.write("adapter.cpp", ADAPTER + '#include "named.cpp"\n')
    assert project.name("@flags") == "plain"
    project.write("more", "-Xcompiler=-fshort-enums" if project.is_cuda else "-fshort-enums")
    assert project.name("@flags") == "short"
    assert (project.name(), project.compiled) == ("plain", [])
    project.write("inner", f'#!/bin/sh\nexec {project.host} -fshort-enums "$@"\n')
    assert project.name() == "short"


def test_a_file_that_the_assembler_includes_counts(project):
    text = r'asm(".section .rodata\ntext: .incbin \"name.txt\"\n.byte 0\n.previous");'
    declared = 'extern "C" __attribute__((visibility("hidden"))) const char text[];'
    project.write(project.kernel, "")
    project.write("adapter.cpp", f"{text}\n{declared}\n{KERNEL.replace('NAME', 'text')}{ADAPTER}")
    for name in ("first", "second"):
        project.write("name.txt", name)
        assert project.name() == name


def test_a_bad_file_of_flags_is_named(kernfuzz, tmp_path):
    (tmp_path / "adapter.cpp").write_text(ADAPTER)
    (tmp_path / "loop").write_text("@loop")
    for flag, cause in [("@absent", "no such file"), ("@loop", "this file of flags includes")]:
        result = kernfuzz("targets", "adapter.cpp", f"--cxxflags={flag}")
        assert (result.returncode, f"{flag}: {cause}" in result.stderr) == (2, True)


def test_no_part_of_the_build_tree_searches_the_working_folder():
    parts = [BUILD / "bin/kernfuzz", *(BUILD / "lib/kernfuzz").glob("kernfuzz-*")]
    parts += [*(BUILD / "lib/kernfuzz").glob("*.so"), *(BUILD / "lib/kernfuzz/emulator").iterdir()]
    command = ["readelf", "--dynamic", *parts]
    listing = subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"})
    paths = re.findall(r"Library r(?:un)?path: \[(.*)\]", listing)
    assert paths
    assert [p for p in paths if not all(e.startswith(("/", "$ORIGIN")) for e in p.split(":"))] == []


def test_compiler_warnings_are_shown_only_on_request(kernfuzz, tmp_path):
    source = """
        #include <kernfuzz/abi.h>
        #warning a remark
        const kernfuzz_target* kernfuzz_get_target(size_t index) { return RESULT; }
        """
    (tmp_path / "warns.c").write_text(source)
    for flags, shown in [
        ("-DRESULT=0 -Wno-shadow", False),
        ("-DRESULT=0 -Wall", True),
        ("-O1", True),
    ]:
        result = kernfuzz("targets", "warns.c", f"--cxxflags={flags}")
        assert ("a remark" in result.stderr) == shown, result.stderr
