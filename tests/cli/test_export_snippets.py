"""Any plugin can say how an exported test calls its kernel from PyTorch."""

import sys

import pytest
from exported import export, python_passes, write_case

torch = pytest.importorskip("torch")

PLUGIN = r"""
#include <kernfuzz/target.hpp>
using kernfuzz::KernelCall;
using kernfuzz::Snippet;

// Each call's result is a last bit above or below that of the call before.
void drift(const KernelCall& call) {
  static int calls = 0;
  const auto x = call.input("x");
  float* out = call.output("out");
  for (int64_t i = 0; i < x.count(); ++i) out[i] = 1.0F / x.size(1);
  if (++calls % 2 == 0) out[0] = std::nextafter(out[0], 1.0F);
}

void report_nan(const KernelCall& call) {
  drift(call);
  DLTensor extra = call.output("out").dl();
  float nans[] = {NAN, NAN};
  extra.data = nans;
  call.report("copy", extra);
}

bool add(const char* name, kernfuzz::SnippetWriter writer, kernfuzz::Kernel kernel = drift) {
  const char* declaration = R"({"op": "softmax", "dtypes": ["fp32"], "promises": ["repeatable"]})";
  return kernfuzz::add_target(name, declaration, kernel, writer);
}

void write_call(const KernelCall& call, const Snippet& code) {
  if (!code.python()) throw kernfuzz::Refusal("Python only");
  code.add("import", "my_ops");
  code.add("definition", "AXIS = " + std::to_string(call.integer("axis")));
  code.add("note", "Install my_ops first.");
  code.add("statement", "$rows = my_ops.softmax($x, AXIS)");
  code.add("statement", "$out = $rows");
}

// The kernel writes nothing. The snippet is right where each sequence has one key.
const bool packed_added = kernfuzz::add_target(
    "packed", R"({"op": "attention", "dtypes": ["fp32"], "takes": ["packed"]})", [](auto&) {},
    [](auto&, auto& code) { code.add("statement", "$out = $v[$cu_seqlens_k[:-1]]"); });

const bool added =
    add("bound", write_call) && add("no_extra", write_call, report_nan) &&
    add("misspelt", [](auto&, auto& code) { code.add("statment", "$out = $x"); }) &&
    add("no_out", [](auto&, auto& code) { code.add("statement", "$output = $x"); }) &&
    add("throws", [](auto& call, auto&) { call.number("absent"); });
"""

MY_OPS = """
import torch

drifts = True
calls = 0

def softmax(x, axis):
    global calls
    calls += 1
    out = x.softmax(axis)
    return torch.nextafter(out, out + 1) if drifts and calls % 2 == 0 else out
"""

# Built with the header as it was before it had snippets, and with anything after its struct.
SHORT_STRUCT = r"""
#include <kernfuzz/abi.h>
#include <stdlib.h>
static int run(const kernfuzz_call* call, void* state) { return 0; }
static int beyond(const kernfuzz_call* call, const char* language, kernfuzz_add_part add, void* s) {
  abort();
}
static kernfuzz_target it = {offsetof(kernfuzz_target, write_snippet), "old",
                             "{\"op\": \"softmax\", \"dtypes\": [\"fp32\"]}", run, 0, beyond};
const kernfuzz_target* kernfuzz_get_target(size_t index) { return index == 0 ? &it : NULL; }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("snippets")
    (folder / "plugin.cpp").write_text(PLUGIN)
    (folder / "my_ops.py").write_text(MY_OPS)
    write_case(folder / "case.json", "softmax", {"x": {"shape": [1, 2], "values": [0, 0]}})
    return folder


def test_a_test_of_two_calls_fails_until_the_binding_is_fixed(kernfuzz, folder, monkeypatch):
    path = folder / "test_bound.py"
    target = f"{folder}/plugin.cpp:bound"
    result = kernfuzz("export", target, folder / "case.json", "--as", "pytest", "--out", path)
    assert "(repeatable)" in result.stdout, result.stderr
    assert "Install my_ops first." in result.stderr
    text = path.read_text()
    assert "rows_first = my_ops.softmax(x_first, AXIS)" in text
    assert text.count("AXIS = 1") == text.count("Install my_ops first.") == 1
    assert "ctypes" not in text
    monkeypatch.syspath_prepend(folder)
    assert not python_passes(path)
    monkeypatch.setattr(sys.modules["my_ops"], "drifts", False)
    assert python_passes(path)


def test_an_integer_input_is_defined_if_the_snippet_uses_it(folder):
    tensors = {name: {"shape": [2, 1, 1], "values": [3, 5]} for name in "qkv"}
    params = {"cu_seqlens_q": [0, 1, 2], "cu_seqlens_k": [0, 1, 2]}
    case = write_case(folder / "packed.json", "attention", tensors, params=params)
    path = folder / "test_packed.py"
    export(f"{folder}/plugin.cpp:packed", case, "pytest", path)
    assert "cu_seqlens_q" not in path.read_text()
    assert python_passes(path)


def test_a_refused_snippet_leaves_the_c_interface(folder):
    export(f"{folder}/plugin.cpp:bound", folder / "case.json", "gtest", folder / "bound.cpp")
    assert "kernfuzz_get_target" in (folder / "bound.cpp").read_text()


def test_a_target_with_a_shorter_struct_has_no_snippet(folder):
    (folder / "old.c").write_text(SHORT_STRUCT)
    assert "(unwritten)" in export(
        folder / "old.c", folder / "case.json", "pytest", folder / "o.py"
    )
    assert "kernfuzz_get_target" in (folder / "o.py").read_text()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("misspelt", 'has a part "statment"'),
        ("no_out", "does not define $out"),
        ("no_extra", 'no part "extra:copy"'),
        ("throws", 'no parameter "absent"'),
    ],
)
def test_a_faulty_snippet_is_an_error_that_names_its_fault(kernfuzz, folder, name, cause):
    target = f"{folder}/plugin.cpp:{name}"
    result = kernfuzz("export", target, folder / "case.json", "--as", "pytest")
    assert (result.returncode, result.stdout) == (3, "")
    assert cause in result.stderr
