"""Reads the machine code of the tuned GPU kernels, for Ampere and Hopper."""

import importlib.metadata
import os
import re
import subprocess
from collections import namedtuple

import pytest

Kernel = namedtuple("Kernel", "name registers stack code")

# The kernels that stream through a tensor.
STREAMING = r"Pointwise<|SumChannels<|Pool<|Depthwise<|SumTaps<|CopyRows<|Transpose|Respond<"
REFERENCE = r"::Map<|::Reduce<|::Teams<"
# These keep weights or many sums in registers.
MORE_REGISTERS = r"RecurForward<|RecurBackward<|SumTaps<|CtcGradientRows"


def cuobjdump(*arguments):
    files = importlib.metadata.files("nvidia-cuda-cuobjdump")
    tool = next(file for file in files if file.name == "cuobjdump").locate()
    environment = os.environ | {"NVDISASM_PATH": str(tool.parent)}
    dump = subprocess.check_output([tool, *arguments], env=environment, text=True)
    return subprocess.check_output(["c++filt"], input=dump, text=True)


@pytest.fixture(scope="module")
def kernels():
    plugin = os.environ["CAFFE_CUDA_PLUGIN"]
    built = re.findall(r"sm_[89]0\b", cuobjdump("--list-elf", plugin))
    if not built:
        pytest.skip("the build has no code for compute capability 8.0 or 9.0")
    usage = cuobjdump("--dump-resource-usage", "-arch", built[0], plugin)
    listing = cuobjdump("--dump-sass", "-arch", built[0], plugin)
    code = dict(part.split("\n", 1) for part in listing.split("Function : ")[1:])
    found = re.findall(r"Function (.*):\n\s*REG:(\d+) STACK:(\d+)", usage)
    tuned = [
        Kernel(name, int(registers), int(stack), code[name]) for name, registers, stack in found
    ]
    return [kernel for kernel in tuned if not re.search(REFERENCE, kernel.name)]


def named(kernels, pattern):
    matching = [kernel for kernel in kernels if re.search(pattern, kernel.name)]
    assert len(matching) > 20
    return matching


def test_none_has_a_stack(kernels):
    assert [kernel.name for kernel in named(kernels, "") if kernel.stack > 0] == []


def test_they_leave_registers_for_a_thousand_threads(kernels):
    greedy = [kernel.name for kernel in named(kernels, "") if kernel.registers > 64]
    assert [name for name in greedy if not re.search(MORE_REGISTERS, name)] == []


def test_wide_forms_load_128_bits(kernels):
    wide = named(kernels, r"^(?!.*Bfloat16s<4>).*(FourFloats|Bfloat16s<8>)")
    assert [kernel.name for kernel in wide if not re.search(r"LDG\.E\.128", kernel.code)] == []


def test_streaming_has_no_float64_and_no_integer_division(kernels):
    slow = r"\b(DADD|DMUL|DFMA|I2F(\.U32|\.U64)?\.RP)\b"
    assert [k.name for k in named(kernels, STREAMING) if re.search(slow, k.code)] == []
