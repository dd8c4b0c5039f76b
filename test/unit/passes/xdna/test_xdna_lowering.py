from pathlib import Path

import numpy as np
import pytest
from levels import ROOT
from xdna_reference import bfloat16, matmul, product, random_matrix

import tilewright
from tilewright.hardware.element_types import BF16
from tilewright.hardware.xdna.buffers import bind_product
from tilewright.hardware.xdna.opcodes import LATENCIES
from tilewright.hardware.xdna.registers import CALLEE_SAVED, ROUNDING_MODE
from tilewright.interpreter.xdna.memory import L1
from tilewright.interpreter.xdna.simulator import Simulation
from tilewright.passes.xdna import schedule
from tilewright.support.diagnostics import handling
from tilewright.support.sources import Source

TWO_STEPS = (16, 16, 16, "bf16", False)


def check(program, m, n, k, out="bf16", is_filled=True):
    """Runs it against the reference, and returns its cycles. No diagnostic is allowed."""
    rng, dtype = np.random.default_rng([m, n, k]), {"bf16": bfloat16, "f32": np.float32}[out]
    a, b = random_matrix(rng, m, k), random_matrix(rng, k, n)
    c = random_matrix(rng, m, n, dtype=dtype)
    expected = product(a, b, 0 if is_filled else c).astype(dtype)
    with handling((diagnostics := []).append):
        program.run(a, b, c)
    assert diagnostics == []
    assert c.tobytes() == expected.tobytes()
    return sum(op.name == "xdna.bundle" for op in program.module.walk())


def lowered(*shape, pipeline="lower-to-xdna"):
    return check(tilewright.compile(matmul(*shape), pipeline), *shape)


@pytest.fixture(scope="module")
def usual():
    return tilewright.compile(matmul(*TWO_STEPS), "lower-to-xdna")


def test_the_loop_nest_beats_the_best_published_kernel():
    program = tilewright.compile(ROOT / "examples/xdna_gemm.mlir", "lower-to-xdna")
    assert check(program, 16, 16, 64) <= 73


@pytest.mark.slow
@pytest.mark.parametrize(
    ("k", "is_filled"), [(8, True), (8, False), (24, True), (40, False), (400, True)]
)
def test_each_step_of_k_costs_six_cycles(k, is_filled):
    assert lowered(16, 16, k, "bf16", is_filled) <= 30 + 6 * k // 8


def test_two_steps_cost_twelve_cycles(usual):
    assert check(usual, *TWO_STEPS) <= 30 + 12


@pytest.mark.slow
@pytest.mark.parametrize("pipeline", ["convert-linalg-to-xdna", "lower-to-xdna"])
@pytest.mark.parametrize(
    "shape",
    [
        (32, 16, 8, "bf16", True),
        (5, 19, 11, "bf16", False),
        (8, 24, 16, "f32", False),
        (40, 56, 40, "f32", True),  # It has the most pointer steps that need registers.
    ],
)
def test_blocks_edges_and_output_types(shape, pipeline):
    lowered(*shape, pipeline=pipeline)


@pytest.mark.parametrize(
    "changes",
    [
        {"vldb": 9},
        {"vmul.f": 4, "vlda.conv.fp32.bf16": 10},
        {"vmac.f": 9, "vconv.bfp16ebs8.fp32": 2},
        {"vshuffle": 4, "vst.conv.bf16.fp32": 5, "mov": 3, "ret": 3},
    ],
)
def test_the_schedule_follows_the_latency_table(monkeypatch, usual, changes):
    for mnemonic, latency in changes.items():
        monkeypatch.setitem(LATENCIES, mnemonic, latency)
    lowered(*TWO_STEPS)
    with pytest.raises((tilewright.TilewrightError, AssertionError)):
        check(usual, *TWO_STEPS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((24, 40, 16, "bf16", False), "convert-once=true"),
        ((42, 64, 24, "f32", False), "convert-once=true"),
        ((24, 48, 8, "f32", True), "tiles-m=3 tiles-n=1 convert-once=true"),
        ((16, 40, 16, "f32", True), "tiles-m=1 tiles-n=4 convert-once=true"),
        ((40, 16, 20, "bf16", True), "tiles-m=3 tiles-n=1 convert-once=false"),
        ((24, 16, 72, "f32", False), "operands=bfp16"),
        ((11, 34, 41, "bf16", True), "operands=bfp16 tiles-m=1 tiles-n=3"),
    ],
)
def test_options(shape, options):
    for name in ("convert-linalg-to-xdna", "lower-to-xdna"):
        lowered(*shape, pipeline=f"{name}{{{options}}}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "options", "share"),
    [
        ((64, 64, 64, "bf16", True), "", 0.75),
        ((64, 64, 64, "f32", False), "", 0.65),
        ((72, 72, 72, "f32", False), "", 0.65),  # Too long for full bundles.
        ((72, 72, 152, "f32", False), "", 0.65),  # Too long for a straight line.
        ((64, 64, 64, "bf16", True), "{operands=bfp16}", 0.9),
        ((64, 64, 64, "f32", False), "{operands=bfp16}", 0.9),
    ],
)
def test_share_of_peak(shape, options, share):
    program = tilewright.compile(matmul(*shape), f"lower-to-xdna{options}")
    check(program, *shape)
    m, n, k = shape[:3]
    figures = dict(program.profile(np.ones((m, k)), np.ones((k, n)), np.ones((m, n))).figures)
    assert figures["share_of_peak"] >= share


@pytest.mark.parametrize("k", [8, pytest.param(200, marks=pytest.mark.slow)])
def test_packing_in0_reads_each_tile_before_it_is_overwritten(k):
    shape = (32, 64, k, "f32", True)
    program = tilewright.compile(matmul(*shape), "convert-linalg-to-xdna{convert-once=true}")
    assert "xdna.overwrites_in0" in str(program)
    check(program, *shape)


def test_operands_that_are_widened_as_pytorch_exports_them():
    def cast(name, op, shape, source, target):
        a, b = (f"tensor<{shape}x{kind}>" for kind in (source, target))
        return f"""%empty_{name} = tensor.empty() : {b}
        %{op}_{name} = linalg.generic {{indexing_maps = [#same, #same],
            iterator_types = ["parallel", "parallel"]}}
            ins(%{name} : {a}) outs(%empty_{name} : {b}) {{
        ^bb0(%in: {source}, %out: {target}):
          %cast = arith.{op} %in : {source} to {target}
          linalg.yield %cast : {target}
        }} -> {b}"""

    sums = "tensor<8x16xf32>"
    text = f"""#same = affine_map<(i, j) -> (i, j)>
    func.func @main(%a: tensor<8x24xbf16>, %b: tensor<24x16xbf16>) -> tensor<8x16xbf16> {{
      {cast("a", "extf", "8x24", "bf16", "f32")}
      {cast("b", "extf", "24x16", "bf16", "f32")}
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty() : {sums}
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : {sums}) -> {sums}
      %c = linalg.matmul ins(%extf_a, %extf_b : tensor<8x24xf32>, tensor<24x16xf32>)
          outs(%zeros : {sums}) -> {sums}
      {cast("c", "truncf", "8x16", "f32", "bf16")}
      return %truncf_c : tensor<8x16xbf16>
    }}"""
    program = tilewright.compile(Source("torch.mlir", text), "lower-to-xdna")
    assert "linalg" not in str(program)
    rng = np.random.default_rng(0)
    a, b = random_matrix(rng, 8, 24), random_matrix(rng, 24, 16)
    np.testing.assert_array_equal(program.run(a, b)[0], product(a, b).astype(bfloat16))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "room", "control"),
    [
        ((16, 16, 200, "bf16", False), 110, ["movxm lc"]),
        ((112, 64, 16, "bf16", True), 80, ["movxm lc", "jnz"]),
    ],
)
def test_what_does_not_fit_becomes_loops(monkeypatch, shape, room, control):
    monkeypatch.setattr(schedule, "_MOST_BUNDLES", room)
    program = tilewright.compile(matmul(*shape), "lower-to-xdna")
    check(program, *shape)
    bundles = [op for op in program.module.walk() if op.name == "xdna.bundle"]
    starts = np.cumsum([0, *(bundle.size for bundle in bundles)])
    assert starts[-1] <= 16 * room
    assert not any(start % 16 for start, b in zip(starts, bundles, strict=False) if b.labels)
    assert all(name in str(program) for name in control)


def test_loops_and_layouts_survive_printing(command, monkeypatch):
    monkeypatch.setattr(schedule, "_MOST_BUNDLES", 70)
    Path("a.mlir").write_text(matmul(16, 112, 24, "f32").text)
    lowering = ["-p", "lower-to-xdna{operands=bfp16}", "-t", "xdna-asm", "-o", "k.s"]
    assert command("opt", "a.mlir", *lowering)[0] == 0
    assert "movxm lc" in Path("k.s").read_text()
    a, b = (random_matrix(np.random.default_rng(0), *shape) for shape in ((16, 24), (24, 112)))
    np.testing.assert_array_equal(tilewright.compile("k.s").run(a, b)[0], product(a, b))


def test_a_kernel_leaves_the_callers_state_as_it_was(usual):
    (program,) = (op for op in usual.module.walk() if op.name == "xdna.program")
    run = Simulation(program, L1(bind_product(16, 16, 16, BF16, {}), True), rounding=9)
    run.run()
    assert run.first_rounding_by_default is None
    assert run.registers.landed(ROUNDING_MODE).value.data[0] == 9
    assert all(map(run.registers.holds_entry_value, CALLEE_SAVED))


def test_scheduling_is_deterministic(usual):
    assert str(tilewright.compile(matmul(*TWO_STEPS), "lower-to-xdna")) == str(usual)


def test_a_batch_with_transposed_operands_and_dynamic_sizes_checks_after_each_pass(command):
    Path("a.mlir").write_text("""
    func.func @f(%a: memref<?x?x?xbf16>, %b: memref<?x?xbf16>, %c: memref<?x?x?xf32>) {
      linalg.contract indexing_maps = [affine_map<(h, m, n, k) -> (h, k, m)>,
          affine_map<(h, m, n, k) -> (n, k)>, affine_map<(h, m, n, k) -> (h, m, n)>]
        ins(%a, %b : memref<?x?x?xbf16>, memref<?x?xbf16>) outs(%c : memref<?x?x?xf32>)
      return
    }""")
    inputs = ["--input=3x12x8xbf16", "--input=10x12xbf16", "--input=3x8x10xf32"]
    status, out, err = command("run", "a.mlir", *inputs, "-p", "lower-to-xdna", "--check-passes")
    assert (status, err) == (0, "")
    assert "of a run with operands rounded to bfp16ebs8" in out
    assert "xdna-schedule: values unchanged" in out
    assert out.count("error against the exact product") == 1


def random_kernel(rng):
    """Ops on values that reuse, alias and overwrite in ways that no GEMM does."""
    live = {"x": [], "cm": [], "dm": [], "p": ["%in0", "%in1", "%out"]}
    lines = ["%r = xdna.mov 53 : r", "%mul = xdna.mov 60 : r", "%add = xdna.mov 780 : r"]
    lines += ["%mode = xdna.mov 12 : crrnd", "%m = xdna.mov 64 : m"]

    def pick(kind):
        return rng.choice(live[kind][-3:] if kind == "p" else live[kind][-2:])

    def add(kind, text):
        live.setdefault(kind, []).append(name := f"%v{len(lines)}")
        lines.append(f"{name} = xdna.{text}" + f" : {kind}" * (kind != "p"))
        return name

    def address():
        return f"[{pick('p')}, {64 * rng.integers(2)}]"

    def mac():
        a = add("ex", f"vconv.bfp16ebs8.fp32 {pick('dm')} round %mode")
        add("dm", f"vmac.f {pick('dm')}, {a}, {a}, %add")

    def split():
        live["cm"].append(f"%v{len(lines)}#{rng.integers(2)}")
        lines.append(f"%v{len(lines)}:2 = xdna.split {pick('dm')} : cm")

    def multiply():
        pair = add("y", f"join {pick('x')}, {pick('x')}")
        add("dm", f"vmul.f {pair}, {pair}, %mul")

    steps = [
        lambda: add("x", f"vld {address()}"),
        lambda: add("cm", f"vlda.conv.fp32.bf16 {address()}"),
        lambda: add("dm", f"join {pick('cm')}, {pick('cm')}"),
        lambda: add("x", f"vshuffle {pick('x')}, {pick('x')}, %r"),
        lambda: add("cm", f"vconv.fp32.bf16 {pick('x')}"),
        lambda: add("p", f"padd [{pick('p')}], %m"),
        lambda: add("p", f"vst {pick('x')}, [%out], 64"),
        lambda: lines.append(f"xdna.vst {pick('x')}, {address()}"),
        lambda: lines.append(f"xdna.vst.conv.bf16.fp32 {pick('cm')}, {address()} round %mode"),
        mac,
        split,
        multiply,
    ]
    for number in [0, 1, 2, *rng.integers(len(steps), size=30)]:
        steps[number]()
    a, b, body = "memref<32x32xbf16>", "memref<32x32xbf16>", "\n".join(lines)
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {b}) {{
      xdna.kernel ins(%a, %b : {a}, {b}) outs(%c : {b}) {{
      ^bb0(%in0: !xdna.reg<p>, %in1: !xdna.reg<p>, %out: !xdna.reg<p>):
        {body}
        xdna.vst.conv.bf16.fp32 {pick("cm")}, [%out, 448] round %mode
      }}
      return
    }}"""


@pytest.mark.parametrize("seed", range(20))
def test_any_kernel_keeps_its_values_under_any_latencies(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    for mnemonic in LATENCIES if seed % 2 else ():
        monkeypatch.setitem(LATENCIES, mnemonic, int(rng.integers(1, 9)))
    source = Source("random.mlir", random_kernel(rng))
    a, b, start = (random_matrix(rng, 32, 32) for _ in range(3))
    tilewright.compile(source).run(a, b, in_order := start.copy())
    tilewright.compile(source, "xdna-schedule").run(a, b, scheduled := start.copy())
    assert start.tobytes() != in_order.tobytes() == scheduled.tobytes()
