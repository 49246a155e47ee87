"""From a model that goes NaN to a test that needs no kernfuzz, and passes only on a whole fix."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from conftest import PROGRAM
from exported import python_passes
from python_support import framework, write

torch = pytest.importorskip("torch")

ATTENTION = """
    import os

    import torch

    def attend(module, query, key, value, attention_mask, scaling, dropout=0.0, **kwargs):
        key, value = (t.repeat_interleave(module.num_key_value_groups, 1) for t in (key, value))
        scores = (query @ key.transpose(2, 3) * scaling).masked_fill(~attention_mask, -torch.inf)
        fix, empty = os.environ.get("FIX"), ~attention_mask.any(-1, keepdim=True)
        weights = scores.softmax(-1)
        if fix in ("gradients", "whole"):
            weights = scores.masked_fill(empty, 0).softmax(-1) * ~empty
        if fix == "no_mask":
            weights = (query @ key.transpose(2, 3) * scaling).softmax(-1)
        if fix == "zeros":
            weights = query @ key.transpose(2, 3) * 0
        out = weights @ value
        if fix == "output":
            out = out.nan_to_num()
        if fix == "gradients":
            out = out.masked_fill(empty, torch.nan)
        return out.transpose(1, 2).contiguous(), None
    """

LLAMA = """
    import torch
    from my_attention import attend
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers import LlamaConfig, LlamaForCausalLM
    from transformers.masking_utils import sdpa_mask

    AttentionInterface.register("mine", attend)
    AttentionMaskInterface.register("mine", sdpa_mask)
    torch.manual_seed(0)
    sizes = dict(vocab_size=99, hidden_size=64, intermediate_size=64, num_hidden_layers=2)
    heads = dict(num_attention_heads=4, num_key_value_heads=2)
    model = LlamaForCausalLM(LlamaConfig(**sizes, **heads, attn_implementation="mine"))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for padding in (slice(9, 12), slice(9, 12), slice(0, 3)):
        tokens, real = torch.randint(99, (2, 12)), torch.ones(2, 12, dtype=torch.long)
        real[1, padding] = 0
        labels = tokens.masked_fill(real == 0, -100)
        model(tokens, attention_mask=real, labels=labels).loss.backward()
        optimizer.step()
    """

# The part of transformers through which a model finds its attention function.
INTERFACE = """
    class AttentionInterface(dict):
        def get_interface(self, name, default):
            return self.get(name, default)
    """

SMALL_MODEL = """
    import torch
    from my_attention import attend
    from transformers.modeling_utils import AttentionInterface

    class Attention(torch.nn.Module):
        num_key_value_groups = 2

        def forward(self, q, k, mask):
            function = AttentionInterface(mine=attend).get_interface("mine", None)
            return function(self, q, k, k, mask, dropout=0.0, scaling=0.25)

    torch.manual_seed(0)
    mask = torch.ones(2, 1, 6, 6, dtype=torch.bool).tril()
    mask[1, :, :, :2] = False
    Attention()(torch.randn(2, 4, 6, 8), torch.randn(2, 2, 6, 8), mask)
    """

MHA_MODEL = """
    import torch

    torch.manual_seed(0)
    mha, x = torch.nn.MultiheadAttention(128, 2, batch_first=True), torch.randn(2, 6, 128)
    padding = torch.arange(6) < torch.tensor([[0], [2]])
    future = torch.ones(6, 6, dtype=torch.bool).triu(1)
    mha(x, x, x, key_padding_mask=padding, attn_mask=future)[0][~padding].sum().backward()
    """

VARLEN_MODEL = """
    import torch
    from torch.nn.attention.varlen import varlen_attn

    torch.manual_seed(0)
    project = torch.nn.Linear(32, 3 * 32, device="cuda", dtype=torch.bfloat16)
    x = torch.randn(26, 32, device="cuda", dtype=torch.bfloat16)
    ends = torch.tensor([0, 8, 24], device="cuda", dtype=torch.int32)
    out = varlen_attn(*project(x).view(26, 3, 2, 16).unbind(1), ends, ends, 16, 16)
    out[:24].float().square().sum().backward()
    """

# As a conftest.py, this stands for a fix of PyTorch.
VARLEN_FIX = """
    import os

    import torch
    from torch.nn.attention import varlen

    def fixed(q, k, v, ends_q, ends_k, *rest, attend=varlen.varlen_attn, **options):
        def padded(tensor, ends):
            used = int(ends[-1])
            return torch.cat([tensor[:used], torch.zeros_like(tensor[used:])])

        if os.environ["FIX"] in ("gradients", "whole"):
            q, k, v = padded(q, ends_q), padded(k, ends_k), padded(v, ends_k)
        out = attend(q, k, v, ends_q, ends_k, *rest, **options)
        return padded(out, ends_q) if os.environ["FIX"] in ("output", "whole") else out

    varlen.varlen_attn = fixed
    """

FIXES = {"none": False, "output": False, "gradients": False, "whole": True}
FIXES_OF_ATTEND = FIXES | {"no_mask": False, "zeros": False}


def printed_command(text, label):
    return shlex.split(re.search(f"(?m)^  {label}: +(.*)", text)[1])[1:]


def three_commands(kernfuzz, folder, *capture):
    """Each prints the next. Returns what capture said, and the test, in a moved project."""
    captured = kernfuzz(*capture)
    assert captured.returncode == 1, captured.stderr
    minimized = kernfuzz(*printed_command(captured.stderr, "next"))
    assert minimized.returncode == 0, minimized.stdout + minimized.stderr
    exported = kernfuzz(*printed_command(minimized.stdout, "as test"), "--out", "tests/test_it.py")
    assert "which fails" in exported.stdout, exported.stderr
    moved = folder / "moved"
    moved.mkdir()
    for path in [*folder.glob("*.py"), folder / "capture", folder / "tests"]:
        shutil.move(path, moved)
    text = (moved / "tests/test_it.py").read_text()
    assert not re.search(r"""(?m)["' ]/\w+/|^import kernfuzz""", text)
    return captured.stderr, moved / "tests/test_it.py"


def pytest_passes(test, fix, *command):
    environment = os.environ | {"FIX": fix, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    arguments = [*command, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    result = subprocess.run(
        arguments, cwd="/", env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0 or "AssertionError" in result.stdout, result.stdout
    return result.returncode == 0


def test_an_attention_function_that_fails_on_left_padding(kernfuzz, tmp_path, monkeypatch):
    write(tmp_path, ATTENTION, "my_attention.py", prelude="")
    write(tmp_path, "", "transformers/__init__.py", prelude="")
    write(tmp_path, INTERFACE, "transformers/modeling_utils.py", prelude="")
    script = write(tmp_path, SMALL_MODEL, "train.py", prelude="")
    said, test = three_commands(kernfuzz, tmp_path, "capture", "--", sys.executable, script)
    assert "attend made NaN from finite input" in said
    monkeypatch.setattr(sys, "path", list(sys.path))
    for fix, passes in FIXES_OF_ATTEND.items():
        monkeypatch.setenv("FIX", fix)
        assert python_passes(test) == passes, fix


@pytest.mark.nightly
def test_a_left_padded_llama_with_that_function(kernfuzz, tmp_path):
    python = framework("transformers")
    write(tmp_path, ATTENTION, "my_attention.py", prelude="")
    script = write(tmp_path, LLAMA, "train.py", prelude="")
    said, test = three_commands(kernfuzz, tmp_path, "capture", "--", python, script)
    assert "model.layers.0.self_attn (LlamaAttention)" in said
    assert "step:    3;" in said
    assert {fix: pytest_passes(test, fix, python) for fix in FIXES_OF_ATTEND} == FIXES_OF_ATTEND


@pytest.mark.nightly
def test_the_empty_row_of_multihead_attention(kernfuzz, tmp_path, monkeypatch):
    script = write(tmp_path, MHA_MODEL, "train.py", prelude="")
    _, test = three_commands(kernfuzz, tmp_path, "capture", "--", sys.executable, script)
    assert "MultiheadAttention(" in test.read_text()
    assert not python_passes(test)
    softmax = torch.nn.functional.softmax
    # The first leaves the gradients of Q and K as NaN. The next two drop the mask, or all else.
    for fixed, passes in [
        (lambda x, dim: softmax(x, dim).nan_to_num(), False),
        (lambda x, dim: softmax(x.nan_to_num(neginf=0), dim), False),
        (lambda x, dim: x.nan_to_num(neginf=0) * 0, False),
        (lambda x, dim: torch.ops.aten._safe_softmax(x, dim), True),
    ]:
        monkeypatch.setattr(torch.nn.functional, "softmax", fixed)
        assert python_passes(test) == passes


@pytest.mark.nightly
def test_the_spare_tokens_of_varlen_attn_on_the_emulator(kernfuzz, tmp_path):
    python, emulate = framework("torch-cuda"), ["emulate", "--"]
    script = write(tmp_path, VARLEN_MODEL, "train.py", prelude="")
    said, test = three_commands(
        kernfuzz, tmp_path, *emulate, PROGRAM, "capture", "--", python, script
    )
    assert "varlen_attn made NaN" in said
    write(test.parent, VARLEN_FIX, "conftest.py", prelude="")
    assert {fix: pytest_passes(test, fix, PROGRAM, *emulate, python) for fix in FIXES} == FIXES
