"""The readers of binary formats, on files that PyTorch, NumPy and safetensors write."""

import argparse
import collections
import io
import itertools
import os
import pickle
import struct
import subprocess
import sys
import zipfile

import pytest
from tensor_dump import DUMP, INPUTS, assert_holds, dump, read, refusal

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ELEMENTS = {"bool": "bool", "float16": "fp16", "float32": "fp32", "float64": "fp64"}
ELEMENTS |= {name: name for name in INTEGERS}
TORCH_ELEMENTS = ELEMENTS | {"bfloat16": "bf16"}
BASE = torch.arange(24.0).view(2, 3, 4)
Pair = collections.namedtuple("Pair", "first second")


def sample(dtype):
    values = [0, 1, 100, 7, 0, 1] if dtype.startswith("u") else [0, 1, -100, 7, 0, -1]
    if "float" in dtype:
        values = [-0.5, float("-inf"), float("nan"), 2.0**-20, 0, 60000]
    return torch.tensor(values).to(getattr(torch, dtype)).view(2, 3)


def assert_same(arrays, tensors):
    assert list(arrays) == list(tensors)
    for name, tensor in tensors.items():
        assert_holds(arrays[name], tensor.shape, tensor.reshape(-1).tolist())


def rezip(path, edit, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, edit(name.split("/", 1)[-1], data))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


@pytest.fixture(params=[(True, 2), (False, 2), (True, 5), (False, 4)], ids=str)
def save(request, path):
    """torch.save, as a zip archive or not, and in some pickle protocol."""

    def run(value):
        zipped, protocol = request.param
        torch.save(value, path, _use_new_zipfile_serialization=zipped, pickle_protocol=protocol)
        return path

    return run


def test_one_mask_in_three_formats():
    allowed = torch.ones(2, 1, 96, 96, dtype=torch.bool).tril()
    allowed[1, :, :, :17] = False
    assert_same(read(INPUTS / "left-padded-allowed.npy")["arrays"], {"": allowed})
    assert_same(read(INPUTS / "left-padded-blocked.pt")["arrays"], {"": ~allowed})
    additive = read(INPUTS / "left-padded-additive.safetensors")["arrays"]
    assert_same(additive, {"attention_mask": allowed.float().log()})


def test_torch_dtypes(save):
    tensors = {dtype: sample(dtype) for dtype in TORCH_ELEMENTS}
    arrays = read(save(tensors))["arrays"]
    assert_same(arrays, tensors)
    assert {name: array["element"] for name, array in arrays.items()} == TORCH_ELEMENTS


def test_views_of_one_storage(save):
    views = {
        "permuted": BASE.permute(2, 0, 1),
        "sliced": BASE[1:, ::2, 1:],
        "expanded": BASE[:, 1:2, None, 2].expand(2, 3, 5),
        "windows": BASE.flatten().unfold(0, 5, 2),
        "scalar": BASE[1, 2, 3],
        "empty": BASE[:, 3:],
        "whole": BASE,
        "again": BASE,
    }
    assert_same(read(save(views))["arrays"], views)


def test_a_checkpoint_with_other_things_in_it(save):
    tagged = BASE[0].clone()
    tagged.origin = "layer 3"
    module = torch.nn.LayerNorm(2)
    fortran = np.asfortranarray(np.arange(200, 206, dtype=">i4").reshape(2, 3))
    checkpoint = {
        "step": 10**30,
        "others": ["text", b"\xff", 1.5, None, {1, 2}, torch.bfloat16, np.float32(1), range(3)],
        "model": module.state_dict(),
        "batch": [(BASE[1], 7), {5: torch.nn.Parameter(BASE[0])}],
        "args": argparse.Namespace(lr=0.1, mask=tagged),
        "pair": Pair(1, BASE),
        "numpy": fortran,
        "objects": np.array([{}, None]),
        "complex": torch.ones(2, dtype=torch.complex64),
        "sparse": BASE.to_sparse(),
        "fp8": BASE.to(torch.float8_e4m3fnuz),
    }
    checkpoint["itself"] = checkpoint
    file = read(save(checkpoint))
    expected = {"model.weight": module.weight, "model.bias": module.bias, "batch.0.0": BASE[1]}
    expected |= {"batch.1.5": BASE[0], "args.mask": tagged, "pair.1": BASE, "numpy": fortran}
    assert_same(file["arrays"], expected)
    left_out = [note.split()[0] for note in file["notes"].splitlines()]
    assert left_out == ["objects", "complex", "sparse", "fp8"]


def test_numpy_arrays_in_every_order_of_axes(save):
    orders = itertools.permutations(range(3))
    arrays = {str(axes): BASE.numpy().transpose(axes) for axes in orders}
    assert_same(read(save(arrays))["arrays"], arrays)


def test_lists_of_numbers_are_tensors(save):
    lists = {"mask": [[True, False]] * 2, "bias": (0, -0.5), "ends": [np.int32(0), np.int32(200)]}
    file = read(save(lists | {"ragged": [[1], [2, 3]], "x": BASE}))
    expected = {name: np.array(values) for name, values in lists.items()}
    assert_same(file["arrays"], expected | {"x": BASE})
    assert "ragged was left out" in file["notes"]


def test_a_name_picks_one_tensor(tmp_path):
    path = tmp_path / "12:30.pt"
    torch.save({"a": BASE[0], "b:0": BASE[1], "sparse": BASE.to_sparse()}, path)
    assert_same(read(f"{path}:b:0")["arrays"], {"b:0": BASE[1]})
    assert 'no tensor named "c"; it holds a, b:0, sparse' in refusal(f"{path}:c")
    assert "to_dense" in refusal(f"{path}:sparse")


def test_saved_from_a_gpu_of_a_big_endian_machine(path):
    def edit(name, data):
        if name == "data.pkl":
            assert b"X\3\0\0\0cpu" in data
            return data.replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:3")
        if name == "data/0":
            return np.frombuffer(data, "<f4").byteswap().tobytes()
        return b"big" if name == "byteorder" else data

    torch.save(BASE.mT, path)
    rezip(path, edit, zipfile.ZIP_DEFLATED)
    assert torch.equal(torch.load(path, map_location="cpu"), BASE.mT)
    assert_same(read(path)["arrays"], {"": BASE.mT})


def test_the_oldest_pickle_protocol_that_torch_takes(path):
    torch.save({"on": True, "step": 10**30, "x": BASE}, path, pickle_protocol=1)
    assert_same(read(path)["arrays"], {"x": BASE})


def test_saved_without_checksums(path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(BASE, path)
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same(read(path)["arrays"], {"": BASE})


def test_nothing_in_a_pickle_is_run(save, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert_same(read(save({"x": MakesFolder(), "y": BASE}))["arrays"], {"y": BASE})
    assert not (tmp_path / "made").exists()


def nested(depth, width):
    value = BASE
    for _ in range(depth):
        value = [value] * width
    return value


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (lambda: {"step": 1}, "holds no tensor"),
        (lambda: torch.ones(1).expand(2**30, 2**30), "limit of 2^36 elements"),
        (lambda: nested(40, 2), "over 131072 tensors"),
        (lambda: nested(260, 1), "nested over 256 deep"),
        (lambda: torch.empty(2, device="meta"), "meta tensor"),
        (lambda: torch.ones(2)._neg_view(), "resolve_neg"),
        (lambda: {"a.b": BASE, "a": {"b": BASE}}, 'two tensors are named "a.b"'),
    ],
)
def test_what_torch_saves_and_is_refused(path, value, cause):
    torch.save(value(), path)
    assert cause in refusal(path)


def test_a_view_that_leaves_its_storage(path):
    torch.save(BASE[1], path)
    rezip(path, lambda name, data: data[:-1] if name == "data/0" else data)
    assert "needs 96 bytes, and there are 95" in refusal(path)


def test_a_flipped_bit_in_an_archive(path):
    torch.save(BASE, path)
    path.write_bytes(path.read_bytes().replace(struct.pack("f", 23), struct.pack("f", 22)))
    assert "damaged: CRC error" in refusal(path)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("endian", "<>")
def test_npy(path, version, order, endian):
    for dtype, element in ELEMENTS.items():
        array = sample(dtype).numpy().astype(np.dtype(dtype).newbyteorder(endian), order=order)
        with path.open("wb") as file:
            np.lib.format.write_array(file, array, version)
        arrays = read(path)["arrays"]
        assert_same(arrays, {"": array})
        assert arrays[""]["element"] == element


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_npz(tmp_path, savez):
    path = tmp_path / "a.npz"
    arrays = {"maské": BASE.numpy().T, "scalar": np.array(3), "none": np.zeros((2, 0))}
    savez(path, **arrays, objects=np.array([{}]), words=["a"], records=np.zeros(2, "i4,f4"))
    assert_same(read(path)["arrays"], arrays)
    assert "objects: it is an object array" in refusal(f"{path}:objects")


def test_an_archive_that_would_unpack_to_too_much(path):
    array = io.BytesIO()
    np.save(array, np.zeros(2**17, bool))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.npy", array.getvalue())
        archive.getinfo("a.npy").file_size = 2**40
    assert "claims more bytes than the archive can hold" in refusal(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.npy", array.getvalue() + bytes(2**24))
        archive.getinfo("a.npy").file_size = 2**34
    assert "over 8 GiB" in refusal(path)


def test_every_code_of_fp8(path, save):
    codes = torch.arange(256, dtype=torch.uint8)
    tensors = {
        name: codes.clone().view(getattr(torch, name))
        for name in ("float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu")
    }
    values = {name: tensor.float() for name, tensor in tensors.items()}
    assert_same(read(save(tensors))["arrays"], values)
    safetensors.save_file(tensors, path)
    arrays = read(path)["arrays"]
    assert_same({name: arrays[name] for name in tensors}, values)


def test_safetensors(path):
    tensors = {dtype: sample(dtype) for dtype in TORCH_ELEMENTS}
    safetensors.save_file(
        tensors | {"complex": torch.ones(2, dtype=torch.complex64)}, path, {"by": "test"}
    )
    file = read(path)
    assert_same({name: file["arrays"][name] for name in tensors}, tensors)
    assert {name: array["element"] for name, array in file["arrays"].items()} == TORCH_ELEMENTS
    assert "complex was left out" in file["notes"]


WRITERS = {
    "pt": lambda tensor, path: torch.save(tensor, path),
    "pth": lambda tensor, path: torch.save(tensor, path, _use_new_zipfile_serialization=False),
    "npy": lambda tensor, path: np.save(path, tensor.numpy()),
    "npz": lambda tensor, path: np.savez(path, tensor.numpy()),
    "safetensors": lambda tensor, path: safetensors.save_file({"x": tensor}, path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_that_is_cut_short_anywhere(tmp_path, suffix):
    whole = tmp_path / f"whole.{suffix}"
    WRITERS[suffix](BASE, whole)
    data = whole.read_bytes()
    paths = [tmp_path / str(size) for size in range(6, len(data))]
    for path in paths:
        path.write_bytes(data[: int(path.name)])
    for path, file in zip(paths, dump(*paths), strict=True):
        assert file["error"].startswith(f"{path}: ")
        assert "cut short" in file["error"]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_large_mask_is_held_once(tmp_path, suffix):
    path = tmp_path / f"large.{suffix}"
    WRITERS[suffix](torch.ones(2, 1, 4096, 4096, dtype=torch.bool).tril(), path)
    # A child starts with its parent's peak memory, so the parent must be small.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", measure, DUMP, "--count", path]
    listing, peak_kib = subprocess.check_output(command, text=True).splitlines()
    assert f'"nonzero": {4096 * 4097},' in listing
    assert int(peak_kib) * 1024 < 1.6 * path.stat().st_size


def test_other_files_say_what_they_are(path):
    path.write_bytes(pickle.dumps([1]))
    assert "plain pickle" in refusal(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    assert "save it as CSV" in refusal(path)
    assert "No such file" in refusal(path.with_name("absent"))
    assert "Is a directory" in refusal(path.parent)


def test_a_pipe():
    data = (INPUTS / "left-padded-blocked.pt").read_bytes()
    listing = subprocess.check_output([DUMP, "--count", "/dev/stdin"], input=data)
    assert b'"shape": [2, 1, 96, 96]' in listing
