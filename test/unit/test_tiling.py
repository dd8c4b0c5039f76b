"""Products, from loops or linalg to PE instructions, against NumPy."""

import os
import random

import numpy as np
import pytest
from levels import FORMATS, compile_text
from nests import Nest
from products import EPILOGUES, LAYOUTS, Product

from tilewright.support.diagnostics import handling

SIZES = (1, 2, 7, 64, 127, 128, 131, 256, 300, 521, 1031)
TYPES = (
    *[("f32", "f32", "f32"), ("bf16", "bf16", "bf16"), ("bf16", "bf16", "f32")] * 2,
    *(("f16", "bf16", "f32"), ("bf16", "f32", "f32"), ("tf32", "f16", "f32")),
    *(("f8E4M3FN", "f8E5M2", "f32"), ("f8E4M3", "f8E4M3", "f16")),
)
CASES = int(os.environ.get("TILEWRIGHT_CASES", 20))
"""Raise it for a longer search."""


def block_options(rng):
    options = [f"block-{name}={rng.choice([60, 128, 256, 400])}" for name in "mnk"]
    options.append(f"order={rng.choice(['mkn', 'nkm'])}")
    return [option for option in options if rng.random() < 0.4]


def host_work(module):
    """The ops that touch elements outside the instructions, but for passing a scalar."""
    names = (op.name for op in module.walk())
    return [name for name in names if name.startswith("linalg") or name.endswith(".load")]


@pytest.mark.parametrize("seed", range(CASES))
def test_random_linalg_products(seed):
    rng = random.Random(seed)
    product = Product(
        *rng.sample(SIZES, 3),
        batch=(2,) * (rng.random() < 0.25),
        elements=rng.choice(TYPES),
        layouts=tuple(rng.choices(LAYOUTS, k=3)),
        is_zeroed=rng.random() < 0.5,
        epilogue=[*EPILOGUES, None, None][seed % (len(EPILOGUES) + 2)],
    )
    arch, options = rng.choice(["trn1", "trn2", "trn3"]), block_options(rng)
    asked = rng.choice(["keep", "keep", "keep", "f32", "tf32", "bf16", "fp8"])
    operands = {"keep": None, "fp8": "f8E4M3FN" if arch == "trn3" else "f8E4M3"}.get(asked, asked)
    pipeline = f"lower-to-pe{{operands={asked} {' '.join(options)}}}"
    with handling(lambda remark: None):
        program = compile_text(product.text(), pipeline, arch)
    assert not host_work(program.module)
    arguments = product.arguments(seed)
    expected, largest_sum = product.expected(arguments, operands)
    program.run(*arguments)
    scale = {"square": largest_sum, "columns": 20, "select": 100}.get(product.epilogue, 2)
    rtol = 2.0 ** -FORMATS[product.elements[2]].precision * 1.01
    np.testing.assert_allclose(arguments[2], expected, rtol, 2e-6 * (1 + largest_sum) * scale)


@pytest.mark.parametrize("seed", range(CASES // 2))
def test_random_loop_nests(seed, command, tmp_path):
    rng = random.Random(seed)
    nest = Nest.random(rng)
    if not (nest.tiles or nest.is_coalesced):
        nest.sizes |= dict(zip("ijk", rng.sample([1, 3, 37, 131, 150], 3), strict=True))
    (tmp_path / "nest.mlir").write_text(nest.text())
    arguments = nest.arguments(np.random.default_rng(seed))
    np.savez("data.npz", *arguments[:5], expected=nest.expected(arguments))
    inputs = [*(f"data.npz:arr_{number}" for number in range(5)), *arguments[5:]]
    asked = "keep" if nest.element == "f32" else "f32"
    given = ["nest.mlir", "-p", f"lower-to-pe{{operands={asked}}}"]
    given += (f"--input={value}" for value in inputs)
    status, out, err = command("run", *given, "--check-passes", "--expect=arg2=data.npz:expected")
    assert status == 0, err
    assert "data.npz:expected exactly" in out
    lowered = command("opt", *given)[1]
    assert "pe.matmult" in lowered
    assert "affine.load" not in lowered
    assert ("linalg" in lowered) == (nest.element != "f32")
