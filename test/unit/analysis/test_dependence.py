"""Any order that keeps the dependences gives the same values, and needless ones are left out."""

import random
import re
from functools import cache

import numpy as np
import pytest
from levels import compile_text, normal
from xdsl.dialects import func
from xdsl.traits import MemoryEffectKind, get_effects

from tilewright import TilewrightError, analysis
from tilewright.analysis import Dependence, dependence_between, dependences, modelled_cost
from tilewright.dialects.neuron.base import EngineResource, TileOp
from tilewright.hardware.neuron.instructions import EngineState
from tilewright.support.sources import Source
from tilewright.tools.running.programs import Program

RAW, WAR, WAW, NONE = Dependence.RAW, Dependence.WAR, Dependence.WAW, Dependence(0)
LEVELS = {
    "nki": "",
    "penguin": "convert-nki-to-penguin",
    "bir": "convert-nki-to-penguin,convert-penguin-to-bir",
    "allocated": "lower-to-bir",
    "pe": "lower-to-pe",
}
HBM, WIDE = "memref<64x48xf32>", 'memref<64x48xf32, "sbuf">'
COPIES = "memref<512x32x16xf32>"
COLUMN, SUM = 'memref<32x1xf32, "sbuf">', 'memref<16x16xf32, "psum">'
ADDRESSES = ["", "{tilewright.address = 0}", "{tilewright.address = [128, 32]}"]


class Kernel:
    """Random instructions on overlapping 32 x 16 windows of a few tiles and arguments."""

    def __init__(self, seed):
        self.random, self.lines, self.tiles = random.Random(seed), [], []
        self.total, self.sum = self.alloc(COLUMN), self.alloc(SUM)
        self.load(), self.load()
        self.activation("reset_reduce"), self.matmul("false")
        steps = [self.load, self.store, self.add, self.loop, self.host, self.evict]
        steps += [self.activation, self.activation, self.matmul, self.matmul, self.copy, self.copy]
        for step in self.random.sample(steps * 3, len(steps) * 3):
            step()
        self.evict()
        self.lines += [f"nki.dma_copy dst(%z) src({self.tiles[-1]})", "return"]

    def __str__(self):
        body = "\n".join(self.lines)
        return f"func.func @f(%x: {HBM}, %y: {HBM}, %z: {HBM}, %copies: {COPIES}) {{\n{body}\n}}"

    def define(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return self.lines[-1].split()[0]

    def alloc(self, memref):
        return self.define(f"memref.alloc() : {memref}")

    def window(self, source=None, rows=32, shift=""):
        source = source or self.random.choice(self.tiles)
        whole, space = (WIDE, ', "sbuf"') if source in self.tiles else (HBM, "")
        offset = self.random.choice([0, 32 * 48]) + self.random.choice([0, 8, 16])
        return self.define(
            f"nki.ap {source} [[48, {rows}], [{self.random.choice([1, 1, 2 - bool(shift)])}, 16]] "
            f"offset({offset}{shift}) : {whole} to memref<{rows}x16xf32{space}>"
        )

    def load(self):
        """The oldest tile is added to the next and dropped, which frees its addresses."""
        if len(self.tiles) == 2:
            old, new = self.tiles.pop(0), self.tiles[0]
            self.lines.append(
                f'nki.tensor_tensor dst({new}) data1({new}) data2({old}) {{op = "add"}}'
            )
        self.tiles.append(self.alloc(WIDE))
        self.lines.append(f"nki.dma_copy dst({self.tiles[-1]}) src(%x)")

    def store(self):
        self.lines.append(f"nki.dma_copy dst({self.window('%y')}) src({self.window()})")

    def copy(self):
        """Only aliasing and its tile's address tie it to the rest."""
        tile, source = self.alloc('memref<32x16xf32, "sbuf">'), self.window("%x")
        self.lines[-2] = self.lines[-2].replace("()", f"() {self.random.choice(ADDRESSES)}")
        part = f"[[16, 32], [1, 16]] offset({len(self.lines) * 512}) : {COPIES}"
        target = self.define(f"nki.ap %copies {part} to memref<32x16xf32>")
        self.lines.append(f"nki.dma_copy dst({tile}) src({source})")
        self.lines.append(f"nki.dma_copy dst({target}) src({tile})")

    def add(self, shift=""):
        dst, a, b = self.window(shift=shift), self.window(), self.window(shift=shift)
        self.lines.append(f'nki.tensor_tensor dst({dst}) data1({a}) data2({b}) {{op = "add"}}')

    def loop(self):
        self.lines.append("affine.for %i = 0 to 3 {")
        self.add(" + %i * 8")
        self.lines.append("}")

    def host(self):
        value = self.define(f"affine.load %y[3, 20] : {HBM}")
        self.lines.append(f"affine.store {value}, %x[35, 17] : {HBM}")

    def activation(self, command=None):
        reads_out = bool(command) or self.random.random() < 0.5
        self.lines.append(
            f"nki.activation dst({self.window()}) data({self.window()}) "
            + f"reduce_res({self.total}) " * reads_out
            + f'{{op = "tanh", reduce_op = "add", reduce_cmd = "{command or "reduce"}"}}'
        )
        if reads_out:
            self.lines.append(
                f"nki.tensor_scalar dst({self.window()}) data({self.window()}) "
                f'operand0({self.total}) {{op0 = "add"}}'
            )

    def matmul(self, accumulate="true"):
        self.lines.append(
            f"nki.nc_matmul dst({self.sum}) stationary({self.window()}) moving({self.window()}) "
            f"{{accumulate = {accumulate}}}"
        )

    def evict(self):
        dst = self.window(rows=16)
        self.lines.append(f'nki.activation dst({dst}) data({self.sum}) {{op = "tanh"}}')


@cache
def lowered(seed, level):
    text = str(Kernel(seed))
    # float32 weights are loaded for each pass, and tf32 ones stay in the array.
    text = re.sub(r'(to memref<\d+x16x)f32, "sbuf"', r'\1tf32, "sbuf"', text) if seed % 2 else text
    return compile_text(text, LEVELS[level]).module


def block_of(module):
    return next(op for op in module.walk() if isinstance(op, func.FuncOp)).body.block


def outputs(module, is_aliased):
    x, y, z = (normal(64, 48, seed=seed) for seed in range(3))
    copies = np.zeros((512, 32, 16), np.float32)
    Program(module, Source("kernel.mlir", "")).run(x, x if is_aliased else y, z, copies)
    return np.concatenate([x, y, z, copies], axis=None)


def shuffle(block, graph, rng):
    """Takes the ops in a random order, each after just what it depends on, so they move far."""
    *ops, end = block.ops
    priority, placed = {op: rng.random() for op in ops}, set()

    def place(op):
        if op not in placed:
            placed.add(op)
            for earlier in sorted(graph[op], key=priority.get):
                place(earlier)
            op.detach()
            block.insert_op_before(op, end)

    for op in sorted(ops, key=priority.get):
        place(op)
    return list(block.ops) != [*ops, end]


def survives_shuffling(seed, level, keeps=lambda earlier, later, kind: True):
    module, is_aliased = lowered(seed, level).clone(), seed % 3 == 0
    expected, block = outputs(module, is_aliased), block_of(module)
    assert np.isfinite(expected).all()
    graph = {
        op: [e for e, kind in edges.items() if e.results or keeps(e, op, kind)]
        for op, edges in dependences(block.ops).items()
    }
    for attempt in range(3):
        assert shuffle(block, graph, random.Random(attempt))
        try:
            if not np.array_equal(outputs(module, is_aliased), expected):
                return False
        except TilewrightError:
            return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("seed", range(4))
def test_any_order_within_the_dependences_gives_the_same_values(seed, level):
    assert survives_shuffling(seed, level)


@pytest.mark.parametrize("level", ["nki", "pe"])
@pytest.mark.parametrize("dropped", Dependence)
def test_each_kind_of_edge_is_needed(dropped, level):
    assert not all(survives_shuffling(s, level, lambda a, b, k: k != dropped) for s in range(4))


@pytest.mark.parametrize(
    ("level", "name", "nothing"),
    [
        ("nki", "tilewright.hardware.neuron.isa.activation.Activation.state", {}),
        ("pe", "tilewright.hardware.neuron.pe_steps.Multiply.state", {}),
        ("allocated", "tilewright.analysis.dependence._addresses", lambda tile: []),
        ("bir", "tilewright.analysis.footprints.Footprints._space", lambda self, tensor: tensor),
    ],
    ids=["running sum", "weights", "shared addresses", "aliased arguments"],
)
def test_each_source_of_edges_is_needed(monkeypatch, level, name, nothing):
    monkeypatch.setattr(name, nothing)
    assert not all(survives_shuffling(seed, level) for seed in range(4))


def last_ops(body, arguments="", attributes="", level="nki"):
    text = f"""func.func private @g()
    func.func @f({arguments}) {attributes} {{
      %s = memref.alloc() : memref<32x256xf32, "sbuf">
      {body}
      return
    }}"""
    module = compile_text(text, LEVELS[level]).module
    block = module.body.block.last_op.body.block
    return [op for op in block.ops if op.operands or isinstance(op, func.CallOp) or op.regions]


def instructions(*arguments, **keywords):
    return [op for op in last_ops(*arguments, **keywords) if isinstance(op, TileOp)]


@pytest.mark.parametrize("level", ["nki", "penguin", "bir"])
@pytest.mark.parametrize(
    ("space", "offset", "expected"),
    [
        ("sbuf", "255", WAW),
        ("sbuf", "256", NONE),
        ("sbuf", "32768", NONE),
        ("sbuf", "256 + %n", WAW),
        ("psum", "256", WAW),
        ("psum", "512", NONE),
    ],
)
def test_sbuf_is_followed_by_bytes_and_psum_by_banks(level, space, offset, expected):
    tile, view = f'memref<64x1024xf32, "{space}">', f'memref<32x256xf32, "{space}">'
    body = f"%t = memref.alloc() : {tile}" + "".join(
        f"""
        %v{n} = nki.ap %t [[1024, 32], [1, 256]] offset({at}) : {tile} to {view}
        nki.tensor_copy dst(%v{n}) src(%s)"""
        for n, at in enumerate(["0", offset])
    )
    assert dependence_between(*instructions(body, "%n: index", level=level)) == expected


@pytest.mark.parametrize(("trips", "expected"), [(3, NONE), (4, RAW)])
def test_a_loop_covers_what_its_bounds_allow(trips, expected):
    tile, view = 'memref<32x256xf32, "sbuf">', 'memref<32x64xf32, "sbuf">'
    body = f"""affine.for %i = 0 to {trips} {{
        %v = nki.ap %s [[256, 32], [1, 64]] offset(%i * 64) : {tile} to {view}
        nki.memset dst(%v) {{value = 1.0}}
      }}
      %last = nki.ap %s [[256, 32], [1, 64]] offset(192) : {tile} to {view}
      nki.dma_copy dst(%y) src(%last)"""
    loop, _, store = last_ops(body, "%y: memref<32x64xf32>")
    assert dependence_between(loop, store) == expected


@pytest.mark.parametrize(
    ("element", "attributes", "call", "expected"),
    [
        ("f32", "", "", RAW),
        ("bf16", "", "", NONE),
        ("f32", "attributes {tilewright.disjoint = [array<i64: 0, 1>]}", "", NONE),
        ("bf16", "", "func.call @f(%x, %y) : (memref<32x256xf32>, memref<32x256xbf16>) -> ()", RAW),
    ],
)
def test_arguments_may_be_one_array(element, attributes, call, expected):
    body = f"""%t = memref.alloc() : memref<32x256xf32, "sbuf">
      nki.dma_copy dst(%y) src(%s)
      nki.dma_copy dst(%t) src(%x)
      {call}"""
    arguments = f"%x: memref<32x256xf32>, %y: memref<32x256x{element}>"
    assert dependence_between(*instructions(body, arguments, attributes)) == expected


def test_a_tile_that_is_chosen_at_run_time_may_be_either():
    tile = 'memref<32x256xf32, "sbuf">'
    body = f"""%t = memref.alloc() : {tile}
      %u = memref.alloc() : {tile}
      %either = arith.select %c, %s, %t : {tile}
      nki.memset dst(%either) {{value = 1.0}}""" + "".join(
        f"\nnki.memset dst(%{name}) {{value = 2.0}}" for name in "stu"
    )
    first, *others = instructions(body, "%c: i1")
    assert [dependence_between(first, other) for other in others] == [WAW, WAW, NONE]


def test_nothing_crosses_a_call():
    body = """%t = memref.alloc() : memref<32x256xf32, "sbuf">
      nki.memset dst(%s) {value = 1.0}
      nki.memset dst(%t) {value = 1.0}
      func.call @g() : () -> ()
      nki.memset dst(%t) {value = 2.0}"""
    first, second, call, last = ops = last_ops(body)
    assert dependences(ops) == {
        first: {},
        second: {},
        call: {first: RAW | WAW, second: RAW | WAW},
        last: {second: WAW, call: WAR | WAW},
    }


@pytest.mark.parametrize(
    "meeting", ["core_barrier data(%u)", "sendrecv dst(%u) src(%u) {pipe_id = 0}"]
)
def test_nothing_crosses_a_meeting_of_two_cores(meeting):
    body = f"""affine.for %core = 0 to 2 {{
        %t = memref.alloc() : memref<32x256xf32, "sbuf">
        %u = memref.alloc() : memref<32x256xf32, "sbuf">
        nki.{meeting}
        nki.dma_copy dst(%t) src(%x)
      }} {{tilewright.cores}}"""
    (launch,) = last_ops(body, "%x: memref<32x256xf32>")
    *_, met, load, _ = launch.body.block.ops
    assert dependence_between(met, load) & RAW


def test_the_graph_grows_with_the_ops_and_not_with_their_pairs():
    body = '%t = memref.alloc() : memref<32x256xf32, "sbuf">' + 100 * (
        "\nnki.tensor_copy dst(%t) src(%s)" * 2 + "\nnki.tensor_copy dst(%s) src(%t)"
    )
    assert max(map(len, dependences(instructions(body)).values())) == 3


CHAINS = """
  %w = memref.alloc() : memref<32x16xf32, "sbuf">
  %sum = memref.alloc() : memref<16x16xf32, "psum">
  %total = memref.alloc() : memref<32x1xf32, "sbuf">
  %unused = memref.alloc() : memref<32x16xf32, "sbuf">
  %out = memref.alloc() : memref<16x16xf32, "sbuf">
  nki.dma_copy dst(%w) src(%x)
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w) {accumulate = false}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w) {accumulate = true}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w) {accumulate = true}
  nki.activation dst(%unused) data(%w) {op = "copy", reduce_op = "add", reduce_cmd = "reset_reduce"}
  nki.activation dst(%unused) data(%w) {op = "copy", reduce_op = "add", reduce_cmd = "reduce"}
  nki.activation dst(%unused) data(%w) {op = "copy", reduce_op = "add", reduce_cmd = "reduce"}
  affine.for %i = 0 to 2 {
    nki.nc_matmul dst(%sum) stationary(%w) moving(%w) {accumulate = true}
    nki.activation dst(%unused) data(%w) {op = "copy", reduce_op = "add", reduce_cmd = "reduce"}
  }
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c0 to %c3 step %c1 {
    nki.nc_matmul dst(%sum) stationary(%w) moving(%w) {accumulate = true}
    nki.activation dst(%unused) data(%w) {op = "copy", reduce_op = "add", reduce_cmd = "reduce"}
  }
  nki.activation dst(%unused) data(%w) reduce_res(%total) {op = "copy"}
  nki.tensor_copy dst(%out) src(%sum)
  nki.dma_copy dst(%y) src(%out)
  nki.dma_copy dst(%z) src(%total)
"""
CHAIN_ARGUMENTS = "%x: memref<32x16xf32>, %y: memref<16x16xf32>, %z: memref<32x1xf32>"


def test_effects_show_accumulation_and_the_running_sum():
    _, opening, adding, _, reset, reduce, _, read_out, *_ = instructions(CHAINS, CHAIN_ARGUMENTS)
    read, write = MemoryEffectKind.READ, MemoryEffectKind.WRITE

    def on(op, target):
        return {e.kind for e in get_effects(op) if target in (e.value, e.resource)}

    assert [on(op, op.dst) for op in (opening, adding)] == [{write}, {read, write}]
    state = EngineResource(EngineState.RUNNING_SUM)
    assert [on(op, state) for op in (reset, reduce, read_out)] == [{write}, {read, write}, {read}]


@pytest.mark.parametrize("level", ["nki", "pe"])
@pytest.mark.parametrize("stock", ["cse", "dce", "canonicalize", "licm"])
def test_stock_passes_keep_what_accumulates(stock, level):
    x, y, z = normal(32, 16), np.zeros((16, 16), np.float32), np.zeros((32, 1), np.float32)
    text = f"func.func @f({CHAIN_ARGUMENTS}) {{ {CHAINS} return }}"
    compile_text(text, f"{LEVELS[level]},{stock}".lstrip(",")).run(x, y, z)
    np.testing.assert_allclose(y, 8 * x.T @ x, atol=1e-3)
    np.testing.assert_allclose(z, 8 * x.sum(axis=1, keepdims=True), atol=1e-4)


@pytest.mark.parametrize("level", ["nki", "penguin", "bir"])
def test_an_ops_cost_is_what_a_run_of_it_alone_takes(level):
    for body in ("nki.dma_copy dst(%s) src(%x)", "nki.memset dst(%s) {value = 1.0}"):
        (op,) = instructions(body, "%x: memref<32x256xf32>", level=level)
        program = Program(op.get_toplevel_object(), Source("kernel.mlir", ""), "f")
        assert modelled_cost(op).latency == pytest.approx(
            program.profile(normal(32, 256)).running_ns
        )


def test_a_register_may_be_loaded_from_an_array_with_no_axes():
    body = """%r = memref.alloc() : memref<1xi32, "register">
      nki.register_load dst(%r) src(%x)"""
    (scalar,), (vector,) = (instructions(body, f"%x: memref<{t}>") for t in ("i32", "1xi32"))
    assert modelled_cost(scalar) == modelled_cost(vector)


def test_a_sendrecv_on_gpsimd_costs_less_than_a_dma():
    body = "nki.sendrecv dst(%s) src(%s) {{pipe_id = 0, dma_engine = {}}}"
    (quick,), (slow,) = (instructions(body.format(e)) for e in ('"gpsimd_dma"', '"dma"'))
    assert modelled_cost(quick).latency < modelled_cost(slow).latency


def test_every_export_is_there():
    assert all(callable(getattr(analysis, name)) for name in analysis.__all__)


def test_an_op_depends_on_its_own_earlier_executions():
    body = f"""%t = memref.alloc() : {WIDE}
      nki.memset dst(%t) {{value = 1.0}}
      nki.tensor_tensor dst(%t) data1(%t) data2(%t) {{op = "add"}}"""
    found = [dependence_between(op, op) for op in instructions(body, "")]
    assert found == [WAW, RAW | WAR | WAW]
