"""Holds the source to docs/architecture.md: the layers, and an op that only its own code names."""

import re
from fnmatch import fnmatch

import pytest
from conftest import OPS, ROOT

# Each may include only those before it.
LAYERS = ["core", "oracles", "properties", "fuzz", "ops", "cli"]
CHECKED = ["cli", "core", "emulator", "fuzz", "include", "properties", "python"]
# These turn an op into a library's call, and a library's call into an op.
ADAPTERS = ("python/kernfuzz/_ready/", "python/kernfuzz/_watched/")
SOURCES = {".c", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".py"}

# Every op has these.
COMMON_NAMES = {"out", "grad_out"}
# From a reason to the files and the names that it covers.
EXCEPTIONS = {
    "minimize reads saved masks and their boundaries for any op that has them": {
        "fuzz/minimize/*": {"mask", "attention", "cu_seqlens_q"},
    },
    "masked ops share the role mask, and the keys mask and lse of a declaration": {
        "properties/declare/declaration.cpp": {"mask", "lse"},
        "python/kernfuzz/_target.py": {"lse"},
        "cli/report/op_schema.cpp": {"mask"},
    },
    "the lists that mask packed and paged keys are stored with every other parameter": {
        "core/cases/params.hpp": {
            "cu_seqlens_q",
            "cu_seqlens_k",
            "seqused_k",
            "page_table",
            "leftpad_k",
        },
    },
    "the emulator's set-up uses the names that PyTorch and FlashAttention give their own things": {
        "python/kernfuzz/_emulator/host_operators.py": {"attention"},
        "python/kernfuzz/_emulator/cute.py": {"attention"},
    },
    "the word means something else: times, the bias of an error, or a part of PTX": {
        "cli/commands/verify_command.cpp": {"x"},
        "core/cases/tensor.cpp": {"x"},
        "cli/report/comparison_*.cpp": {"bias"},
        "emulator/instructions/*.cpp": {"k", "mask", "cos", "sin"},
    },
}

STRING = r""" " (?: \\. | [^"\\\n] )* " """
CPP_TOKEN = re.compile(
    rf"""(?P<comment> //[^\n]* | /\*.*?\*/ ) | (?P<string> R"(\w*)\(.*?\)\3" | {STRING} )
       | ' (?: \\. | [^'\\] ) ' | (?P<word> \w+ )""",
    re.VERBOSE | re.DOTALL,
)
PYTHON_TOKEN = re.compile(
    rf"""(?P<comment> \#[^\n]* | \"\"\".*?\"\"\" )
       | (?P<string> {STRING} | ' (?: \\. | [^'\\\n] )* ' ) | (?P<word> \w+ )""",
    re.VERBOSE | re.DOTALL,
)


def names_of_ops():
    names = set(OPS)
    for op in OPS.values():
        for row in op["inputs"] + op["outputs"]:
            names |= {row["name"], "grad_" + row["name"]}
        names |= {row["name"] for row in op["params"] if row["type"] == "indices"}
    return names - COMMON_NAMES


def names_in(text, suffix):
    """A name counts as a whole string. An op's, and one of several words, count in identifiers."""
    names = names_of_ops()
    telling = [name for name in names if name in OPS or "_" in name.removeprefix("grad_")]
    found = set()
    for token in (PYTHON_TOKEN if suffix == ".py" else CPP_TOKEN).finditer(text):
        if token["string"]:
            found |= names & {token["string"][1:-1]}
        elif token["word"]:
            word = re.sub("(?<=[a-z])(?=[A-Z])", "_", token["word"]).lower()
            found |= {name for name in telling if f"_{name}_" in f"_{word}_"}
    return found


def sources_in(folders):
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    return {str(p.relative_to(ROOT)): p for p in paths if p.suffix in SOURCES}


def test_only_its_own_code_names_an_op_or_its_tensors():
    named = {
        file: names_in(path.read_text(), path.suffix)
        for file, path in sources_in(CHECKED).items()
        if not file.startswith(ADAPTERS)
    }
    for allowed in EXCEPTIONS.values():
        for pattern, names in allowed.items():
            files = [file for file in named if fnmatch(file, pattern)]
            assert names <= set().union(*(named[f] for f in files)), f"{pattern} needs fewer now"
            for file in files:
                named[file] -= names
    offences = {file: names for file, names in named.items() if names}
    assert offences == {}, "ask the op's schema, or give its record a hook"


@pytest.mark.parametrize(
    ("text", "suffix", "names"),
    [
        ('c.at("x")', ".cpp", {"x"}),
        ('f(\'"\', "grad_q")  // "k"', ".cpp", {"grad_q"}),
        ("bool is_softmax; LayerNormShape s; int weight;", ".cpp", {"softmax", "layer_norm"}),
        ('R"({"op": 1})" "//" "lse"', ".cpp", {"lse"}),
        (
            '"""attention"""\nif name == \'key_mask\': part_lse = 1  # "v"',
            ".py",
            {"key_mask", "part_lse"},
        ),
    ],
)
def test_the_search_for_names_reads_code_and_not_comments(text, suffix, names):
    assert names_in(text, suffix) == names


def test_a_layer_includes_only_those_below_it():
    upward = [
        f"{file} includes {layer}/"
        for file, path in sources_in(LAYERS).items()
        for layer in re.findall(r'(?m)^#include "(\w+)/', path.read_text())
        if layer in LAYERS[LAYERS.index(file.split("/")[0]) + 1 :]
    ]
    assert upward == []


def test_only_an_ops_own_folder_includes_its_headers():
    outside = [
        f"{file} includes {header}"
        for file, path in sources_in(LAYERS).items()
        for header in re.findall(r'(?m)^#include "(ops/\w+|oracles/\w+)/', path.read_text())
        if header != "ops/shared" and file.split("/")[1] != header.split("/")[1]
    ]
    assert outside == []
