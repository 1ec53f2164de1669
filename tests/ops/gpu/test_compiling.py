"""The .cu files compile, with the constants that real layers give them. This needs NVIDIA's compiler, but no GPU."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deeplearn.ops import gpu
from tests.ops.gpu.simulated import kernels

TAKES = """
template <int... BYTES, class... Arguments> constexpr bool takes(void (*)(Arguments...)) {
    return ((sizeof(Arguments) == BYTES) && ...);
}
"""


def in_namespace(number, code, launches):
    """The text, kept apart from the others so that one run of the compiler serves all, and a check of each launch."""
    signatures = [f"static_assert(takes<{', '.join(map(str, sizes))}>({name}));" for name, sizes in launches.items()]
    macros = [f"#undef {name}" for name in re.findall(r"(?m)^#define (\w+)", code)]
    return "\n".join([f"namespace text{number} {{", code.replace('extern "C"', ""), *signatures, *macros, "}\n"])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc, NVIDIA's compiler")
@pytest.mark.skipif(not kernels.CAN_COMPILE, reason="needs Linux and g++")
def test_every_kernel_compiles_and_takes_the_arguments_that_it_is_given(tmp_path, pytestconfig):
    listing = [sys.executable, "-m", "tests.ops.gpu.list_kernels", tmp_path]
    launched = json.loads(subprocess.check_output(listing, cwd=pytestconfig.rootpath))

    files = [path.read_text(encoding="utf-8") for path in Path(gpu.__file__).parent.glob("*.cu")]
    declared = {name for text in files for name in kernels.names_in(text)}
    assert declared - {name for launches in launched.values() for name in launches} == set()

    source = tmp_path / "all.cu"
    texts = [in_namespace(number, code, launches) for number, (code, launches) in enumerate(launched.items())]
    source.write_text(TAKES + "".join(texts), encoding="utf-8")
    command = ["nvcc", "--std=c++17", "--cubin", "-arch=sm_90", "--disable-warnings", source, "-o", tmp_path / "all"]
    compiled = subprocess.run(command, capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stderr
