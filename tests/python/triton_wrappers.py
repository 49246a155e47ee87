"""Targets for test_triton.py: one small kernel, called in the ways that real wrappers do."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import kernfuzz

DEVICE = triton.runtime.driver.active.get_active_torch_device()
CAPABILITY = torch.cuda.get_device_capability()

sizes = {"rows": [2, 3], "width": {"min": 17, "max": 31}}
target = kernfuzz.target(
    "softmax", sizes=sizes, conventions={"empty_row": "undefined"}, backward=False
)


@triton.jit
def softmax(x, out, width, spill, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    row = tl.program_id(0) * width + columns
    logits = tl.load(x + row, columns < width, other=-float("inf"))
    weights = tl.exp(logits - tl.max(logits))
    tl.store(out + row, weights / tl.sum(weights), columns < width + spill)


def launch(x, spill=0):
    out = torch.empty(x.shape, device="cuda")
    softmax[(len(x),)](x, out, x.shape[1], spill, 32, num_warps=1)
    return out


@target
def asks_about_the_gpu(x):
    assert torch.cuda.is_available()
    assert (x.is_cuda, x.is_cpu, x.get_device()) == (True, False, torch.cuda.current_device())
    assert x.device == DEVICE == torch.ones(1).cuda().device == x.to("cuda:0", torch.half).device
    properties = torch.cuda.get_device_properties(x.device)
    assert (properties.major, properties.minor) == CAPABILITY == (8, 0)
    assert (properties.multi_processor_count, torch.cuda.is_bf16_supported()) == (108, True)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.device(x.device.index), torch.cuda.stream(stream), torch.cuda.nvtx.range("a"):
        out = launch(x + torch.zeros(1, device=x.device))
    torch.cuda.synchronize()
    return out


@torch.library.custom_op("mine::softmax", mutates_args=(), device_types="cuda")
def operator(x: torch.Tensor) -> torch.Tensor:
    assert x.is_cuda
    return launch(x)


@target
def custom_operator(x):
    return torch.ops.mine.softmax(x)


@triton.jit
def copy_through_table(table, places, BLOCK: tl.constexpr):
    out, count = places
    index = tl.arange(0, BLOCK)
    source = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(out + index, tl.load(source + index, index < count), index < count)


@target
def table_of_pointers(x):
    weights, out = launch(x), torch.empty_like(x)
    table = torch.tensor([weights.data_ptr()], device=x.device)
    copy_through_table[(1,)](table, (out, x.numel()), 128, num_warps=1)
    return out


@triton.jit
def copy_tile(source, out):
    out.store([0, 0], source.load([0, 0]))


@target
def tensor_descriptors(x):
    padded = torch.nn.functional.pad(launch(x), (0, 32 - x.shape[1]))
    out = torch.empty_like(padded)
    copy_tile[(1,)](*(TensorDescriptor.from_tensor(t, [4, 32]) for t in (padded, out)), num_warps=1)
    return out[:, : x.shape[1]]


@target
def without_triton(x):
    assert not x.is_cuda
    return x.softmax(-1)


@target
def bad_store(x):
    return launch(x, spill=2)


@target
def bad_mask(x):
    return launch(x, spill=-1)


def drop_the_unfit(configs, arguments, **keywords):
    return [config for config in configs if config.kwargs["BLOCK"] != 8]


# A block of 16 is too narrow. One of 8 would be too, but is never a candidate.
tuned = triton.autotune(
    [triton.Config({"BLOCK": block}, num_warps=1) for block in (32, 16, 8)],
    key=["width"],
    prune_configs_by={"early_config_prune": drop_the_unfit},
)(softmax)


@target
def bad_configuration(x):
    out = torch.zeros_like(x)
    tuned[(len(x),)](x, out, x.shape[1], 0)
    return out
