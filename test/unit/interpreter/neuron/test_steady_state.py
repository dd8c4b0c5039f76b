"""Skipping a loop's repetitions gives the profile that following every instruction gives."""

import os
import random
import re
from collections import Counter
from math import inf

import ml_dtypes
import numpy as np
import pytest
from layers import Layer
from levels import ROOT, compile_text
from random_bir import TILE, random_nest
from tracing import KERNELS, compile_python, diagnostics_of, kernel_text

import tilewright
from tilewright.dialects.memrefs import static_shape
from tilewright.interpreter.neuron.timing import advice, summary
from tilewright.support.sources import Source

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 0))
ROW = "[[512, 1], [1, 512]]"
TIMING = "tilewright.interpreter.neuron.timing"


def zeros(*shape, dtype=ml_dtypes.bfloat16):
    return np.broadcast_to(np.zeros((), dtype), shape)


def timed(program, *arrays):
    """Its profile, its schedule, and how long each line stalls the critical path."""
    arrays = arrays or [zeros(*static_shape(a.type)) for a in program.executable().function.args]
    found, stalls = [], {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summary, "advise", lambda each: found.append(each) or advice.advise(each))
        profile = diagnostics_of(lambda: program.profile(*arrays, values=False))[1]
    for work, time in advice.critical_path(found[0].schedule).stalls_ns.items():
        stalls[work.site.origin] = stalls.get(work.site.origin, 0) + time
    return profile, found[0].schedule, stalls


def in_full(program, *arrays):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(f"{TIMING}.without_values.FEWEST_TRIPS", inf)
        patch.setattr("tilewright.interpreter.neuron.traces.FEWEST_TRIPS", inf)
        return timed(program, *arrays)


def share_played(program, *arrays):
    """Once the profile, or the error, is seen to be that of the full replay."""
    try:
        expected, whole, expected_stalls = in_full(program, *arrays)
    except tilewright.TilewrightError as error:
        with pytest.raises(tilewright.TilewrightError, match=f"^{re.escape(str(error))}$"):
            timed(program, *arrays)
        return None
    found, schedule, stalls = timed(program, *arrays)
    assert not whole.skips
    assert found.as_json() == expected.as_json()
    for origin in stalls | expected_stalls:
        wanted = pytest.approx(expected_stalls.get(origin, 0), abs=1e-3 * found.running_ns)
        assert stalls.get(origin, 0) == wanted
    return len(schedule.ends) / len(whole.ends)


def product(m, n, k, is_added=False):
    a, b, c = f"memref<{m}x{k}xbf16>", f"memref<{k}x{n}xbf16>", f"memref<{m}x{n}xf32>"
    return f"""func.func @product(%a: {a}, %b: {b}, %c: {c}) {{
      %zero = arith.constant 0.0 : f32
      {"" if is_added else f"linalg.fill ins(%zero : f32) outs(%c : {c})"}
      linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})
      return
    }}"""


def lowered(text, options="", **keywords):
    source, pipeline = Source("k.mlir", text), f"lower-to-bir{{{options}}}"
    return diagnostics_of(lambda: tilewright.compile(source, pipeline, **keywords))[1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(ROUNDS or 12))
def test_a_generated_product(seed):
    rng = random.Random(seed)
    m, n, k = (rng.randint(3, 8) * unit for unit in (256, 512, 1024))
    m, n = (size + rng.choice([0, 0, 1, 70]) for size in (m, n))
    options, keywords = [
        ("", {"arch": rng.choice(["trn1", "trn2", "trn3"])}),
        ("sparse-weights=any-float", {"sparse": {1: "2:4"}, "cores": rng.choice([1, 2])}),
        ("operands=mxfp8", {"arch": "trn3"}),
    ][seed % 3]
    options += f" block-m=256 block-n=512 buffers={rng.randint(1, 3)}" * (seed % 4 < 3)
    program = lowered(product(m, n, k, is_added=rng.random() < 0.4), options, **keywords)
    assert share_played(program, zeros(m, k), zeros(k, n), zeros(m, n, dtype=np.float32))


@pytest.mark.slow
@pytest.mark.parametrize(("arch", "is_causal"), [("trn2", False), ("trn2", True), ("trn1", False)])
def test_generated_attention(arch, is_causal):
    layer = Layer()
    q, k, v = (layer.argument(64, size, 32, element="bf16") for size in (130, 256, 256))
    scores = q.dot(k.transpose(0, 2, 1), 1)
    weights = (scores.causal(-np.inf) if is_causal else scores).softmax()
    share = share_played(lowered(layer.text(weights.to("bf16").dot(v, 1)), arch=arch))
    assert share < 0.9 or arch == "trn1"  # There, the scores go through HBM.


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["trn1", "trn2"])
@pytest.mark.parametrize("name", ["tiled", "hoisted", "blocked_mn", "blocked_mnk"])
def test_the_tutorials_matmuls(name, arch):
    assert (
        share_played(tilewright.compile(ROOT / f"examples/tutorial/{name}.mlir", arch=arch)) < 0.3
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "entry", "shapes"),
    [
        ("matmul.py", "tiled", [(1024, 2048), (1024, 4096)]),
        ("matmul.py", "hoisted", [(1024, 4096), (1024, 2048)]),
        ("matmul.py", "blocked", [(2048, 2048), (2048, 8192)]),
        ("matmul.py", "ragged", [(1000, 4001), (1000, 2100)]),
        ("attention.py", None, [(8192, 64), (512, 64), (512, 64)]),
        ("rmsnorm.py", None, [(20_000, 300), (1, 300)]),
    ],
)
def test_the_example_kernels(file, entry, shapes):
    compiled = tilewright.compile(KERNELS / file, entry=entry)
    program, arrays = compiled.launch([zeros(*shape) for shape in shapes], {}, has_values=False)
    assert share_played(program, *arrays) < 0.9 or entry == "ragged"


def share_of_nest(seed):
    arch = ("trn1", "trn2")[seed % 2]
    return share_played(compile_text(random_nest(random.Random(seed), arch), arch=arch))


@pytest.fixture
def eagerly(monkeypatch):
    monkeypatch.setattr(f"{TIMING}.schedule._WORTH_SKIPPING", 0)
    monkeypatch.setattr(f"{TIMING}.schedule._BETWEEN_SNAPSHOTS", 1)


@pytest.mark.parametrize("count", [5, pytest.param(ROUNDS or 60, marks=pytest.mark.slow)])
def test_random_nests(eagerly, count):
    shares = [share_of_nest(seed) for seed in range(count)]
    assert sum(share < 1 for share in filter(None, shares)) > count / 4


def copies(trips, rows, target="%y", row="%i"):
    hbm = f"memref<{rows}x512xf32>"
    return f"""func.func @f(%x: {hbm}, %y: {hbm}) {{
      affine.for %i = 0 to {trips} {{
        %t = memref.alloc() : {TILE}
        bir.dma_copy {{engine = "DMA"}} src(%x[%i * 512] {ROW} : {hbm}) dst(%t[0] {ROW} : {TILE})
        bir.dma_copy {{engine = "DMA"}} src(%t[0] {ROW} : {TILE})
            dst({target}[({row}) * 512] {ROW} : {hbm})
      }}
      return
    }}"""


def test_an_access_that_strays_late_is_found():
    with pytest.raises(tilewright.TilewrightError, match=re.escape("(at %i = 700)")):
        timed(compile_text(copies(1000, 700)))


@pytest.mark.parametrize(("row", "is_skipped"), [("%i", True), ("%i + 1", False)])
def test_a_loop_in_place_is_skipped_unless_it_reads_what_it_stored(row, is_skipped):
    assert (share_played(compile_text(copies(500, 501, "%x", row))) < 1) == is_skipped


@pytest.mark.slow
def test_ordered_instructions_are_skipped_too():
    program = compile_python(
        kernel_text("""
        y = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        for i in range(200):
            with nl.no_reorder():
                tile = nl.load(x[nl.ds(i * 8, 8)])
                nl.store(y[nl.ds(i * 8, 8)], nl.exp(nl.add(tile, tile)))
        return y
        """)
    ).trace(x := zeros(1600, 64))
    assert share_played(program, x) < 0.5


def test_values_change_no_figure():
    program, x = compile_text(copies(300, 300)), np.ones((300, 512), np.float32)
    assert program.profile(x, x.copy()).as_json() == timed(program)[0].as_json()


def test_a_timeline_has_every_instruction():
    profile, schedule, _ = timed(program := compile_text(copies(300, 300)))
    assert schedule.skips
    assert [*profile.events()] == [*in_full(program)[0].events()]


@pytest.mark.parametrize("is_added", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_product_past_the_limit_is_timed_and_its_timeline_shows_the_gaps(is_added):
    m, n, k = 40_960, 49_152, 40_960
    profile, schedule, _ = timed(lowered(product(m, n, k, is_added)))
    assert len(schedule.ends) < 50_000 < 10**7 < profile.figures["instructions"]
    assert profile.figures["flops"] == 2 * m * n * k
    assert profile.figures["hbm_written_bytes"] == 4 * m * n
    assert profile.running_ns == pytest.approx(m * n * k / 128**2 / 2.4, rel=0.005)
    events = [*profile.events()]
    covered = (e.end_ns - e.start_ns for e in events if e.lane in ("Tensor", "Not drawn"))
    assert sum(covered) == pytest.approx(profile.running_ns, rel=0.005)


def test_a_run_past_the_limit_is_refused_if_too_much_is_left_to_follow(monkeypatch):
    with pytest.raises(tilewright.TilewrightError, match="runs up to 2,000,000,000,000 instr"):
        timed(compile_text(copies(10**12, 4)))
    monkeypatch.setattr(f"{TIMING}.budget.MAX_TIMED_INSTRUCTIONS", 900)
    monkeypatch.setattr(f"{TIMING}.budget.MAX_FOLLOWED_INSTRUCTIONS", 800)
    timed(compile_text(copies(500, 501)))
    with pytest.raises(tilewright.TilewrightError, match="at most 800 are left to follow"):
        timed(compile_text(copies(500, 501, "%x", "%i + 1")))


@pytest.mark.slow
def test_a_long_runs_picture_is_as_busy_as_the_run_without_playing_it_again(monkeypatch):
    monkeypatch.setattr(f"{TIMING}.events._MOST_DRAWN", 1000)
    profile = timed(lowered(product(8192, 5120, 4096), "block-m=256 block-n=512"))[0]
    brief, whole = [*profile.overview()], [*profile.events()]
    assert len(brief) < len(whole) / 5

    def busy(events):
        found = Counter()
        for event in events:
            found[event.name] += (event.end_ns - event.start_ns) * (event.share or 1)
        return found

    assert busy(brief) == pytest.approx(busy(whole), rel=0.005)
    assert max(event.end_ns for event in brief) <= profile.running_ns + 1
    monkeypatch.delattr(f"{TIMING}.events.play")
    assert "Not drawn" not in profile.as_svg()


def asserting(outside="", inside=""):
    tile = 'memref<128x8xf32, "sbuf">'
    return lowered(f"""func.func @f(%x: memref<128x8xf32>, %n: index) {{
      %c40 = arith.constant 40 : index
      {outside}
      affine.for %i = 0 to 200 {{
        {inside}
        %tile = memref.alloc() : {tile}
        nki.dma_copy dst(%tile) src(%x)
        nki.dma_copy dst(%x) src(%tile)
      }}
      return
    }}""")


@pytest.mark.parametrize("place", ["outside", "inside"])
def test_an_assertion_on_integers_is_checked_without_values(place):
    subject = {"outside": "%c40", "inside": "%i"}[place]
    lines = f'%fits = arith.cmpi slt, {subject}, %n : index cf.assert %fits, "too few"'
    program, x = asserting(**{place: lines}), zeros(128, 8, dtype=np.float32)
    assert share_played(program, x, 200) < 1
    with pytest.raises(tilewright.TilewrightError, match="fails: too few") as error:
        timed(program, x, 40)
    assert ("= 40" in str(error.value)) == (place == "inside")


def test_an_assertion_on_an_element_is_skipped_without_values():
    program = asserting("""%e = affine.load %x[0, 0] : memref<128x8xf32>
      %never = arith.cmpf olt, %e, %e : f32 cf.assert %never, "no" """)
    assert timed(program, zeros(128, 8, dtype=np.float32), 0)[0].time_ns
