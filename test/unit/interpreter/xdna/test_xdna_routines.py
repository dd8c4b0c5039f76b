"""Kernels that are no products: control flow, scalars, buffers and the FIFOs."""

import json
from pathlib import Path

import numpy as np
import pytest
from levels import ROOT
from xdna_reference import bfloat16, in_blocks, product, random_matrix

import tilewright
from tilewright.interpreter.xdna import sequencer
from tilewright.support.diagnostics import TilewrightError, handling
from tilewright.support.sources import Source

RNG = np.random.default_rng(1)
END = ["ret lr", *["nop"] * 5]
WAIT = ["nop"] * 7
FULL = "nopv; nopa; nopb; nops; nopxm"


def run(lines, bind, *arrays):
    """Updates the arrays, and returns the messages."""
    with handling((found := []).append):
        tilewright.compile(Source("k.s", "\n".join([*lines, *END])), bind=bind).run(*arrays)
    return [diagnostic.message for diagnostic in found]


def r0_after(*lines, bind=()):
    out = np.zeros(1, np.int32)
    assert run([*lines, "st r0, [p0, #0]"], ["p0=1xi32", *bind], out) == []
    return out[0]


@pytest.mark.parametrize(("outer", "inner"), [(3, 2), (1, 4), (0, 2), (2, 0)])
def test_a_constant_counts_through_a_repeat(outer, inner):
    lines = f"""mov r0, #0
    .set n, 1
    .rept {outer}
      .rept {inner}
        add r0, r0, #n
        .set n, n + 1
      .endr
    .endr
    add r0, r0, #n"""
    assert r0_after(lines) == sum(range(outer * inner + 2))


def test_each_pass_of_a_repeat_is_aligned():
    body = ".p2align 4\nmov r0, #1\n"
    rolled, written_out = (
        str(tilewright.compile(Source("k.s", text + "\n".join(END))))
        for text in (f".rept 3\n{body}.endr\n", body * 3)
    )
    assert rolled == written_out


def test_a_repeat_that_only_counts_is_limited(monkeypatch):
    monkeypatch.setattr("tilewright.tools.formats.xdna_asm.listing.MAX_ASSEMBLY_BUNDLES", 100)
    with pytest.raises(TilewrightError, match="expands past the limit of 100 lines"):
        r0_after("n = 0", ".rept 99", ".rept 99", "n = n + 1", ".endr", ".endr")


def test_a_later_launch_may_not_store_what_it_loads_outside_its_buffer():
    lines = ["lda r1, [p1, #0]", *WAIT, "mov m0, r1", "lda r2, [p1], m0", "lda r0, [p1, #0]", *WAIT]
    source = Source("k.s", "\n".join([*lines, "st r0, [p0, #0]", *END]))
    text = str(tilewright.compile(source, bind=["p0=1xi32", "p1=2xi32", "p2=8xi32"]))
    stray = "%far = arith.constant 8 : i32 affine.store %far, %p1[0] : memref<2xi32>"
    text = text.replace("xdna.routine", "affine.for %i = 0 to 2 { xdna.routine")
    program = tilewright.compile(
        Source("k.mlir", text.replace("func.return", f"{stray} }} return"))
    )
    with handling(lambda _: None), pytest.raises(TilewrightError, match="loads bytes 8 to 11"):
        program.run(np.zeros(1, np.int32), np.int32([4, 7]), np.zeros(8, np.int32))


def test_a_launch_that_gives_nan_is_reported_as_the_worst():
    text = """!m = memref<8x8xbf16>
    func.func @f(%a: !m, %b: !m, %c: !m) {
      %one = arith.constant 1.0 : bf16
      affine.for %i = 0 to 2 {
        linalg.matmul ins(%a, %b : !m, !m) outs(%c : !m)
        linalg.fill ins(%one : bf16) outs(%c : !m)
      }
      return
    }"""
    with handling(lambda _: None):
        program = tilewright.compile(Source("k.mlir", text), "convert-linalg-to-xdna")
    ones = np.ones((8, 8), np.float32)
    (line,) = program.executable().run([ones, ones, ones * np.nan]).report
    assert "nan%" in line


def test_the_example_is_axpy(command):
    x, y = random_matrix(RNG, 256), random_matrix(RNG, 256)
    expected = (3 * x.astype(np.float64) + y).astype(np.float32).astype(bfloat16)
    tilewright.compile(ROOT / "examples/xdna_axpy.s").run(x, y)
    np.testing.assert_array_equal(y, expected)
    status, out, err = command("run", ROOT / "examples/xdna_axpy.s", "--profile=json")
    assert (status, "product" in err, "warning" in err) == (0, False, False)
    profile = json.loads(out)
    assert profile["cycles"] == 5 + 8 * 14 + 6
    assert profile["program_bytes"] == (6 + 6 + 4 + 6 + 6) + 8 * 16 + 4 + 5 * 2 + 4 + 4 + 4 * 2


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        *[("sub r0, r1, r2", -10), ("and r0, r1, r2", 1), ("or r0, r1, r2", -5)],
        *[("xor r0, r1, r2", -6), ("lt r0, r1, r2", 1), ("ltu r0, r1, r2", 0)],
        *[("ge r0, r1, r2", 0), ("geu r0, r1, r2", 1), ("eq r0, r1, r2", 0), ("ne r0, r1, r2", 1)],
        *[("ashl r0, r1, r2", -56), ("ashl r0, r1, r3", -4), ("lshl r0, r1, r3", 2**31 - 4)],
        *[("abs r0, r1", 7), ("clz r0, r2", 30), ("eqz r0, r1", 0), ("nez r0, r1", 1)],
        *[("extend.u8 r0, r1", 249), ("extend.s16 r0, r1", -7), ("add.nc r0, r1, #100", 93)],
        *[("sel.nez r0, r1, r2, r3", -7), ("sel.eqz r0, r1, r2, r3", 3)],
        *[("movxm r0, #-576 / 8 * 12 * 2", -1728), ("movxm r0, #1 + 2 << 3 | 1", 18)],
        *[("movxm r0, #-(7) / 2 + ~0 + 010", 4), ("movs m0, r2\nmov r0, m0", 3)],
        *[("mov r0, #5\nmul r0, r1, r2", 5), ("mul r0, r1, r2\nnop", -21)],
    ],
)
def test_scalar_arithmetic(operation, expected):
    assert r0_after(operation, bind=["r1=-7", "r2=3", "r3=-1"]) == expected


COUNT = "add r0, r0, #1"


@pytest.mark.parametrize(
    ("jump", "is_taken"),
    [("j #L", True), ("j p3", True), ("jz r1, #L", False), ("jnz r1, #L", True)],
)
def test_a_jump_runs_its_five_delay_slots(jump, is_taken):
    lines = ["movxm p3, #L", jump, *[COUNT] * 8, "L:"]
    assert r0_after(*lines, bind=["r0=0", "r1=2"]) == (5 if is_taken else 8)


def test_jnzd_counts_down_and_a_hardware_loop_nests_in_it():
    inner = ["movxm ls, #S", "movxm le, #E", "mov lc, #5", f"S: {COUNT}", *[FULL] * 7, "E: nop"]
    lines = ["movxm p3, #T", "T:", *inner, "jnzd r1, r1, p3", *["nop"] * 5]
    assert r0_after(*lines, bind=["r0=0", "r1=2"]) == 3 * 5


def test_a_loop_that_is_set_up_too_late():
    lines = ["movxm ls, #S", "movxm le, #S", "mov lc, #2", "nop", "S: nop"]
    assert "sets lc 6 bytes before the loop's last bundle" in run(lines, ["p0=1xi32"], [0])[0]


def test_a_call_with_a_frame_on_the_stack():
    callee = ["twice: add r0, r0, r0", *END, ".globl main", "main: paddxm [sp], #64"]
    call = ["st lr, [sp, #-64]", "st r8, [sp, #-60]", "jl #twice", COUNT, *["nop"] * 4]
    back = ["lda lr, [sp, #-64]", "paddxm [sp], #-64", *WAIT]
    assert r0_after(*callee, *call, *back, bind=["r0=20"]) == 42


def test_alignment_pads_with_nops_that_take_cycles():
    lines = ["mov r0, #1", "mul r0, r1, r1", ".p2align 4"]
    assert r0_after(*lines, bind=["r1=3"]) == 9


def test_a_run_that_does_not_end(monkeypatch):
    monkeypatch.setattr(sequencer, "MAX_XDNA_CYCLES", 1000)
    with pytest.raises(TilewrightError, match="still running here at the limit of 1,000 cycles"):
        r0_after("L: j #L", *["nop"] * 5)


def test_a_jump_on_an_empty_register():
    with pytest.raises(TilewrightError, match="'jnz' reads r20 in cycle 0, but nothing ever"):
        r0_after("L: jnz r20, #L", *["nop"] * 5)


def test_an_argument_that_is_not_bound_is_one_error_and_no_timing_fault():
    lines = ["vldb x0, [p3]", *WAIT, "vst x0, [p3], #64", "vst x0, [p3], #64"]
    with pytest.raises(TilewrightError, match=r"reads p3 in cycle 0, .* --bind it") as found:
        r0_after(*lines, "mov r0, #1")
    assert len(found.value.diagnostics) == 1
    with pytest.raises(TilewrightError, match="reads r0 in cycle 1, 6 cycles too early"):
        r0_after("lda r0, [p0, #0]")


def test_xdna1s_way_to_move_the_stack_pointer():
    with pytest.raises(TilewrightError, match="only XDNA1"):
        r0_after("paddb [sp], #32")


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        ("vadd.f dm2, dm0, dm1, r0", lambda a, b: a + b),
        ("vsub.f dm2, dm0, dm1, r0", lambda a, b: a - b),
        ("vneg.f dm2, dm0, r0", lambda a, b: -a),
        ("vnegmul.f dm2, y0, y1, r0", lambda a, b: -a * b),
        ("vmac.f dm2, dm0, y0, y1, r0", lambda a, b: a + a * b),
        ("vmsc.f dm2, dm1, y0, y1, r0", lambda a, b: b - a * b),
        ("vaddmac.f dm2, dm0, dm1, y0, y1, r0", lambda a, b: a + b + a * b),
    ],
)
def test_lanewise_arithmetic(operation, expected):
    a, b, out = random_matrix(RNG, 64), random_matrix(RNG, 64), np.zeros(64, np.float32)
    loads = [
        f"vlda.conv.fp32.bf16 cm{half}{p}, [p{p}, #{at}]; vldb x{2 * p + at // 64}, [p{p}, #{at}]"
        for p in (0, 1)
        for half, at in (("l", 0), ("h", 64))
    ]
    stores = [f"vst bm{part}2, [p2], #64" for part in ("ll", "lh", "hl", "hh")]
    bind = ["p0=64xbf16", "p1=64xbf16", "p2=64xf32", "r0=60"]
    assert run([*loads, *WAIT, operation, *WAIT, *stores], bind, a, b, out) == []
    np.testing.assert_array_equal(out, expected(a.astype(float), b.astype(float)).astype("f4"))


def test_only_the_lanes_that_are_stored_must_be_defined():
    x = random_matrix(RNG, 32)
    lines = ["vlda.conv.fp32.bf16 cml0, [p0]", *WAIT, "vadd.f dm1, dm0, dm0, r0", *WAIT]
    half = [*lines, "vconv.bf16.fp32 x0, cml1", "nop", "vst x0, [p0]"]
    out = x.copy()
    assert run(half, ["p0=32xbf16", "r0=60"], out) == []
    np.testing.assert_array_equal(out, x + x)
    with pytest.raises(TilewrightError, match="nothing ever writes a part of it"):
        run([line.replace("cml1", "cmh1") for line in half], ["p0=32xbf16", "r0=60"], x)


PUSH = ["vlda.conv.fp32.bf16 cml0, [p0], #64", "vlda.conv.fp32.bf16 cmh0, [p0], #64", *WAIT]
PUSH += ["vst.push.576.conv.bfp16ebs8.fp32 dm0, [p2, sf, r26]"]
FLUSH = ["vst.flush.512.conv [p2, sf, r26]"]
STREAMS = ["p0=80x8xbf16", "p2=80x8xbfp16", "crrnd=12"]


@pytest.mark.parametrize("body", [(PUSH + FLUSH) * 10, PUSH * 8 + FLUSH + PUSH * 2 + FLUSH])
def test_pushes_make_a_stream_of_blocks(body):
    x, out = random_matrix(RNG, 80, 8), np.zeros((80, 8), bfloat16)
    assert run(["movx r26, #0", *body], STREAMS, x, out) == []
    np.testing.assert_array_equal(out, in_blocks(x))


def test_a_block_is_its_exponent_and_then_its_mantissas():
    x, out = np.tile(np.arange(-4.0, 4.0), (8, 1)), np.zeros((8, 9), np.int8)
    run(["movx r26, #0", *PUSH, *FLUSH], ["p0=8x8xbf16", "p2=8x9xi8"], x, out)
    assert out[5].tolist() == [129 - 256, *range(-64, 64, 16)]


def test_a_missing_flush_or_fill():
    x, out = random_matrix(RNG, 80, 8), np.zeros((80, 8), bfloat16)
    assert "leaves 16 bytes in sf" in run(["movx r26, #0", *PUSH * 2], STREAMS, x, out)[0]
    with pytest.raises(TilewrightError, match="overflows sf"):
        run(["movx r26, #0", *PUSH * 9], STREAMS, x, out)
    pops = ["vlda.fill.512 [p0, lf0, r24]", *["vlda.pop.576 ex0, [p0, lf0, r24]"] * 9]
    with pytest.raises(TilewrightError, match=r"k\.s:11:1: .* finds 64 of its 72 bytes in lf0"):
        run(["movx r24, #0", *pops], ["p0=80x8xbfp16"], x)


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("rows", lambda x: x),
        ("tiles", lambda x: x.reshape(4, 8, 3, 8).transpose(0, 2, 1, 3)),
        ("row-panels-2", lambda x: x.reshape(2, 2, 8, 3, 8).transpose(0, 3, 1, 2, 4)),
        ("column-panels-3", lambda x: x.reshape(4, 8, 3, 8).transpose(0, 2, 3, 1)),
        ("24:1,32:24", np.transpose),
    ],
)
def test_layouts_in_and_out(layout, expected):
    x, out = random_matrix(RNG, 32, 24), np.zeros(768, bfloat16)
    copy = [".rept 24", "vldb x0, [p0], #64", *WAIT, "vst x0, [p1], #64", ".endr"]
    run(copy, [f"p0=32x24xbf16@{layout}", "p1=768xbf16"], x, out)
    np.testing.assert_array_equal(out, expected(x).ravel())
    run(copy, ["p0=768xbf16", f"p1=32x24xbf16@{layout}"], out, back := np.zeros_like(x))
    np.testing.assert_array_equal(back, x)


def test_each_pointer_keeps_to_its_buffer():
    bind, x = ["p0=32xbf16", "p1=64xbf16", "p2=p1+64"], np.zeros(96, bfloat16)
    assert "nothing that is stored" in run(["vldb x0, [p0, #64]"], bind, x[:32], x[32:])[0]
    for lines, message in [
        (
            ["vldb x0, [p0, #64]", *WAIT, "vst x0, [p1]"],
            "loads bytes 64 to 127",
        ),
        (["vldb x0, [p2, #64]"], "loads bytes 128 to 191 of the buffer at p1"),
        (["vldb x0, [p1]", *WAIT, "mov p4, p0", "vst x0, [p4, #64]"], "stores bytes 64 to 127"),
    ]:
        with pytest.raises(TilewrightError, match=message):
            run(lines, bind, x[:32], x[32:])


def test_a_wide_output_must_be_bound_and_floor_is_blamed(command):
    stores = "\n".join(f"vst bm{part}0, [p2], #64" for part in ("ll", "lh", "hl", "hh"))
    text = (ROOT / "examples/xdna_tile.s").read_text().replace("mov crrnd, #12", "nopm")
    text = text[: text.index(".endr\n  nop")] + "\n".join([".endr", *WAIT, stores, *END])
    Path("k.s").write_text(text)
    a, b = random_matrix(RNG, 8, 16), random_matrix(RNG, 16, 8)
    np.savez("in.npz", a=a.astype("f4"), b=b.astype("f4"), c=product(a, b, rounded=np.floor))
    inputs = ["--input=in.npz:a", "--input=in.npz:b"]
    status, _, err = command("run", "k.s", *inputs)
    assert (status, "stores bytes 128 to 191 of out at p2" in err) == (1, True)
    status, out, err = command("run", "k.s", *inputs, "--bind=p2=f32", "--expect=result0=in.npz:c")
    assert (status, out.endswith("exactly\n")) == (0, True)
    assert "rounds toward minus infinity, as crrnd is still 0" in err
    assert command("run", "k.s", *inputs, "--bind=p2=f32", "--bind=crrnd=12")[::2] == (0, "")
    # With sizes that are too large as well, the floats fit out, and are read as bf16.
    out = command("run", "k.s", "--input=16x16xbf16", "--input=16x16xbf16")[1]
    assert ("nothing like the product" in out, "%" in out) == (True, False)


def test_a_kernel_that_sums_no_product_is_not_scored(command):
    Path("k.s").write_text("\n".join(["vldb x0, [p0]", *WAIT, "vst x0, [p2]", *END]))
    status, out, _ = command("run", "k.s", "--input=8x8xbf16", "--input=8x8xbf16")
    assert (status, "not scored as a product" in out, "%" in out) == (0, True, False)


def test_no_bypass_through_an_accumulator():
    lines = ["vldb x0, [p0]", *WAIT, "vmov bmll0, x0", "vmov x1, bmll0", "nop", "vst x1, [p0]"]
    with pytest.raises(TilewrightError, match="reads bmll0 in cycle 9, 1 cycle too early"):
        run(lines, ["p0=32xbf16"], np.zeros(32, bfloat16))


def test_code_that_exceeds_program_memory():
    assert run([".rept 1023", FULL, ".endr", "nop"], ["p0=1xi32"], [0]) == []
    with pytest.raises(TilewrightError, match="needs 16,398 bytes of program memory"):
        run([".rept 1024", FULL, ".endr"], ["p0=1xi32"], [0])


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("p7=8xbf16", "names no argument"),
        ("p0=8xf64", "has no buffer"),
        ("p0=8xbf16@zigzag", "has the layout 'zigzag'"),
        ("p0=8xbf16@tiles", "which is for a matrix"),
        ("p0=16xbf16@2:4,8:1", "visits each of its 16 elements once"),
        ("p0=40000xbf16", "needs 80,064 bytes of L1"),
        ("p3=p2+64", "is in no buffer"),
        ("p0=bf16", "has no shape"),
        ("r0=1<<32", "at most 32 bits"),
    ],
)
def test_bad_bindings(binding, message):
    with pytest.raises(TilewrightError, match=message):
        tilewright.compile(Source("k.s", "\n".join(END)), bind=["p1=8xbf16", binding])
