# A target to start from. Put your kernel in place of this one, and run: kernfuzz fuzz THIS_FILE
# It runs on a GPU if there is one, and on the emulated device if not. See docs/cuda.md.
import torch
import triton
import triton.language as tl

import kernfuzz


# Every configuration is tried, and a finding records its own.
@triton.autotune(
    [
        triton.Config({"QUERIES": 32, "KEYS": 32}, num_warps=2, num_stages=1),
        triton.Config({"QUERIES": 64, "KEYS": 64}, num_warps=4, num_stages=2),
    ],
    key=["DIM"],
)
@triton.jit(do_not_specialize=["queries", "keys", "group"])
def forward(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    group: tl.tensor,
    scale: tl.tensor,
    CAUSAL: tl.constexpr,
    DIM: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    head = tl.program_id(0).to(tl.int64)
    rows = tl.program_id(1) * QUERIES + tl.arange(0, QUERIES)[:, None]
    own = (head * queries + rows) * DIM + tl.arange(0, DIM)
    query = tl.load(q + own, rows < queries, other=0)
    peak = tl.full([QUERIES], -float("inf"), tl.float32)
    total = tl.zeros([QUERIES], tl.float32)
    sums = tl.zeros([QUERIES, DIM], tl.float32)
    end = tl.minimum(keys, (tl.program_id(1) + 1) * QUERIES) if CAUSAL else keys
    for start in range(0, end, KEYS):
        columns = start + tl.arange(0, KEYS)
        tile = (head // group * keys + columns[:, None]) * DIM + tl.arange(0, DIM)
        scores = tl.dot(query, tl.load(k + tile, columns[:, None] < keys, other=0).T) * scale
        allowed = columns[None, :] < (tl.minimum(keys, rows + 1) if CAUSAL else keys)
        scores = tl.where(allowed, scores, -float("inf"))
        # Key 0 is allowed for every query, so the peak is finite from the first tile on.
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        value = tl.load(v + tile, columns[:, None] < keys, other=0)
        sums = tl.dot(weights.to(value.dtype), value, sums * decay[:, None])
        peak, total = new_peak, total * decay + tl.sum(weights, 1)
    tl.store(out + own, sums / total[:, None], rows < queries)


# For a backward pass, call a torch.autograd.Function and take out backward=False.
@kernfuzz.target(
    "attention",
    dtypes=["bf16", "fp16"],
    takes=["unequal_lengths", "gqa"],
    sizes={"head_dim": [32, 64]},
    conventions={"masked_nan": "may_spread"},  # a masked weight of 0 is multiplied by V
    backward=False,
)
def my_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float, causal: bool
) -> torch.Tensor:
    batch, heads, queries, dim = q.shape
    out = torch.empty_like(q)

    def grid(config: dict[str, int]) -> tuple[int, int]:
        return batch * heads, triton.cdiv(queries, config["QUERIES"])

    forward[grid](q, k, v, out, queries, k.shape[2], heads // k.shape[1], scale, causal, dim)
    return out
