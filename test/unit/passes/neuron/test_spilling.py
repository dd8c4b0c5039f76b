"""Kernels that do not fit give the same values once spilled, from a trace and from BIR."""

import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
from tracing import compile_python, diagnostics_of, kernel_text

import tilewright
from tilewright import nki
from tilewright.nki import isa as nisa
from tilewright.nki import language as nl
from tilewright.support.sources import Source


def integers(*shape, seed=0):
    """Their sums are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


def compiled_runs(compile_with, *arrays):
    """The last argument after a run of the trace and of the BIR, the profile and the warnings."""

    def both():
        found = []
        for pipeline in ("", "lower-to-bir"):
            program = compile_with(pipeline).trace(*arrays)
            found.append(program.executable(is_timed=True).run(list(arrays), is_timed=True))
        return found

    warnings, (direct, lowered) = diagnostics_of(both)
    np.testing.assert_array_equal(
        result := direct.arguments[last := len(arrays) - 1], lowered.arguments[last]
    )
    assert direct.profile.as_json() == lowered.profile.as_json()
    return result, direct.profile, warnings


def spilled(kernel, *arrays, arch=None):
    return compiled_runs(lambda passes: tilewright.compile(kernel, passes, arch), *arrays)


@nki.jit
def reversed_squares(x, y):
    squares = [nl.square(nl.load(x[i])) for i in range(x.shape[0])]
    for i, square in enumerate(reversed(squares)):
        nl.store(y[i], square)


def test_what_was_computed_is_saved_and_reloaded():
    x = integers(8, 4, 8192)
    y, profile, (warning, *_) = spilled(reversed_squares, x, np.zeros_like(x))
    np.testing.assert_array_equal(y, x[::-1] ** 2)
    moved = profile.figures["spill_bytes"]
    assert 0 < moved == profile.hbm_bytes - 2 * x.nbytes <= 2 * x.nbytes
    assert "do not fit in SBUF" in str(warning)
    assert f"costs {moved / 1e6:.3g} MB of HBM traffic" in str(warning)
    assert "Spilled" in str(profile)


@nki.jit
def recurrence(x, y):
    terms = [nl.load(x[i]) for i in range(8)]
    for i in range(8, 24):
        terms.append(nl.subtract(terms[i - 8], terms[i - 3]))
    for i in range(4):
        nl.store(y[i], nl.subtract(terms[16 + i], terms[23 - i]))


def test_one_instruction_may_reach_several_tiles_of_a_list():
    terms = list(x := integers(8, 4, 8192))
    for i in range(8, 24):
        terms.append(terms[i - 8] - terms[i - 3])
    y, profile, _ = spilled(recurrence, x, np.zeros_like(x[:4]))
    np.testing.assert_array_equal(y, np.subtract(terms[16:20], terms[:19:-1]))
    assert profile.figures["spill_bytes"]


@nki.jit
def by_columns(x, y):
    table = nl.ndarray((4, 8, 8192), x.dtype)
    for i in range(8):
        nisa.dma_copy(table[:, i], x[i])
    for j in range(0, 4096, 1024):
        block = table[:, :, j : j + 1024]
        last = table.ap([[65536, 4], [8192, 8], [0, 1024]], offset=8191 - j)
        nisa.tensor_tensor(block, block, last, nl.subtract)
    for i in range(8):
        nisa.dma_copy(y[i], table[:, i])


def test_an_operand_that_strides_across_a_tile_is_packed():
    x = integers(8, 4, 8192)
    y, *_ = spilled(by_columns, x, np.zeros_like(x))
    x[..., :4096] -= x[..., :4095:-1024].repeat(1024, axis=-1)
    np.testing.assert_array_equal(y, x)


@nki.jit
def weighted(x, y):
    table = nl.ndarray((4, 16, 4096), x.dtype)
    for j in range(16):
        nisa.dma_copy(table[:, j], x[j])
    for i in range(3):
        for j in range(16):
            nisa.dma_copy(y[i, :, j], nl.multiply(table[:, j], 2.0))


def test_what_was_only_loaded_is_loaded_again():
    x = integers(16, 4, 4096)
    y, profile, _ = spilled(weighted, x, np.zeros((3, 4, 16, 4096), np.float32))
    np.testing.assert_array_equal(y, np.broadcast_to(2 * x.swapaxes(0, 1), y.shape))
    assert profile.figures["hbm_written_bytes"] == y.nbytes
    assert profile.figures["hbm_read_bytes"] == profile.figures["spill_bytes"] == 3 * x.nbytes


@nki.jit
def ordered_loads(x, y):
    a, b = nl.ndarray((4, 32768), x.dtype), nl.ndarray((4, 32768), x.dtype)
    first = nisa.dma_copy(a, x[0])
    nisa.dma_copy(b, x[1]).depends_on(first)
    nisa.dma_copy(y[1], b)
    nisa.dma_copy(y[0], a)


def test_a_load_that_another_depends_on_stays():
    x = integers(3, 4, 32768)
    y, profile, _ = spilled(ordered_loads, x, np.zeros_like(x[:2]))
    np.testing.assert_array_equal(y, x[:2])
    own = [line for line in profile.figures["lines"] if not line["rewrite"]]
    assert [line["tensor"] for line in own].count("%x") == 2


@nki.jit
def added_on_the_device(x, y):
    table, left = [nl.load(x[i]) for i in range(8)], nl.full((1, 1), 3, nl.int32)

    def add(_):
        for i in range(8):
            nl.store(y[i], nl.add(nl.load(y[i]), table[i]))
        nisa.tensor_scalar(left, left, nl.subtract, 1)
        return nisa.register_alloc(left)

    nl.while_loop(nisa.register_alloc(left), add)


def test_a_tile_is_loaded_again_inside_a_while_loop():
    x = integers(9, 4, 8192)
    y, profile, _ = spilled(added_on_the_device, x, np.zeros_like(x[:8]))
    np.testing.assert_array_equal(y, 3 * x[:8])
    assert profile.figures["hbm_written_bytes"] == 3 * y.nbytes


BRANCHES = """
!tile = memref<4x32768xf32, "sbuf">
!array = memref<4x32768xf32>
func.func @branches(%x: !array, %y: !array, %z: !array) {
  %a = memref.alloc() : !tile
  %b = memref.alloc() : !tile
  nki.dma_copy dst(%a) src(%x)
  nki.dma_copy dst(%b) src(%x)
  %one = arith.constant 1 : index
  affine.for %i = 0 to 2 {
    %is_last = arith.cmpi eq, %i, %one : index
    scf.if %is_last {
      nki.tensor_scalar dst(%b) data(%b) {op0 = "multiply", operand0 = 2.0}
      nki.tensor_scalar dst(%a) data(%a) {op0 = "add", operand0 = 2.0}
    } else {
      nki.memset dst(%a) {value = 5.0}
      nki.tensor_scalar dst(%b) data(%b) {op0 = "add", operand0 = 1.0}
    }
  }
  nki.dma_copy dst(%y) src(%a)
  nki.dma_copy dst(%z) src(%b)
  return
}"""


def test_tiles_are_spilled_in_both_arms_of_a_branch():
    x, y, z = (integers(4, 32768, seed=seed) for seed in range(3))
    source = Source("branches.mlir", BRANCHES)
    _, program = diagnostics_of(lambda: tilewright.compile(source, "lower-to-bir"))
    program.run(x, y, z)
    np.testing.assert_array_equal(y, 7)
    np.testing.assert_array_equal(z, 2 * (x + 1))


@nki.jit
def sums_side_by_side(a, b, y):
    sums = [nl.ndarray((24, 512), nl.float32, nl.psum) for _ in range(10)]
    for k in range(3):
        left = nl.load(a[k])
        for n in range(10):
            nisa.nc_matmul(sums[n], left, nl.load(b[k, n]))
    for n in range(10):
        nl.store(y[n], nl.copy(sums[n]))


@nki.jit
def sums_in_turn(a, b, y):
    sums = [nl.ndarray((24, 512), nl.float32, nl.psum) for _ in range(10)]
    for n in range(10):
        for k in range(3):
            nisa.nc_matmul(sums[n], nl.load(a[k]), nl.load(b[k, n]))
    for n in range(10):
        nl.store(y[n], nl.copy(sums[n]))


@pytest.mark.parametrize("arch", ["trn1", "trn3"])
@pytest.mark.parametrize(("kernel", "adds"), [(sums_side_by_side, 30), (sums_in_turn, 0)])
def test_a_sum_is_cut_only_if_it_must_give_up_its_bank(kernel, adds, arch):
    a, b = integers(3, 16, 24), integers(3, 10, 16, 512, seed=1)
    y, profile, _ = spilled(kernel, a, b, np.zeros((10, 24, 512), np.float32), arch=arch)
    np.testing.assert_array_equal(y, np.einsum("kpm,knpf->nmf", a, b))
    lines = profile.figures["lines"]
    assert sum(line["executions"] for line in lines if "tensor_tensor" in line["op"]) == adds
    assert profile.figures["spill_bytes"] == 0


@nki.jit
def sums_that_share_banks(a, b, y, restarts):
    sums = nl.ndarray((24, 20, 256), nl.float32, nl.psum)
    for k in range(3):
        left = nl.load(a[k])
        for n in range(20):
            adds = False if restarts and k == 1 else None
            nisa.nc_matmul(sums[:, n], left, nl.load(b[k, n]), accumulate=adds)
        nisa.nc_matmul(sums[:8, 3, 10:30], left[:, :8], nl.load(b[k, 0, :, :20]))
    for n in range(20):
        nl.store(y[n], nl.copy(sums[:, n]))


@pytest.mark.slow
def test_sums_that_share_banks_or_differ_in_shape_are_cut_too():
    a, b, y = integers(3, 16, 24), integers(3, 20, 16, 256), np.zeros((20, 24, 256), np.float32)
    expected = np.einsum("kpm,knpf->nmf", a, b)
    expected[3, :8, 10:30] += expected[0, :8, :20]
    kernel = nki.jit(lambda a, b, y: sums_that_share_banks(a, b, y, False))
    np.testing.assert_array_equal(spilled(kernel, a, b, y)[0], expected)
    for pipeline in ("", "lower-to-bir"):
        with pytest.raises(tilewright.TilewrightError, match=r"not spilled, .* earlier value"):
            tilewright.compile(sums_that_share_banks, pipeline).profile(a, b, y, True)


@nki.jit
def results_far_apart(x, y):
    table = nl.ndarray((4, 8, 8192), x.dtype)
    for i in range(8):
        nisa.dma_copy(table[:, i], x[i])
    nisa.activation_reduce(table[:, 0], nl.square, table[:, 1], nl.add, table[:, 7, 8191:])
    for i in range(8):
        nisa.dma_copy(y[i], table[:, i])


def test_two_results_in_one_tile_are_held_apart():
    x = integers(8, 4, 8192)
    y, *_ = spilled(results_far_apart, x, np.zeros_like(x))
    x[0], x[7, :, -1] = x[1] ** 2, (x[1] ** 2).sum(1)
    np.testing.assert_array_equal(y, x)


@nki.jit
def one_slice_of_each(x, y):
    table = nl.ndarray((128, 10, 4096), x.dtype)
    for j in range(10):
        nisa.tensor_scalar(table[:, j], nl.load(x[:, :4096]), nl.add, 1.0)
    for i in range(2):
        nl.store(y[i, :, 1280:], nl.load(x))
        for j in range(10):
            nl.store(y[i, :, nl.ds(128 * j, 128)], table[:, j, :128])


@pytest.mark.slow
def test_a_loop_reloads_only_the_slices_that_it_reads():
    x, y = integers(128, 14000), np.zeros((2, 128, 15280), np.float32)
    y, profile, _ = spilled(one_slice_of_each, x, y)
    np.testing.assert_array_equal(y[1], np.hstack([np.tile(x[:, :128] + 1, 10), x]))
    assert profile.figures["spill_bytes"] == 128 * 4 * 10 * (4096 + 2 * 128)


@nki.jit
def onto_a_fill(a, b, y, value, accumulate):
    sums = [nl.ndarray((24, 512), nl.float32, nl.psum) for _ in range(10)]
    for each in sums if value is not None else ():
        nisa.memset(each, value)
    for k in range(3):
        for n in range(10):
            nisa.nc_matmul(sums[n], nl.load(a[k]), nl.load(b[k, n]), accumulate=accumulate)
    for n in range(10):
        nl.store(y[n], nl.copy(sums[n]))


@pytest.mark.parametrize("pipeline", ["", pytest.param("lower-to-bir", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("value", "accumulate", "arch", "message"),
    [
        (1.0, None, "trn2", "a memset or copy filled"),
        (0.0, True, "trn1", "a memset or copy filled"),
        (None, True, "trn3", "was never written"),
        (0.0, None, "trn2", None),
        (1.0, True, "trn3", None),
    ],
)
def test_a_spill_hides_no_undefined_sum(pipeline, value, accumulate, arch, message):
    a, b, y = integers(3, 16, 24), integers(3, 10, 16, 512), np.zeros((10, 24, 512), np.float32)

    def run():
        program = tilewright.compile(onto_a_fill, pipeline, arch).trace(a, b, y, value, accumulate)
        return program.executable(is_timed=True).run([a, b, y], is_timed=True).arguments[2]

    if message:
        with pytest.raises(tilewright.TilewrightError, match=f"onto PSUM that {message}") as caught:
            diagnostics_of(run)
        assert (
            caught.value.diagnostic.location.line
            == onto_a_fill.function.__code__.co_firstlineno + 7
        )
    else:
        expected = value + np.einsum("kpm,knpf->nmf", a, b)
        np.testing.assert_array_equal(diagnostics_of(run)[1], expected)


LATE_SUM = """
!slot = memref<24x512xf32, strided<[5120, 1], offset: ?>, "psum">
func.func @late(%a: memref<16x24xf32, "sbuf">, %b: memref<16x512xf32, "sbuf">, %n: index) {{
  %sums = memref.alloc() : memref<24x5120xf32, "psum">
  %zero = arith.constant 0 : index
  %last = arith.constant 4608 : index
  affine.for %k = 0 to {trips} {{
    %at = affine.apply affine_map<(k) -> ({column})>(%k)
    %p = memref.subview %sums[0, %at] [24, 512] [1, 1] : memref<24x5120xf32, "psum"> to !slot
    nki.nc_matmul dst(%p) stationary(%a) moving(%b) {{accumulate = false}}
  }}
  %q = memref.subview %sums[0, %{slot}] [24, 512] [1, 1] : memref<24x5120xf32, "psum"> to !slot
  nki.nc_matmul dst(%q) stationary(%a) moving(%b) {{accumulate = true}}
  return
}}"""


@pytest.mark.parametrize(
    ("trips", "column", "slot", "message"),
    [
        (200, "0", "zero", None),
        (200, "0", "last", "onto PSUM that was never written"),
        (200, "k mod 9 * 512", "last", r"%sums is not spilled, since .* over the limit of 100"),
        ("%n", "0", "zero", "since a branch or a loop on the device decides whether a sum"),
    ],
)
def test_no_sum_is_spilled_unchecked(trips, column, slot, message, monkeypatch):
    monkeypatch.setattr("tilewright.passes.neuron.spilling.sums._MOST_REPLAYED", 100)
    source = Source("late.mlir", LATE_SUM.format(trips=trips, column=column, slot=slot))
    if message:
        with pytest.raises(tilewright.TilewrightError, match=message):
            tilewright.compile(source, "lower-to-bir")
    else:
        (warning,), _ = diagnostics_of(lambda: tilewright.compile(source, "lower-to-bir"))
        assert "do not fit in PSUM" in str(warning)


def test_check_passes_covers_partial_sums(command):
    inputs = (f"--input={shape}xf32" for shape in ("3x16x24", "3x10x16x512", "10x24x512"))
    flags = ("--entry=sums_side_by_side", "-p", "lower-to-bir", "--check-passes")
    status, _, err = command("run", __file__, *inputs, *flags)
    assert status == 0, err
    assert "do not fit in PSUM" in err


def test_spilled_bir_keeps_its_profile_as_json(command):
    flags = ("--entry=reversed_squares", *["--input=8x4x8192xf32"] * 2)
    assert not command("opt", __file__, *flags, "-p", "lower-to-bir", "-t", "bir-json", "-ok.json")[
        0
    ]
    status, out, err = command("run", Path("k.json"), "--profile=json")
    assert (status, "warning" in err) == (0, False)
    assert json.loads(out) == json.loads(command("run", __file__, *flags, "--profile=json")[1])


def test_one_instruction_that_is_too_large_cannot_be_spilled():
    compiled = compile_python(kernel_text("nl.store(x, nl.add(nl.load(x), 1.0))"))
    with pytest.raises(tilewright.TilewrightError, match="spilling cannot make room"):
        compiled.profile(integers(2, 30000))


def random_body(rng):
    """Loops over slots of a few wide tiles and of PSUM, which together overflow."""
    width, lines = 2048, []
    slots = {f"t{n}": rng.choice([2, 4, 8, 16]) for n in range(4)} | {"t4": 16}
    for name, count in slots.items():
        lines += [f"{name} = nl.ndarray((4, {count}, {width}), x.dtype)"]
        lines += [
            f"for i in range({count}):\n  nisa.dma_copy({name}[:, i], x[(i + {rng.randrange(9)})])"
        ]
    lines += [f"p = nl.ndarray((4, {(banks := rng.choice([2, 6, 12]))}, 512), x.dtype, nl.psum)"]
    lines += ["w = nl.load(x[0, :, :4])"]
    lines += [f"for i in range({banks}):\n  nisa.nc_matmul(p[:, i], w, t0[:, 0, :512])"]

    def index(count, loops):
        terms = [f"{name} * {rng.choice([1, 1, 2])}" for name in loops if rng.random() < 0.6]
        return f"({' + '.join([*terms, str(rng.randrange(count))])}) % {count}"

    def slot(loops, part=":"):
        return f"{(name := rng.choice(list(slots)))}[:, {index(slots[name], loops)}, {part}]"

    def block(loops):
        for _ in range(rng.randint(1, 4)):
            kind, pad = rng.randrange(8), "  " * len(loops)
            bank, narrow = (
                f"p[:, {index(banks, loops)}]",
                slot(loops, rng.choice([":512", "512:1024"])),
            )
            loaded = f"nl.load(x[{index(4, loops)}])"
            if kind < 3 and len(loops) < 2:
                yield f"{pad}for {'ij'[len(loops)]} in range({rng.randint(2, 4)}):"
                yield from block("ij"[: len(loops) + 1])
                continue
            yield pad + rng.choice([
                f"nisa.tensor_tensor({slot(loops)}, {slot(loops)}, {loaded}, nl.maximum)",
                f"nisa.tensor_tensor({slot(loops)}, {slot(loops)}, {slot(loops)}, nl.minimum)",
                f"nisa.tensor_copy({slot(loops)}, nl.negative({slot(loops)}))",
                f"nisa.memset({narrow}, 2.0)",
                f"nisa.dma_copy({slot(loops)}, x[{index(20, loops)}])",
                f"nisa.dma_copy(y[{index(20, loops)}], {slot(loops)})",
                f"nisa.nc_matmul({bank}, w, {narrow}, accumulate={rng.choice([True, False])})",
                f"nisa.tensor_scalar({narrow}, {bank}, nl.greater, 0.0)",
            ])  # fmt: skip

    lines += [line for _ in range(3) for line in block("")]
    for at, (name, count) in enumerate(slots.items()):
        lines += [f"for i in range({count}):\n  nisa.dma_copy(y[{20 + 16 * at} + i], {name}[:, i])"]
    lines += [f"for i in range({banks}):\n  nl.store(y[100 + i, :, :512], nl.copy(p[:, i]))"]
    return "\n".join(lines)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_ROUNDS", 4))))
def test_a_random_kernel(seed):
    text = kernel_text(random_body(random.Random(seed)), "x, y")
    x, y = integers(24, 4, 2048, seed=seed), np.zeros((112, 4, 2048), np.float32)
    found, profile, _ = compiled_runs(lambda passes: compile_python(text, passes), x, y)
    diagnostics_of(lambda: compile_python(text).run(x, y))
    np.testing.assert_array_equal(found, y)
    assert profile.figures["peak_sbuf_bytes"] <= 212984
