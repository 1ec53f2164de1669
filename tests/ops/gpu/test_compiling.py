"""The .cu files compile, with the constants that real layers give them. This needs NVIDIA's compiler, but no GPU."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deeplearn.ops import gpu

TAKES = """
template <int... BYTES, class... Arguments> constexpr bool takes(void (*)(Arguments...)) {
    return ((sizeof(Arguments) == BYTES) && ...);
}
"""


def in_namespace(number, code, kernels):
    """The text, kept apart from the others so that one run of the compiler serves all, and a check of each launch."""
    signatures = [f"static_assert(takes<{', '.join(map(str, sizes))}>({name}));" for name, sizes in kernels.items()]
    macros = [f"#undef {name}" for name in re.findall(r"(?m)^#define (\w+)", code)]
    return "\n".join([f"namespace text{number} {{", code.replace('extern "C"', ""), *signatures, *macros, "}\n"])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc, NVIDIA's compiler")
def test_every_kernel_compiles_and_takes_the_arguments_that_it_is_given(tmp_path):
    launched = json.loads(subprocess.check_output([sys.executable, Path(__file__).with_name("dry_run.py")]))

    files = [path.read_text(encoding="utf-8") for path in Path(gpu.__file__).parent.glob("*.cu")]
    declared = {name for text in files for name in re.findall(r"KERNEL (?:__launch_bounds__\S.*?\)\s+)?(\w+)", text)}
    assert declared - {name for kernels in launched.values() for name in kernels} == set()

    source = tmp_path / "all.cu"
    texts = [in_namespace(number, code, kernels) for number, (code, kernels) in enumerate(launched.items())]
    source.write_text(TAKES + "".join(texts), encoding="utf-8")
    command = ["nvcc", "--std=c++17", "--cubin", "-arch=sm_90", "--disable-warnings", source, "-o", tmp_path / "all"]
    compiled = subprocess.run(command, capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stderr
