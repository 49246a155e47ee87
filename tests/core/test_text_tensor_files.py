"""The readers of JSON, printed tensors, CSV and typed lists."""

import json
from math import inf, nan

import pytest
from tensor_dump import INPUTS, assert_holds, read, refusal

np = pytest.importorskip("numpy")

SMALL = [2 <= key <= query for query in range(6) for key in range(6)]
MASK = [[1, 0, 0], [1, 1, 0], [0, 1, 1]]
REALS = [[0.5, -inf], [-1234.25, 0]]


@pytest.fixture
def saved(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "saved.txt"
        path.write_bytes(text.encode(encoding))
        return path

    return write


def assert_reads(spec, expected, *flags):
    (array,) = read(spec, *flags)["arrays"].values()
    assert_holds(array, np.shape(expected), np.ravel(expected))
    return array


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_sample_inputs(saved, encoding, newline):
    mask = np.reshape(SMALL, (6, 6))
    for name, expected in [
        ("small.csv", mask),
        ("small.json", mask),
        ("small-printed.txt", mask),
        ("small-additive-printed.txt", np.where(mask, 0, -inf)),
        ("cu-seqlens-printed.txt", [0, 5, 5, 133, 200]),
    ]:
        assert_reads(saved((INPUTS / name).read_text().replace("\n", newline), encoding), expected)


def test_a_print_that_left_rows_out():
    error = refusal(INPUTS / "cut-short-printed.txt")
    assert "line 1, column 32" in error
    assert "torch.save" in error


@pytest.mark.parametrize(
    "show", [str, repr, lambda a: json.dumps(a.tolist()), lambda a: str(a.tolist())]
)
def test_what_numpy_and_python_print(saved, show):
    for array in [
        np.arange(120).reshape(2, 1, 2, 30) - 50,
        np.array(MASK, bool),
        np.array([[0.5, -inf], [nan, -1e9]], np.float32),
    ]:
        assert_reads(saved(show(array)), array)


def test_what_torch_prints(saved):
    torch = pytest.importorskip("torch")
    lowest = torch.tensor([[0, torch.finfo(torch.bfloat16).min]], dtype=torch.bfloat16)
    weight = torch.nn.Parameter(torch.tensor([[0.5, -inf], [-12.25, 0]]))
    for tensor in [lowest, weight, weight[None, :, None] * 2, torch.arange(90).view(2, 45).int()]:
        for text in [f"{tensor}", f"{tensor=}", f"mask: {tensor.shape} {tensor}"]:
            assert_reads(saved(text), tensor.tolist())
    assert "only the digits" in read(saved(str(weight)))["notes"]
    array = assert_reads(saved(str(lowest)), lowest.tolist())
    assert (array["element"], array["typed"]) == ("bf16", True)


@pytest.mark.parametrize(
    ("text", "expected", "element"),
    [
        ("Array([[ True, False]], dtype=bool)", [[1, 0]], "bool"),
        ("Array([0, -inf], dtype=bfloat16, weak_type=True)", [0, -inf], "bf16"),
        ("tf.Tensor(\n[[1 0]\n [0 1]], shape=(2, 2), dtype=int32)", [[1, 0], [0, 1]], "int32"),
        (">>> mask[0]\ntensor([1, 0], device='cuda:0')", [1, 0], "int64"),
        ("tensor([0., 1.], grad_fn=<SelectBackward0>)", [0, 1], "fp64"),
        ("mask = torch.tensor([0, -float('inf'), float('nan'),])  # note", [0, -inf, nan], "fp64"),
        ("[np.int64(0), np.int64(5)]", [0, 5], "int64"),
        ("[tensor(0, device='cuda:0'), tensor(5)]", [0, 5], "int64"),
        ('[0, "-inf", "Infinity", -1e999]', [0, -inf, inf, -inf], "fp64"),
        ("[[], []]", [[], []], "fp64"),
    ],
)
def test_other_bracketed_text(saved, text, expected, element):
    assert assert_reads(saved(text), expected)["element"] == element


@pytest.mark.parametrize("show", ["tensor([[0, 1],\n        [1, 1]])", "[[0 1]\n [1 1]]"])
@pytest.mark.parametrize(
    ("before", "on_each_line", "after"),
    [
        ("2031-01-30 04:48:02,123 INFO mask=", "", ""),
        ("[2031-01-30 04:48:02,123] [INFO] [a.py:7:step] ", "", "\n[04:48:03] [INFO] done"),
        ("I0130 04:48:02.123 77 train.py:12] ", "", " step=3"),
        ("\x1b[32m04:48\x1b[0m | \x1b[1mINFO\x1b[0m | \x1b[1m", "", "\x1b[0m"),
        ("(Worker pid=12) mask: ", "", ""),
        ("In [3]: np.array(mask[0])\nOut[3]:\n", "", "\n\nIn [4]: "),
        ("[3]:\n", "", ""),
        ("(Pdb) p mask\n", "", "\n(Pdb) "),
        ("", "[rank0]:", ""),
        ("mask = ", "[0] ", ""),
        ("", "3: ", ""),
        ("mask ", "2031-01-30T04:48:02.{}Z ", ""),
    ],
)
def test_a_print_within_a_log_or_a_notebook(saved, show, before, on_each_line, after):
    lines = (before + show + after).split("\n")
    text = "\n".join(on_each_line.format(9 + i) + line for i, line in enumerate(lines))
    assert_reads(saved(text), [[0, 1], [1, 1]])


def test_several_tensors_in_one_text(saved):
    document = {"step": 3, "é😀": {"mask": MASK, "id": None}, "tokens": ["a]"], "b": [{"x": [1]}]}
    file = read(saved(json.dumps(document)))
    assert list(file["arrays"]) == ["é😀.mask", "b.0.x"]
    assert "tokens was left out" in file["notes"]
    path = saved("{'ids': [[1], [2, 3]], 'attention_mask': tensor([[1, 0]], device='cuda:0')}")
    assert "ids: line 1, column 20: this list has 2 items" in refusal(path)
    assert_reads(f"{path}:attention_mask", [[1, 0]])
    path = saved("q = tensor([1])\nk = tensor([2])")
    assert_reads(f"{path}:k", [2])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1;0;0\n1;1;0\n0;1;1", MASK),
        ("1\t0\t0\n1\t1\t0\n0\t1\t1\n", MASK),
        ("sep=|\n1|0|0\n1|1|0\n0|1|1\n", MASK),
        ('"1", "0", "0"\n"1", "1", "0"\n"0", "1", "1"\n', MASK),
        ("TRUE,FALSE,FALSE\nTRUE,TRUE,FALSE\nFALSE,TRUE,TRUE\n", MASK),
        ("WAHR;FALSCH\nFALSCH;FALSCH\n", [[1, 0], [0, 0]]),
        (",,,,\n,1,0,0,\n,1,1,0,\n,0,1,1,\n,,,,\n\n", MASK),
        ('Mask; saved today [layer 3]\n\na,"b,\n""c""",d\n1,0,0\n1,1,0\n0,1,1\n', MASK),
        (",0,1,2\n0,1,0,0\n1,1,1,0\n2,0,1,1\n", MASK),
        ("0,1,2\n1,0,0\n1,1,0\n0,1,1\n", MASK),
        ("0,1,0,0\n1,1,1,0\n2,0,1,1\n", MASK),
        ("query,0,1,2\n0,1,0,0\n1,1,1,0\n2,0,1,1\n", MASK),
        (",k0,k1,k2\nq0,1,0,0\nq1,1,1,0\nq2,0,1,1\n", MASK),
        ("0,1\nTrue,False\n", [1, 0]),
        ("0,1\n1,1\n", [[0, 1], [1, 1]]),
        (",0\n0,0\n1,5\n2,133\n", [0, 5, 133]),
        ("0\n1.0\n0.0\n", [1, 0]),
        ("0.0\n5\n128\n", [0, 5, 128]),
        ("[layer 3]\n1,0\n1,1\n", [[1, 0], [1, 1]]),
        ("0,1,2,3\n", [0, 1, 2, 3]),
        ("```csv\n1,0\n```\n", [1, 0]),
        ("lengths\n5\n0\n128\n", [5, 0, 128]),
        ("0,5;-inf\n-1.234,25;0\n", REALS),
        ('"0,5",-Inf\n"-1234,25",0\n', REALS),
        ('0.5,-∞\n"\u22121,234.25",0\n', REALS),
        ("0;-3,40E+38\n", [0, -3.4e38]),
        ("1,234;0,5\n", [1.234, 0.5]),
    ],
)
def test_csv(saved, text, expected):
    assert_reads(saved(text), expected)


def test_what_was_taken_for_labels_is_said(saved):
    notes = read(saved(",0,1\n0,1,0\n1,1,1\n"))["notes"]
    assert notes == "line 1 was taken for a header\ncolumn 1 was taken for row labels"
    assert "empty columns" in read(saved("1,0,\n1,1,\n"))["notes"]


@pytest.mark.parametrize(
    "options", [{}, {"delimiter": ","}, {"fmt": "%9.2f", "header": "a, b", "footer": "1;2"}]
)
def test_savetxt(tmp_path, options):
    for array in [REALS, [0, 5, 133]]:
        np.savetxt(tmp_path / "a.txt", array, **options)
        assert_reads(tmp_path / "a.txt", array)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "it is empty"),
        ("hello", "holds no numbers"),
        ("[[1, 0], [1", "cut short"),
        ('{"mask": [1], "na', "cut short"),
        ("[[1, 0], [1]]", "this list has 1 items, but those before it have 2"),
        ("[[1], 0]", "a number stands where there were lists"),
        ("[0, []]", "a list stands where there were numbers"),
        ("[1, null]", 'line 1, column 5: "null" is not a number'),
        ("[1,, 0]", "expected a value"),
        ("[0,5 1,5]", 'expected "," or "]"'),
        ("[1, 0] 1", "expected another tensor or the end"),
        ("[[0 0 ... 0 0]]", "left values out"),
        ("tensor([300], dtype=torch.int8)", "300 is not a value of its dtype"),
        ("[" * 100_000, "nested over 32 deep"),
        ('{"a":' * 100_000, "nested over 64 deep"),
        ("1,0\n1", "line 2: it has 1 cells, but line 1 has 2; the file may be cut short"),
        ("1,,0\n1,1,0", "line 1, cell 2: it is empty"),
        ("1,0\n1,x", 'line 2, cell 2: "x" is not a number'),
        ("#NAME?,#NAME?\n0,#NAME?", 'line 1, cell 1: "#NAME?" is a spreadsheet\'s error'),
        ('1,"0', "a quote is never closed"),
        ("0;-10.000\n0;0", 'line 1, cell 2: "-10.000" could have decimals or a thousands'),
        ('0,"1,024"', '"1,024" could have decimals or a thousands'),
        ("0,1,2\n5,6,7", "line 1: these numbers count up"),
        ("0\n1\n1\n0\n", "line 1: this 0 is ambiguous"),
        ("0\n5\n128\n", "line 1: this 0 is ambiguous"),
        ("INFO tensor([1, 0])\n1, 1]])", "expected another tensor or the end"),
        ("INFO tensor([[1, 0],\n[x 1]])", '"x" is not a number'),
        ("0,7\n1,8\n2,9", "column 1: these numbers count up"),
    ],
    ids=lambda text: text[:20],
)
def test_refused_text(saved, text, cause):
    path = saved(text)
    assert refusal(path).startswith(f"{path}: ")
    assert cause in refusal(path)


@pytest.mark.parametrize(
    "text",
    ["0,5,133", "0 5 133", "0, 5, 133,", "[0, 5, 133]", "(0, 5, 133)", "tensor([0, 5, 133])"],
)
def test_typed_lists(text):
    assert assert_reads(text, [0, 5, 133], "--typed")["element"] == "int64"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("0,x", 'column 3: "x" is not a number'),
        ("0,,5", "column 3"),
        ("[0] [5]", "several"),
    ],
)
def test_refused_typed_lists(text, cause):
    assert cause in refusal(text, "--typed")
