"""A kernel at a revision takes each file from that revision, or `verify` stops and names it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from git_support import Repository

QUICK = ("--cases", 8, "--seed", 1, "--jobs", 1, "--no-speed")

# A softmax of one element is 1. The C ABI compiles in a moment.
KERNEL = """
#include <kernfuzz/abi.h>
static int run(const kernfuzz_call* call, void* data) {
  *(float*)call->output(call, "out")->data = ONE;
  return KERNFUZZ_OK;
}
static kernfuzz_target it = {sizeof it, "one",
  "{\\"op\\": \\"softmax\\", \\"dtypes\\": [\\"fp32\\"],"
  "\\"sizes\\": {\\"rows\\": 1, \\"width\\": 1}}", run};
const kernfuzz_target* kernfuzz_get_target(size_t index) { return index == 0 ? &it : NULL; }
"""
RIGHT, WRONG = "#define ONE 1\n", "#define ONE 2\n"

ADAPTER = """
import importlib.util, sys
import numpy as np
import kernfuzz

def by_path(path):
    spec = importlib.util.spec_from_file_location("gain", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
{loading}
@kernfuzz.target("softmax", dtypes=["fp32"], framework="numpy")
def softmax(x):
    {calling}
    weights = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    return gain.ONE * weights / weights.sum(-1, keepdims=True)
"""

# As setuptools writes for a package whose folder has another name.
EDITABLE_FINDER = """
import importlib.util, sys

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "gain":
            return importlib.util.spec_from_file_location(name, {path!r})

sys.meta_path.append(Finder)
"""


@pytest.fixture
def repository(tmp_path):
    made = Repository(tmp_path)
    made.commit({".gitignore": "/build/\n/cache/\n/report.json\n"})
    return made


@pytest.fixture
def verify(kernfuzz):
    return lambda *arguments: kernfuzz("verify", *arguments, *QUICK)


def assert_stops(result, file):
    assert result.returncode == 3, result.stdout + result.stderr
    assert f" reads {file}" in result.stdout + result.stderr


def assert_rejects(result):
    assert result.returncode == 1, result.stdout + result.stderr


def test_headers_come_from_the_revision_however_they_are_found(verify, repository, monkeypatch):
    (repository.path / "chosen").symlink_to("right")
    repository.git("add", "chosen")
    files = {"right/one.h": RIGHT, "wrong/one.h": WRONG, "include/one.h": RIGHT}
    repository.commit({"k.c": "#include <one.h>\n" + KERNEL, "flags": "-Iright", **files})
    repository.write({"include/one.h": WRONG, "flags": "-Iwrong"})
    (repository.path / "chosen").unlink()
    (repository.path / "chosen").symlink_to("wrong")
    for flags in ["-isystem include", "@flags", "-Ichosen"]:
        assert_rejects(verify("k.c", f"--cxxflags={flags}"))
    assert_stops(verify("k.c", "--cxxflags=-Wp,-Iinclude"), "include/one.h")
    assert_stops(verify("k.c", "--cxxflags=-Wp,-Ichosen"), "chosen/one.h")
    monkeypatch.setenv("CPATH", str(repository.path / "include"))
    assert_rejects(verify("k.c"))


@pytest.mark.parametrize("header", ["one.h", "link.h"])
def test_an_absolute_path_is_allowed_only_while_its_file_is_as_it_was(verify, repository, header):
    (repository.path / "link.h").symlink_to(repository.path / "one.h")
    repository.git("add", "link.h")
    named = repository.path / header if header == "one.h" else header
    repository.commit({"k.c": f'#include "{named}"\n' + KERNEL, "one.h": RIGHT})
    assert verify("k.c").returncode == 0
    repository.commit({"one.h": WRONG})
    assert_stops(verify("k.c", "--before=HEAD~1"), "one.h")
    assert_stops(verify("k.c", "--before=HEAD", "--after=HEAD~1"), "one.h")


def test_a_submodule_is_at_the_commit_that_the_revision_names(verify, repository):
    inner = Repository(repository.path / "inner")
    inner.commit({"one.h": RIGHT})
    repository.git("add", "inner")
    repository.commit({"k.c": '#include "inner/one.h"\n' + KERNEL})
    inner.commit({"one.h": WRONG})
    assert_rejects(verify("k.c"))
    (inner.path / ".git").rename(repository.path / "build")
    result = verify("k.c")
    assert_stops(result, "inner/one.h")
    assert "the submodule inner does not have the commit" in result.stderr


@pytest.mark.parametrize("library", ["libone.a", "libone.so"])
def test_a_library_is_refused_if_it_may_hold_the_patch(verify, repository, library):
    def build():
        (repository.path / "build").mkdir(exist_ok=True)
        link = "ar rc libone.a one.o" if library.endswith(".a") else "cc -shared one.o -o libone.so"
        command = f"cc -fPIC -c ../one.c && {link}"
        subprocess.run(command, shell=True, check=True, cwd=repository.path / "build")

    kernel = "float one(void);\n#define ONE one()\n" + KERNEL
    repository.commit({"k.c": kernel, "one.c": "float one(void) { return 1; }\n"})
    flags = "--cxxflags=-Lbuild -lone -Wl,-rpath,build"
    repository.write({"k.c": kernel + "// the library has no part in this\n"})
    build()
    assert verify("k.c", flags).returncode == 0
    repository.write({"one.c": "float one(void) { return 2; }\n"})
    build()
    assert_stops(verify("k.c", flags), f"build/{library}")
    assert verify("k.c", flags, "--keep=build").returncode == 0


def test_a_generated_header_is_refused_once_it_is_made_from_the_patch(verify, repository):
    repository.commit({"k.c": "#include <one.h>\n" + KERNEL, "one.h.in": RIGHT})
    repository.write({"build/one.h": RIGHT})
    assert verify("k.c", "--cxxflags=-Ibuild").returncode == 0
    repository.write({"one.h.in": WRONG, "build/one.h": WRONG})
    assert_stops(verify("k.c", "--cxxflags=-Ibuild"), "build/one.h")


def commit_python(repository, loading="", calling=""):
    adapter = ADAPTER.format(loading=loading, calling=calling)
    repository.commit({"tests/k.py": adapter, "kernels/gain.py": "ONE = 1\n"})
    repository.write({"kernels/gain.py": "ONE = 2.0\n"})


@pytest.fixture
def environment(repository):
    """A virtual environment inside the repository. Returns its Python and its site-packages."""
    folder = repository.path / "build/venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "outer.pth").write_text("\n".join(p for p in sys.path if p.endswith("-packages")))
    return f"--python={folder}/bin/python", packages


@pytest.mark.parametrize(
    ("loading", "calling"),
    [
        ("sys.path.insert(0, 'kernels'); import gain", ""),
        ("sys.path.append('kernels')", "import gain"),
        ("from kernels import gain", ""),
    ],
)
def test_imports_come_from_the_revision(verify, repository, loading, calling):
    commit_python(repository, loading, calling)
    assert_rejects(verify("tests/k.py"))


@pytest.mark.parametrize("kind", ["path", "finder", "link"])
def test_an_editable_install_comes_from_the_revision(verify, repository, environment, kind):
    python, packages = environment
    commit_python(repository, "import gain")
    module = repository.path / "kernels/gain.py"
    if kind == "link":
        (packages / "gain.py").symlink_to(module)
    (packages / "finder.py").write_text(EDITABLE_FINDER.format(path=str(module)))
    lines = {"path": str(module.parent), "finder": "import finder", "link": ""}
    (packages / "editable.pth").write_text(lines[kind])
    assert_rejects(verify("tests/k.py", python))


def test_an_installed_copy_of_the_patch_is_refused(verify, repository, environment):
    python, packages = environment
    commit_python(repository, "import gain")
    (packages / "gain.py").write_text("ONE = 1\n")
    assert verify("tests/k.py", python).returncode == 0
    os.link(repository.path / "kernels/gain.py", packages / "new")
    (packages / "new").replace(packages / "gain.py")
    assert_stops(
        verify("tests/k.py", python), Path(packages / "gain.py").relative_to(repository.path)
    )


@pytest.mark.parametrize("when", ["loading", "calling"])
def test_a_changed_file_that_is_read_by_its_path_is_named(verify, repository, when):
    commit_python(repository, **{when: "gain = by_path('kernels/gain.py')"})
    assert_stops(verify("tests/k.py"), "kernels/gain.py")


def test_a_module_that_the_patch_adds_is_not_lent_to_the_old_kernel(verify, repository):
    loading = "try:\n    import gain\nexcept ImportError:\n    class gain: ONE = 1"
    commit_python(repository, loading)
    repository.write({"tests/gain.py": "ONE = 3\n"})
    assert_stops(verify("tests/k.py"), "tests/gain.py")
