"""Runs forms on a GPU: ptxas compiles them, and the driver's library launches them."""

import bisect
import ctypes
import itertools
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from ptx import SCRATCH_BYTES, aligned


def ptxas(forms, arch):
    """Returns the machine code, with a kernel kN for form N, or else the forms that it refuses."""
    header = f".version 8.8\n.target {arch}\n.address_size 64\n"
    kernels = [form.kernel(f"k{index}") for index, form in enumerate(forms)]
    last_lines = list(itertools.accumulate(text.count("\n") for text in [header, *kernels]))
    with tempfile.TemporaryDirectory() as folder:
        source, image = Path(folder, "forms.ptx"), Path(folder, "forms.cubin")
        source.write_text(header + "".join(kernels))
        command = ["ptxas", f"-arch={arch}", source, "-o", image]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            return image.read_bytes(), set()
    lines = re.findall(r"forms\.ptx, line (\d+); (?:error|fatal)", result.stderr)
    if not lines:
        raise RuntimeError(f"ptxas failed on {forms[0].name} or a later form: {result.stderr}")
    return None, {forms[bisect.bisect_left(last_lines, int(line)) - 1] for line in lines}


def compile_accepted(forms, arch):
    """The forms that exist for `arch`, and their machine code."""
    while forms:
        image, refused = ptxas(forms, arch)
        if image:
            return forms, image
        forms = [form for form in forms if form not in refused]
    return [], None


class Gpu:
    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        context, name = ctypes.c_void_p(), ctypes.create_string_buffer(256)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuDeviceGetName", name, len(name), 0)
        self.name = name.value.decode()
        self.arch = f"sm_{self.attribute(75)}{self.attribute(76)}"
        self.target = "sm_90a" if self.arch == "sm_90" else self.arch
        self.buffers = [ctypes.c_uint64() for _ in range(3)]
        for buffer in self.buffers:
            self.call("cuMemAlloc_v2", ctypes.byref(buffer), ctypes.c_size_t(SCRATCH_BYTES << 12))

    def call(self, name, *arguments):
        if error := getattr(self.driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA's error {error}")

    def attribute(self, number):
        value = ctypes.c_int()
        self.call("cuDeviceGetAttribute", ctypes.byref(value), number, 0)
        return value.value

    def load(self, image):
        module = ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(module), image)
        return module

    def place_map(self, tensor_map):
        scratch, encoded = self.buffers[2].value, aligned(np.zeros(128, np.uint8))
        if tensor_map.encode(self.driver, scratch, encoded):
            raise RuntimeError(f"the driver refuses {tensor_map}")
        self.call("cuMemcpyHtoD_v2", ctypes.c_uint64(scratch + SCRATCH_BYTES), *_span(encoded))

    def run(self, module, index, form, operands):
        kernel = ctypes.c_void_p()
        self.call("cuModuleGetFunction", ctypes.byref(kernel), module, f"k{index}".encode())
        results = np.zeros((form.rows, len(form.outputs.split())), np.uint64)
        for buffer, array in zip(self.buffers, (operands, results)):
            self.call("cuMemcpyHtoD_v2", buffer, *_span(array))
        if form.tensor_map:
            self.place_map(form.tensor_map)
        arguments = (ctypes.c_void_p * 3)(*map(ctypes.addressof, self.buffers))
        shape = (form.rows // form.block, 1, 1, form.block, 1, 1)
        self.call("cuLaunchKernel", kernel, *shape, 0, None, arguments, None)
        first, size = _span(results)
        self.call("cuMemcpyDtoH_v2", first, self.buffers[1], size)
        return results


def _span(array):
    return ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
