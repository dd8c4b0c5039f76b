"""Random loop nests of matmuls, copies and elementwise ops, each as nki IR and as a Python kernel.

A tensor is a small grid of blocks, which loops walk in any order. Choices are mostly those that a
kernel's author would make, so that many nests may run together and the rest just fail to.
"""

import random
from contextlib import contextmanager, nullcontext
from math import prod
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

M, N, DEPTH = 4, 6, 3
"""A product is M x N or M x M."""
TYPES = {"f32": "float32", "tf32": "tfloat32", "bf16": "bfloat16"}
TYPES |= {"f8E5M2": "float8_e5m2", "i32": "int32", "ui16": "uint16"}
_DTYPES = {"f32": np.float32, "bf16": bfloat16, "i32": np.int32}


class Loop(NamedTuple):
    name: str
    trips: int
    start: int
    step: int


class Tensor(NamedTuple):
    name: str
    memory: str
    element: str
    rows: int
    width: int
    grid: tuple[int, ...]
    layout: str
    depth: int
    """How many loops stand around its allocation."""

    @property
    def shape(self):
        if self.layout == "quadrants":
            return 128, self.width * prod(self.grid[1:])
        return self.rows, self.width * prod(self.grid)

    @property
    def type(self):
        space = f', "{self.memory}"' * (self.memory != "hbm")
        return f"memref<{self.shape[0]}x{self.shape[1]}x{self.element}{space}>"


class View(NamedTuple):
    tensor: Tensor
    pattern: list[list[int]]
    offset: int
    moves: dict[Loop, int]


class RandomNest:
    def __init__(self, seed, cores=1):
        self.rng, self.count, self.cores = random.Random(seed), 0, cores
        self.arguments, self.tiles, self.views, self.loops = [], [], [], []
        self.core = [Loop("core", cores, 0, 1)] * (cores > 1)
        self.ir_lines, self.python_lines, self.indent = [], [], 1
        self.mode = self.pick("dense", "dense", "dense", "sparse", "double_row")
        self.stored = self.pick("f32", "f32", "bf16")
        self.is_placed = self.chance(0.15)
        for _ in range(self.pick(0, 1, 2)):
            self.filled(M, self.pick(M, N), "f32")
        for _ in range(self.pick(1, 1, 2)):
            with self.loop():
                self.block()
        if any("reset_reduce" in line for line in self.ir_lines):  # What the accumulator has kept.
            self.tiles.append(self.declare("sbuf", "f32", M, 1, ()))
            self.call("memset", {"value": 1}, dst=(kept := self.whole(self.tiles[-1])))
            options = {"op": "abs", "reduce_op": "add", "reduce_cmd": "reduce"}
            self.call("activation", options, dst=kept, data=kept, reduce_res=kept)
        for tile in self.tiles:
            result = self.declare("hbm", "f32", tile.shape[0], tile.shape[1], ())
            self.call("dma_copy", dst=self.whole(result), src=self.whole(tile))

    @property
    def ir(self):
        parameters = ", ".join(f"%{each.name}: {each.type}" for each in self.arguments)
        return "\n".join([f"func.func @nest({parameters}) {{", *self.ir_lines, "return", "}"])

    @property
    def python(self):
        names = ", ".join(each.name for each in self.arguments)
        head = ["import nki", "import nki.isa as nisa", "import nki.language as nl", "@nki.jit"]
        head += [f"def nest({names}):", *[" core = nl.program_id(0)"] * (self.cores > 1)]
        return "\n".join([*head, *self.python_lines, f" return {names}", ""])

    def data(self):
        """Small integers, so that sums are exact in any order."""
        rng = np.random.default_rng(0)
        return [
            (rng.integers(0, 2, each.shape) * 0x1010 + rng.integers(0, 2, each.shape)).astype("u2")
            if each.element == "ui16"
            else rng.choice([-2, -1, 0, 1, 2, 3, 9], each.shape).astype(_DTYPES[each.element])
            for each in self.arguments
        ]

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, probability):
        return self.rng.random() < probability

    def name(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def emit(self, ir, python):
        self.ir_lines.append(" " * self.indent + ir)
        self.python_lines += [" " * self.indent + python] * bool(python)

    @contextmanager
    def scope(self, ir, python):
        self.emit(ir + " {", python + ":")
        outer = self.tiles.copy(), self.views.copy(), self.loops.copy(), self.indent
        self.indent += 1
        yield
        self.tiles, self.views, self.loops, self.indent = outer
        self.emit("}", "")

    @contextmanager
    def loop(self, trips=None):
        trips, step = trips or self.pick(1, 2, 2, 3, 3, 3), self.pick(*[1] * 9, 2)
        loop = Loop(self.name("i"), trips, start := self.pick(0, 0, 1), step)
        head = f"affine.for %{loop.name} = {start} to {start + trips * step} step {step}"
        with self.scope(head, f"for {loop.name} in range({trips})"):
            self.loops.append(loop)
            yield loop

    def maybe_loop(self, probability):
        return self.loop() if len(self.loops) < 4 and self.chance(probability) else nullcontext()

    def branch(self):
        loop, relation = self.pick(*self.loops), self.pick("==", ">=")
        condition = f"affine_set<(d0) : (d0 - {loop.start + loop.step} {relation} 0)>"
        return self.scope(f"affine.if {condition}(%{loop.name})", f"if {loop.name} {relation} 1")

    def declare(self, memory, element, rows, width, grid):
        layouts = ["blocks", "blocks", "interleaved"]
        if grid and rows <= 32 and memory == "sbuf" and self.chance(0.2):
            layouts = ["quadrants"]
        what = memory, element, rows, width, grid, self.pick(*layouts)
        tensor = Tensor(self.name("t"), *what, 0 if memory == "hbm" else len(self.loops))
        if memory == "hbm":
            self.arguments.append(tensor)
            return tensor
        places = ""
        if self.is_placed:
            banks = self.rng.sample(range(8 if memory == "psum" else 60), self.pick(1, 2))
            addresses = [2048 * bank for bank in banks]
            places = f" {{tilewright.address = {addresses}}}"
        self.emit(
            f"%{tensor.name} = memref.alloc(){places} : {tensor.type}",
            f"{tensor.name} = nl.ndarray({tensor.shape}, nl.{TYPES[element]}, nl.{memory})",
        )
        return tensor

    def whole(self, tensor):
        rows, row = tensor.shape
        return View(tensor, [[row, rows], [1, row]], 0, {})

    def view(self, tensor, loops=None):
        """One block. Each of `loops` walks an axis of the grid, or else any loops do."""
        row, blocks = tensor.shape[1], tensor.shape[1] // tensor.width
        across, unit = (blocks, 1) if tensor.layout == "interleaved" else (1, tensor.width)
        steps = [unit * prod(tensor.grid[at + 1 :]) for at in range(len(tensor.grid))]
        if tensor.layout == "quadrants":
            steps[0] = self.pick(*[32] * 9, 8) * row
        if loops is None:
            loops = self.loops[0 if self.chance(0.1) else tensor.depth :]
            loops = [*loops, *self.core * (tensor.memory == "hbm")]
            loops = self.rng.sample(loops, len(loops))
            loops.sort(key=lambda loop: loop not in self.core)
        offset, moves, rest = 0, {}, list(loops)
        for size, step in zip(tensor.grid, steps, strict=True):
            loop = next((each for each in rest if each.trips <= size), None)
            first = self.rng.randrange(size - (loop.trips if loop else 1) + 1)
            if loop:
                rest.remove(loop)
                moves[loop] = self.pick(step, step, step, -step)
                first += (loop.trips - 1) * (moves[loop] < 0)
            offset += first * step
        free = [[across, tensor.width]]
        if tensor.width % 2 == 0 and self.chance(0.1):
            free = [[across, 2], [2 * across, tensor.width // 2]]
        elif self.chance(0.07):
            offset, free = offset + across * (tensor.width - 1), [[-across, tensor.width]]
        self.views.append(View(tensor, [[row, tensor.rows], *free], offset, moves))
        return self.views[-1]

    def call(self, op, properties=None, **views):
        operands, keywords = [], []
        for role, (tensor, pattern, offset, moves) in views.items():
            name, loops = self.name("v"), moves.items()
            terms = [f"(%{i.name} - {i.start}) floordiv {i.step} * {by}" for i, by in loops]
            if all(by % i.step == 0 for i, by in loops):
                terms = [f"(%{i.name} - {i.start}) * {by // i.step}" for i, by in loops]
            shape = "x".join(str(length) for _, length in pattern)
            viewed = f"memref<{shape}x{tensor.type.split('x', 2)[2]}"
            first = " + ".join([*terms, str(offset)])
            self.emit(
                f"%{name} = nki.ap %{tensor.name} {pattern} offset({first}) "
                f": {tensor.type} to {viewed}",
                "",
            )
            operands.append(f"{role}(%{name})")
            first = " + ".join([*(f"{i.name} * {by}" for i, by in loops), str(offset)])
            keywords.append(f"{role}={tensor.name}.ap({pattern}, {first})")
        attributes = []
        for key, value in (properties or {}).items():
            text = f'"{value}"' if isinstance(value, str) else str(value).lower()
            home = {"engine": "nisa.engine", "reduce_cmd": "nisa.reduce_cmd"}.get(key)
            home = "nl" if key in ("op", "op0", "reduce_op") else home
            attributes.append(f"{key} = {text}")
            keywords.append(f"{key}={home}.{value}" if home else f"{key}={value!r}")
        self.emit(
            f"nki.{op} {' '.join(operands)} {{{', '.join(attributes)}}}",
            f"nisa.{op}({', '.join(keywords)})",
        )

    def in_hbm(self, rows, width, element=None, is_written=False):
        element = element or self.stored
        kind = rows, width, element
        known = [t for t in self.arguments if (t.rows, t.width, t.element) == kind]
        if known and self.chance(0.25 if element == self.stored and rows == M else 0.7):
            return self.reused(self.pick(*known))
        rank = len(self.loops + self.core) if is_written else self.pick(1, 2, 3)
        grid = (3,) * (rank - self.chance(0.05))
        return self.view(self.declare("hbm", element, rows, width, grid))

    def reused(self, tensor):
        earlier = [view for view in self.views if view.tensor is tensor]
        earlier = [view for view in earlier if {*view.moves} <= {*self.loops, *self.core}]
        return self.pick(*earlier) if earlier and self.chance(0.5) else self.view(tensor)

    def filled(self, rows, width, element):
        """A new tile in SBUF, all of which is most likely written."""
        grid = tuple(self.pick(2, 3, 3) for _ in range(self.pick(0, 0, 0, 1, 1, 2)))
        tile = self.declare("sbuf", element, rows, width, grid)
        if element != "ui16" and (tile.layout == "quadrants" or self.chance(0.1)):
            self.call("memset", {"value": self.pick(0, 0, 1)}, dst=self.whole(tile))
        if grid and self.chance(0.3):
            stored = element if element == "ui16" else None
            self.call("dma_copy", dst=self.whole(tile), src=self.in_hbm(*tile.shape, stored))
        else:
            self.fill(tile, [])
        self.tiles.append(tile)
        return tile

    def fill(self, tile, loops):
        if len(loops) == len(tile.grid):
            self.write(self.view(tile, loops))
            return
        with self.loop(tile.grid[len(loops)] - self.chance(0.02)) as loop:
            self.fill(tile, [*loops, loop])

    def write(self, dst):
        _, _, element, rows, width, *_ = dst.tensor
        if element == "ui16" or len(self.loops) > 4 or self.chance(0.7):
            stored = element if element == "ui16" else self.pick(*[self.stored] * 3, "i32")
            swaps = stored == element == self.stored and len(dst.pattern) == 2 and self.chance(0.25)
            if swaps and len((src := self.in_hbm(width, rows)).pattern) == 2:
                self.call("dma_transpose", dst=dst, src=src)
            else:
                self.call("dma_copy", dst=dst, src=self.in_hbm(rows, width, stored))
        else:
            self.elementwise(dst, self.operand(rows, width))

    def operand(self, rows, width, element=None):
        known = [t for t in self.tiles if (t.rows, t.width) == (rows, width)]
        known = [t for t in known if t.element == element or (not element and t.element != "ui16")]
        if known and self.chance(0.6):
            return self.reused(self.pick(*known))
        element = element or self.pick("f32", "f32", "f32", "f8E5M2", "i32")
        return self.view(self.filled(rows, width, element))

    def elementwise(self, dst, src):
        rows, width = dst.tensor.rows, dst.tensor.width
        match self.rng.randrange(10):
            case 0:
                other = self.operand(rows, width)
                op = self.pick("add", "subtract", "maximum")
                self.call("tensor_tensor", {"op": op}, dst=dst, data1=src, data2=other)
            case 1:
                column = self.operand(rows, 1, "f32")
                self.call("tensor_scalar", {"op0": "add"}, dst=dst, data=src, operand0=column)
            case 2:
                self.call("activation", {"op": self.pick("relu", "abs")}, dst=dst, data=src)
            case 3:
                column, options = self.column(rows), {"op": self.pick("add", "maximum")}
                options["axis"] = [*range(1, len(src.pattern))]
                self.call("tensor_reduce", options, dst=column, data=src)
                self.call("tensor_scalar", {"op0": "subtract"}, dst=dst, data=src, operand0=column)
            case 4:
                column, options = self.column(rows), {"op": "abs", "reduce_op": "add"}
                options["reduce_cmd"] = self.pick(*["reset_reduce"] * 9, "reduce")
                if self.chance(0.3):
                    self.call("tensor_copy", dst=dst, src=src)
                    src, options["scale"] = dst, 2.0
                self.call("activation", options, dst=dst, data=src, reduce_res=column)
                self.call("tensor_scalar", {"op0": "add"}, dst=dst, data=dst, operand0=column)
            case 5 if rows <= 32 and width <= 32:
                flipped = self.operand(width, rows, dst.tensor.element)
                self.call("nc_transpose", {"engine": "vector"}, dst=dst, data=flipped)
            case _:
                engine = self.pick("vector", "scalar")
                self.call("tensor_copy", {"engine": engine}, dst=dst, src=src)

    def column(self, rows):
        """One to reduce into."""
        if self.chance(0.3):
            return self.operand(rows, 1, "f32")
        return self.view(self.declare("sbuf", "f32", rows, 1, ()))

    def factors(self, n):
        """The rows, widths and types of a matmul's operands."""
        if self.mode == "sparse":
            return [(128, M, "tf32"), (128, 2 * n, "tf32"), (128, M // 4, "ui16")]
        if self.mode == "double_row":
            return [(DEPTH, 2 * M, "f8E5M2"), (DEPTH, 2 * n, "f8E5M2")]
        k, element = self.pick(M, M, DEPTH), self.pick("f32", "f32", "f32", "bf16", "f8E5M2")
        return [(k, M, element), (k, n, element)]

    def matmul(self, sums, kinds, accumulate):
        def paired(view):
            (row, rows), (step, length), *rest = view.pattern
            free = (
                [[step, length], *rest] if rest else [[step * length // 2, 2], [step, length // 2]]
            )
            return view._replace(pattern=[[row, rows], *free])

        left, right, *tags = (self.operand(*kind) for kind in kinds)
        dst, options = self.whole(sums), {} if accumulate is None else {"accumulate": accumulate}
        if self.mode == "sparse":
            options["compress_ratio"] = 2
            views = {"moving": paired(right), "stationary": left, "tags": tags[0]}
            self.call("nc_matmul_sparse", options, dst=dst, **views)
            return
        if self.mode == "double_row":
            options["perf_mode"], left, right = "double_row", paired(left), paired(right)
        self.call("nc_matmul", options, dst=dst, stationary=left, moving=right)

    def product(self):
        kinds = self.factors(n := self.pick(M, N))
        for kind in kinds:
            if self.chance(0.3):
                self.filled(*kind)
        with self.maybe_loop(0.5), self.maybe_loop(0.2):
            sums, accumulate = self.declare("psum", "f32", M, n, ()), None
            if self.chance(0.25):
                self.call("memset", {"value": self.pick(0, 0, 0, 1)}, dst=self.whole(sums))
                accumulate = self.pick(None, True)
            for _ in range(self.pick(1, 1, 1, 2)):
                with self.maybe_loop(0.7), self.maybe_loop(0.2):
                    self.matmul(sums, kinds, False if self.chance(0.05) else accumulate)
                if self.chance(0.1):
                    self.drain(self.whole(sums))
            self.drain(self.whole(sums))

    def drain(self, sums):
        totals = [t for t in self.tiles if (t.rows, t.width) == (M, sums.tensor.width)]
        if totals and self.chance(0.5):
            total = self.reused(self.pick(*totals))
            op = self.pick("add", "add", "subtract", "maximum")
            first, second = self.rng.sample([total, sums], 2)
            self.call("tensor_tensor", {"op": op}, dst=total, data1=first, data2=second)
            return
        tile = self.declare("sbuf", self.pick("f32", "f32", "f8E5M2"), M, sums.tensor.width, ())
        self.elementwise(self.view(tile), sums)
        self.tiles.append(tile)
        self.store(self.view(tile))

    def store(self, src):
        dst = self.in_hbm(src.tensor.rows, src.tensor.width, is_written=True)
        self.call("dma_copy", dst=dst, src=src)

    def block(self):
        own = len(self.tiles)
        for _ in range(self.pick(0, 0, 1, 2)):
            self.filled(M, self.pick(M, N), "f32")
        for _ in range(self.pick(1, 1, 1, 2)):
            with self.branch() if self.chance(0.1) else nullcontext():
                if len(self.loops) < 3 and self.chance(0.4):
                    with self.loop():
                        self.block()
                else:
                    self.product()
        for tile in self.tiles[own:]:
            if tile.rows == M and self.chance(0.2):
                self.write(self.reused(tile))
            if tile.rows == M and self.chance(0.5):
                with self.maybe_loop(0.5):
                    self.store(self.reused(tile))
