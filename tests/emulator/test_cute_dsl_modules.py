"""What reports say of PTX from CuTe DSL."""

import executor
import pytest
from ptx import HEADER


def report_of(symbol, first_line=""):
    text = f"{first_line}{HEADER}.visible .entry {symbol}() {{ trap; }}"
    return executor.run(text, {}, 1, 1, kernel=symbol)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("kernel_cutlass_rms_norm_tensorptrf32gmemo81_0", "rms_norm"),
        ("kernel_cutlass_kernel_Softmax_object_at__tensorptrf16gmem_0", "kernel_Softmax"),
        ("copy_ptrs", "copy_ptrs"),
    ],
)
def test_a_kernel_is_named_without_its_arguments_types(symbol, name):
    assert report_of(symbol)["fault"]["kernel"] == name


def test_a_module_has_the_specialisation_that_its_first_line_names():
    (named,) = report_of("named", "// specialisation 12ab\n")["modules"]
    (plain,) = report_of("plain")["modules"]
    assert named["specialisation"] == "12ab"
    assert "specialisation" not in plain
