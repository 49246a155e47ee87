"""Triton's own use of tensor maps and wgmma, as a check of the emulator's that is independent."""

import pytest
from python_support import assert_clean, framework, fuzz, write

pytestmark = pytest.mark.nightly

ATTENTION = """
    import kernfuzz, torch, triton
    import triton.language as tl
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit(do_not_specialize=["keys"])
    def attend(q, k, v, out, keys, scale):
        head, first = tl.program_id(0), tl.program_id(1) * 64
        queries = q.load([head, first, 0]).reshape(64, 64)
        top, total = tl.full([64], -float("inf"), tl.float32), tl.zeros([64], tl.float32)
        sums = tl.zeros([64, 64], tl.float32)
        for key in range(0, keys, 32):
            scores = tl.dot(queries, k.load([head, key, 0]).reshape(32, 64).T) * scale
            scores = tl.where(key + tl.arange(0, 32) < keys, scores, -float("inf"))
            new_top = tl.maximum(top, tl.max(scores, 1))
            weights, rescale = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
            values = v.load([head, key, 0]).reshape(32, 64)
            sums = tl.dot(weights.to(values.dtype), values, sums * rescale[:, None])
            top, total = new_top, total * rescale + tl.sum(weights, 1)
        out.store([head, first, 0], (sums / total[:, None]).to(out.dtype).reshape(1, 64, 64))

    @kernfuzz.target("attention", dtypes="bf16", sizes={"head_dim": 64}, backward=False,
                     architectures=["sm_90"])
    def attention(q, k, v):
        out = torch.empty_like(q)
        maps = [
            TensorDescriptor.from_tensor(tensor.flatten(0, 1), [1, rows, 64])
            for tensor, rows in ((q, 64), (k, 32), (v, 32), (out, 64))
        ]
        attend[q.shape[0] * q.shape[1], triton.cdiv(q.shape[2], 64)](*maps, k.shape[2], 0.125)
        return out
    """


@pytest.mark.parametrize("name", ["triton", "torch-cuda"])
def test_attention_with_tensor_descriptors_is_right(kernfuzz, tmp_path, monkeypatch, name):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    file = write(tmp_path, ATTENTION, prelude="")
    assert_clean(fuzz(kernfuzz, file, "--python", framework(name), cases=100))
    (ptx,) = (path.read_text() for path in tmp_path.glob("triton/*/attend.ptx"))
    assert "wgmma.mma_async" in ptx
    assert "cp.async.bulk.tensor" in ptx
