import json
from pathlib import Path

import numpy as np
import pytest
from levels import normal

import tilewright
from tilewright import nki
from tilewright.nki import language as nl

SOURCE = """
import nki
import nki.language as nl

@nki.jit
def scaled(x):
    y = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    for row in range(128 * nl.program_id(0), len(x), 128 * nl.num_programs(0)):
        scratch = nl.ndarray((128, x.shape[1]), x.dtype, nl.private_hbm)
        nl.store(scratch, nl.multiply(nl.load(x[row : row + 128]), 2))
        nl.store(y[row : row + 128], nl.load(scratch))
    return y
"""


@nki.jit
def numbered(x, is_alike):
    """Each core takes half of the columns, and a tile that fills most of its SBUF."""
    y, core = nl.ndarray(x.shape, x.dtype, nl.shared_hbm), nl.program_id(0)
    columns = nl.ds(core * (width := x.shape[1] // nl.num_programs(0)), width)
    tile = nl.load(x[:, columns])
    nki.isa.tensor_scalar(tile, tile, nl.add, 1 if is_alike else core)
    nl.store(y[:, columns], tile)
    return y


@pytest.mark.parametrize("pipeline", ["lower-affine", "lower-to-pe"])
@pytest.mark.parametrize("is_alike", [True, False])
def test_each_core_has_its_own_sbuf_and_timeline(pipeline, is_alike):
    x, program = normal(8, 80_000), tilewright.compile(numbered[2], pipeline)
    (y,) = program.run(x, is_alike)
    np.testing.assert_array_equal(y, x + np.repeat([is_alike, 1], 40_000).astype(np.float32))
    assert str(program).count("tilewright.cores") == (1 if is_alike else 2)
    half = tilewright.compile(numbered).profile(x[:, :40_000], is_alike)
    for values in (True, False):
        both = program.profile(x, is_alike, values=values)
        assert (both.time_ns, both.hbm_bytes) == (half.time_ns, 2 * half.hbm_bytes)
        assert both.figures["peak_sbuf_bytes"] == half.figures["peak_sbuf_bytes"] == 160_000
        assert both.figures["roofline_ns"] == half.figures["roofline_ns"]


def test_a_core_waits_for_what_another_writes():
    def relay(x):
        y, z = (nl.ndarray(x.shape, x.dtype, nl.shared_hbm) for _ in "yz")
        source, target = ((x, y), (y, z))[nl.program_id(0)]
        if nl.program_id(0):
            nki.isa.core_barrier(y, (0, 1))
        nl.store(target, nl.load(source))
        if not nl.program_id(0):
            nki.isa.core_barrier(y, (0, 1))
        return z

    x, program = normal(128, 512), tilewright.compile(nki.jit(relay)[2])
    np.testing.assert_array_equal(*program.run(x), x)
    starts = [event.start_ns for event in program.profile(x).events() if "dma" in event.name]
    assert (np.diff(starts) > 1000).all()


def test_private_hbm_is_not_shared():
    @nki.jit
    def kernel(x):
        y = nl.ndarray(x.shape, x.dtype, nl.private_hbm)
        if nl.program_id(0):
            nl.store(x, nl.load(y))
        else:
            nl.store(y, nl.zeros(x.shape, x.dtype))

    with pytest.raises(tilewright.TilewrightError, match="reads what was never written"):
        kernel[2](normal(4, 4))


@pytest.mark.slow
@pytest.mark.parametrize("rows", [128, 640, 768])
def test_a_launch_survives_every_format(command, rows):
    Path("k.py").write_text(SOURCE)
    np.save("x.npy", x := normal(rows, 16))
    np.save("y.npy", 2 * x)
    given, expected = ["--input=x.npy", "--cores=2"], ["--expect=result0=y.npy", "--profile=json"]
    assert command("opt", "k.py", *given, "-p=lower-to-bir", "-t=bir-json", "-o=a.json")[0] == 0
    assert command("opt", "k.py", *given, "-t=nki-python", "-o=a.py")[0] == 0
    assert command("opt", "k.py", *given, "-o=a.mlir")[0] == 0
    for arguments in (
        ["k.py", *given],
        ["a.py", *given],
        ["a.json", given[0]],
        ["a.mlir", given[0]],
    ):
        status, output, _ = command("run", *arguments, *expected, "--trace=t.json")
        assert (status, json.loads(output)["cores"]) == (0, min(rows // 128, 2))
        assert ("Core 1 Vector" in Path("t.json").read_text()) == (rows > 128)


def test_other_counts_are_refused():
    with pytest.raises(
        tilewright.TilewrightError, match="3 cores is not supported, expected 1 or 2"
    ):
        numbered[3]


@pytest.mark.parametrize(("axes", "count"), [(0, 2), (None, 2), ([0], 2), ((0, 1), 2), (1, 1)])
def test_num_programs_counts_along_the_axes_given(axes, count):
    found = []
    nki.jit(lambda x: found.append(nl.num_programs(axes)))[2](normal(2, 2))
    assert found == [count, count]
