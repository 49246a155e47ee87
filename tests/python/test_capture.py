"""`kernfuzz.capture`, in this process: what it saves, whom it blames, and what it leaves alone."""

import copy
import gc
import inspect
import json
import sys
import weakref
from contextlib import nullcontext

import pytest
from python_support import PACKAGE_PATH

torch = pytest.importorskip("torch")
sys.path.insert(0, str(PACKAGE_PATH))

# It is imported by name before any capture, as models do.
from torch.nn.functional import scaled_dot_product_attention as sdpa  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from kernfuzz import capture, target  # noqa: E402

nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def seeded_in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@target("rms_norm", name="no_eps")
def norm_with_no_eps(x, weight):
    """Its output is right for a row of zeros, and its gradient is NaN."""
    return x / (x.square().mean(-1, keepdim=True).sqrt() + 1e-6) * weight


@target("attention", layout="BLHD", takes=["gqa"], conventions={"mask": "blocked"})
def plain_attention(q, k, v, scale, causal, key_mask=None):
    k, v = (t.repeat_interleave(q.shape[2] // k.shape[2], 2) for t in (k, v))
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * scale
    hidden = key_mask[:, None, None] | (torch.ones_like(scores).triu(1).bool() & causal)
    return torch.einsum("bhqk,bkhd->bqhd", scores.masked_fill(hidden, -torch.inf).softmax(-1), v)


class SkipsSpareGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx, v, used):
        ctx.used = used
        return v.clone()

    @staticmethod
    def backward(ctx, grad_out):
        # A block that the allocator hands out again holds finite numbers, as a GPU's cache does.
        torch.zeros_like(grad_out)
        grad_v = torch.empty_like(grad_out)
        if not torch.are_deterministic_algorithms_enabled():
            grad_v.zero_()
        grad_v[: ctx.used] = grad_out[: ctx.used]
        return grad_v, None


@target("attention")
def one_token_segments(q, k, v, cu_seqlens_q):
    return SkipsSpareGradients.apply(v, int(cu_seqlens_q[-1]))


@target("rms_norm", in_place={"out": "x"}, backward=False)
def overwrites_x(x):
    x.mul_(x.square().mean(-1, keepdim=True).rsqrt())


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(8))
        self.function = norm_with_no_eps

    def forward(self, x):
        return self.function(x, self.weight)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norms = nn.Sequential(nn.LayerNorm(8), nn.RMSNorm(8), nn.GroupNorm(2, 6), Norm())
        self.mha = nn.MultiheadAttention(8, 2, dropout=0.1, batch_first=True)

    def forward(self, x):
        y = self.norms(x)
        y = self.mha(y, y, y)[0] + sdpa(y, y, x, is_causal=True, dropout_p=0.1)
        return x + y * y.softmax(1) + x.log_softmax(-1)


def train(model, x, wrap):
    torch.manual_seed(1)
    optimizer, results = torch.optim.SGD(model.parameters(), 0.01), []
    for _ in range(2):
        results.append(wrap(model, x))
        results[-1].float().square().mean().backward()
        results += [parameter.grad.clone() for parameter in model.parameters()]
        optimizer.step()
    with torch.inference_mode():
        return [*results, model.eval()(x), torch.rand(3)]


def under_autocast(model, x):
    with torch.autocast("cpu", torch.bfloat16):
        return model(x)


WAYS = {
    "plain": lambda model, x: model(x),
    "checkpoint": lambda model, x: checkpoint(model, x, use_reentrant=False),
    "reentrant": lambda model, x: checkpoint(model, x, use_reentrant=True),
    "autocast": under_autocast,
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


@each_way
def test_it_changes_no_bit_of_a_healthy_run_and_writes_nothing(tmp_path, way):
    model, x = nn.Sequential(Block(), Block()), torch.randn(3, 6, 8, requires_grad=True)
    plain = train(copy.deepcopy(model), x, way)
    with capture("out") as seen:
        watched = train(model, x, way)
    assert all(torch.equal(a, b) for a, b in zip(plain, watched, strict=True))
    assert seen.watched >= 3 * 2 * 8
    assert (seen.saved, seen.notes, list(tmp_path.iterdir())) == ([], [], [])


def test_it_leaves_every_function_as_it_was():
    def state():
        return norm_with_no_eps.__code__, dict(vars(norm_with_no_eps)), list(sys.meta_path)

    before, signature = state(), inspect.signature(nn.MultiheadAttention.forward)
    with capture("out") as seen:
        assert inspect.signature(nn.MultiheadAttention.forward) == signature
        with pytest.raises(IndexError, match="Dimension out of range"):
            torch.ones(2).softmax(3)
        with pytest.raises(RuntimeError, match="already running"), capture("other"):
            pass
    torch.full([2], -torch.inf).softmax(0)
    assert (state(), seen.saved) == (before, [])


@each_way
def test_it_saves_a_nan_gradient_with_its_module_step_and_upstream_gradient(way, capsys):
    model = nn.Sequential(nn.Identity(), nn.Sequential(nn.LayerNorm(8, bias=False), Norm()))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with capture("out") as seen:
        for step in (1, 2, 3, 4):
            x = torch.randn(3, 8)
            x[1] *= step != 3
            (way(model, x.requires_grad_()) * 2).sum().backward()
            optimizer.step()
    (call,) = seen.saved
    assert (call.function, call.module, call.step, call.result) == ("no_eps", "1.1", 3, "grad_x")
    saved = torch.load(call.path)
    assert torch.equal(saved["grad_out"], torch.full([3, 8], 2.0))
    assert saved["x"].abs().sum(1).bool().tolist() == [True, False, True]
    assert seen.notes == (
        ["it ran under autocast, and `minimize` calls it without"] * (way is under_autocast)
    )
    assert "next:    kernfuzz minimize " in capsys.readouterr().err


@pytest.mark.parametrize("values", [(0, 1, 2), (1, 0, 2), (1, 2, 0), (0, 0, 1), (1, 1, 0)])
def test_checkpointed_calls_from_one_line_keep_their_own_inputs(values):
    weight = torch.ones(4, requires_grad=True)
    rows = [torch.full((1, 4), float(value), requires_grad=True) for value in values]

    def block(*rows):
        return sum(norm_with_no_eps(row * 1, weight) for row in rows)

    with capture("out") as seen:
        checkpoint(block, *rows, use_reentrant=False).sum().backward()
    assert torch.equal(torch.load(seen.saved[0].path)["x"], torch.zeros(1, 4))
    assert not seen.notes


def test_it_holds_no_input_that_checkpointing_or_the_backward_pass_has_freed():
    inputs = []

    def block(x):
        y = x * 2
        inputs.append(weakref.ref(y))
        return F.layer_norm(y, [8]) * x

    x = torch.randn(2, 8, requires_grad=True)
    with capture("out"):
        loss = checkpoint(block, x, use_reentrant=False).sum() + block(x).sum()
        assert [ref() is None for ref in inputs] == [True, False]
        gc.disable()
        loss.backward()
        gc.enable()
        assert [ref() is None for ref in inputs] == [True] * 3


def left_padded_call():
    q, k, v = torch.randn(3, 5, 4 + 2 + 2, 8).split([4, 2, 2], 2)
    padding = torch.zeros(3, 5, dtype=torch.bool)
    padding[2, :2] = True
    plain_attention(q, k, v, 0.25, True, key_mask=padding)
    return q, padding


def test_a_declared_call_is_saved_as_minimize_reads_it(kernfuzz):
    with capture("out") as seen:
        q, padding = left_padded_call()
    (call,) = seen.saved
    saved = torch.load(call.path)
    assert torch.equal(saved["q"], q.transpose(1, 2))
    assert saved["q"].stride() == q.transpose(1, 2).stride()
    assert saved["q"].as_strided([4 * 8], [1], 4 * 8).count_nonzero() == 0, "K was in this gap"
    assert torch.equal(saved["key_mask"][:, 0, 0], ~padding)
    assert (saved["scale"], saved["causal"]) == (0.25, "top_left")
    assert call.command[1] == f"{__file__}:plain_attention"


def test_a_slice_of_a_large_cache_is_saved_small_and_still_has_gaps():
    q, k = torch.full((1, 2, 3, 8), 1e30), torch.full((1, 2, 1000, 8), 1e30)[:, :, :3]
    with capture("out") as seen:
        sdpa(q, k, k, torch.ones(3, 3, dtype=torch.bool))
    saved = torch.load(seen.saved[0].path)["k"]
    assert torch.equal(saved, k)
    assert saved.stride()[1:] == (32, 8, 1), "24 elements, and a gap as aligned as the cache's"


def test_a_large_call_is_cut_to_the_batch_entry_and_head_that_failed():
    q, k = torch.randn(3, 4, 5, 8), torch.randn(3, 2, 5, 8)
    q[1, 3] = k[1, 1] = 1e30
    with capture("out", max_bytes=1000) as seen:
        sdpa(q, k, k, torch.ones(5, 5, dtype=torch.bool), enable_gqa=True)
    saved = torch.load(seen.saved[0].path)
    assert torch.equal(saved["q"], q[1:2, 3:4])
    assert torch.equal(saved["k"], k[1:2, 1:2])
    assert saved["q"].untyped_storage().nbytes() == 5 * 8 * 4
    assert seen.notes == ["the call has 3,865 bytes, so it was cut to batch entry 1 and head 3"]


def test_an_input_that_was_not_finite_blames_no_call_and_the_watch_goes_on(capsys):
    model = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.RMSNorm(8), nn.Softmax(-1))
    nn.init.constant_(model[1].bias, torch.inf)
    with capture("out") as seen:
        model(torch.randn(2, 8))
        assert seen.saved == []
        torch.full([1, 2], -torch.inf).softmax(1)
    assert seen.notes == [
        "infinity was first seen in the input of rms_norm in 2 (RMSNorm), step 1: x has infinity "
        "in 16 of 16 elements, first at [0, 0]; the last finite output came from layer_norm in "
        "0 (LayerNorm), step 1"
    ]
    assert [call.function for call in seen.saved] == ["softmax"]
    assert "so that call is not to blame" in capsys.readouterr().err


def test_a_nan_from_another_user_of_a_tensor_or_from_upstream_blames_no_call():
    x = torch.randn(2, 8, requires_grad=True)
    with capture("out") as seen:
        y = x * 1
        (F.layer_norm(y, [8]) + y * torch.nan).sum().backward()
        assert seen.notes == []
        (F.layer_norm(x, [8]) * torch.nan).sum().backward()
    assert seen.saved == []
    assert "grad_out has NaN" in seen.notes[0]


def test_masking_by_minus_infinity_is_no_failure():
    x = torch.tensor([[0, -torch.inf, 1]], requires_grad=True)
    with capture("out") as seen:
        (x.log_softmax(1)[:, ::2].sum() + x.softmax(1).square().sum()).backward()
        torch.full([2, 4096], 60000.0).half().softmax(0)
    assert (seen.watched, seen.saved, seen.notes) == (3, [], [])


@pytest.mark.parametrize(("rerun", "found"), [(True, ["grad_v"]), (False, [])])
def test_a_gradient_that_is_never_written_is_found_though_the_run_stays_finite(rerun, found):
    v = torch.randn(3, 1, 4, requires_grad=True)
    with capture("out", rerun=rerun) as seen:
        for ends in [[0, 1, 2, 3]] * 5 + [[0, 1, 2]]:
            one_token_segments(v.detach(), v.detach(), v, torch.tensor(ends)).sum().backward()
    assert [call.result for call in seen.saved] == found
    assert v.grad.isfinite().all()
    assert not torch.are_deterministic_algorithms_enabled()


def test_an_input_that_is_overwritten_is_saved_as_it_was_given():
    with capture("out") as seen:
        overwrites_x(torch.zeros(1, 4))
    assert torch.load(seen.saved[0].path)["x"].tolist() == [[0, 0, 0, 0]]


def test_mha_is_saved_as_the_attention_between_its_projections():
    mha = nn.MultiheadAttention(8, 2, kdim=4, vdim=6, add_bias_kv=True)
    nn.init.normal_(mha.in_proj_bias)
    tokens = torch.randn(5, 3, 8), torch.randn(7, 3, 4), torch.randn(7, 3, 6)
    tokens[0][:, 1] = tokens[1][:, 1] = 1e30
    masks = {"key_padding_mask": torch.rand(3, 7) < 0.3, "attn_mask": torch.rand(6, 5, 7) < 0.3}
    with capture("out") as seen:
        out = mha(*tokens, **masks)[0]
    saved = torch.load(seen.saved[0].path)
    again = sdpa(saved["q"], saved["k"], saved["v"], saved["mask"] & saved["key_mask"])
    torch.testing.assert_close(
        mha.out_proj(again.permute(2, 0, 1, 3).flatten(2))[:, ::2], out[:, ::2]
    )


def test_several_calls_are_saved_from_different_places_and_no_file_is_replaced():
    empty = torch.full([1, 2], -torch.inf)
    for _ in range(2):
        with capture("out", calls=2) as seen:
            for _ in range(2):
                empty.softmax(1)
            empty.log_softmax(1)
            empty.softmax(1)
    assert [(call.function, call.path.name) for call in seen.saved] == [
        ("softmax", "call_3.pt"),
        ("log_softmax", "call_4.pt"),
    ]


def test_a_bad_folder_is_told_at_once_and_a_failed_write_does_not_stop_the_model(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match="file is a file"), capture("file/out"):
        pass
    with capture("out") as seen:
        (tmp_path / "out").touch()
        assert torch.full([2], -torch.inf).softmax(0).isnan().all()
    assert "could not be saved" in seen.notes[0]


def test_shapes_are_recorded_with_no_values_and_aim_fuzz_and_verify(kernfuzz, tmp_path):
    q, k = torch.randn(2, 4, 9, 8, requires_grad=True), torch.randn(2, 2, 9, 8)
    for width in (37, 37, 53):  # A later run adds to the file.
        with capture("out", shapes=True):
            sdpa(q, k, k, is_causal=True, enable_gqa=True, scale=0.3)
            nn.LayerNorm(width, bias=False).bfloat16()(torch.randn(2, 3, width).bfloat16())
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["shapes.json"]
    attention, *norms = json.loads((tmp_path / "out/shapes.json").read_text())["shapes"]
    assert attention["with"] == ["backward", "causal"]
    assert (attention["sizes"]["kv_heads"], attention["sizes"]["head_group"]) == (2, 2)
    norm = {"op": "layer_norm", "dtype": "bf16", "with": ["backward", "weight"]}
    assert norms == [{**norm, "sizes": {"rows": 6, "width": width}} for width in (37, 53)]
    aimed = ["--shapes", "out/shapes.json", "--cases", 4, "--seed", 1, "--jobs", 1]
    assert kernfuzz("fuzz", "cpu.attention", "cpu.layer_norm", *aimed).returncode == 0


@pytest.mark.nightly
def test_compiled_code_is_left_as_it_is_and_said_to_be_hidden():
    graphs = []

    def recording(graph, inputs):
        graphs.append(graph.code)
        return graph

    def function(x):
        y = norm_with_no_eps(F.layer_norm(x, [8]), 2)
        torch._dynamo.graph_break()
        return y.softmax(-1)

    x, results = torch.randn(2, 8), []
    for watch in (nullcontext(), capture("out")):
        torch._dynamo.reset()
        with watch as seen:
            results.append(torch.compile(function, backend=recording)(x))
    assert graphs[:2] == graphs[2:]
    assert torch.equal(*results)
    assert "calls within that code are not watched" in seen.notes[0]


@pytest.mark.nightly
@pytest.mark.parametrize("compiled", [False, True])
def test_flex_attention_is_saved_with_the_mask_cap_and_bias_of_its_functions(compiled):
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    q, slopes = torch.randn(2, 2, 6, 16), torch.tensor([0.5, 0.25])
    v = q.clone()
    v[1, 1] = 3e38
    blocks = create_block_mask(lambda b, h, i, j: i >= j, None, None, 6, 6, device="cpu")

    def score_mod(score, b, h, i, j):
        return 30 * torch.tanh(score / 30) + slopes[h] * (j - i)

    attend = torch.compile(flex_attention, backend="eager") if compiled else flex_attention
    q[1, 1, :, 0], q[1, 1, :, 1] = 1e30, torch.tensor([1e30, -1e30] * 3)
    with capture("out", max_bytes=0) as seen:
        attend(q, q, v, score_mod, blocks)
    saved = torch.load(seen.saved[0].path)
    distances = torch.arange(6) - torch.arange(6)[:, None]
    assert torch.equal(saved["mask"], (distances <= 0)[None, None])
    assert torch.equal(saved["bias"], (0.25 * distances)[None, None])
    assert saved["softcap"] == 30
