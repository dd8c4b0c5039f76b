"""Writes the `nki` kernel that multiplies the packer's output by a dense matrix."""

from collections.abc import Generator
from contextlib import contextmanager

from tilewright.hardware.element_types import ELEMENT_TYPES, F32
from tilewright.hardware.neuron.matmul import PE_ROWS, TAGS_PER_WORD
from tilewright.hardware.neuron.packing import Layout, PackedWeights
from tilewright.hardware.neuron.sparsity import GROUPS, QUADRANTS
from tilewright.hardware.neuron.tiles import PSUM_BANK_BYTES
from tilewright.support.diagnostics import TilewrightError

_MOVING_COLUMNS = PSUM_BANK_BYTES // F32.size


def sparse_layer(packed: PackedWeights, n: int, operand_type: str = "tf32") -> str:
    """MLIR text for `y[M, n] = weights[K, M].T @ x[K, n]`, with K and M as the packer padded them.

    The function `@sparse_layer` takes `x`, `values`, `tags` and `y`, all f32 but for the tags.
    The DMAs round `x` and `values` to `operand_type`. One column block of `x` stays in SBUF
    while every tile of weights passes by it.
    """
    if operand_type not in ELEMENT_TYPES:
        raise TilewrightError(f"'{operand_type}' is no element type")
    if n < 1:
        raise TilewrightError(f"n is {n}, expected at least 1")
    return _Writer(packed, int(n), operand_type).write()


class _Writer:
    def __init__(self, packed: PackedWeights, n: int, operand_type: str) -> None:
        self.ratio, self.layout, self.n, self.type = packed.ratio, packed.layout, n, operand_type
        self.rows, self.m = packed.values.shape
        self.tile_columns = packed.tile_columns
        self.k_tiles = self.rows // PE_ROWS
        self.lines: list[str] = []
        self.depth = 0
        self.types = {
            "x": f"memref<{self.rows * self.ratio}x{n}xf32>",
            "values": f"memref<{self.rows}x{self.m}xf32>",
            "tags": f"memref<{self.rows}x{self.m // TAGS_PER_WORD}xui16>",
            "y": f"memref<{self.m}x{n}xf32>",
        }

    def write(self) -> str:
        arguments = ", ".join(f"%{name}: {declared}" for name, declared in self.types.items())
        with self.region(f"func.func @sparse_layer({arguments})"):
            for n_loop, columns in _tile_loops("n", self.n, _MOVING_COLUMNS):
                with self.region(n_loop):
                    self.load_block(columns)
                    for m_loop, rows in _tile_loops("m", self.m, self.tile_columns):
                        with self.region(m_loop):
                            self.output_tile(rows, columns)
            self.line("return")
        return "\n".join([*self.lines, ""])

    def load_block(self, columns: int) -> None:
        """Loads `block[p, lane, k, :]` with the row of x that the layout puts there."""
        ratio, n = self.ratio, self.n
        self.alloc("block", [PE_ROWS, ratio, self.k_tiles, columns], self.type)
        source = f"%k * {PE_ROWS * ratio * n} + %n * {_MOVING_COLUMNS}"
        with self.region(f"affine.for %k = 0 to {self.k_tiles}"):
            if self.layout is Layout.NATIVE:
                self.view("src", "x", [(n, PE_ROWS), (PE_ROWS * n, ratio), (1, columns)], source)
                self.moving_tile("dst", columns)
                self.line("nki.dma_copy dst(%dst) src(%src)")
                return
            with self.region(f"affine.for %q = 0 to {QUADRANTS}"):
                pairs = [(QUADRANTS * ratio * n, GROUPS), (n, ratio), (1, columns)]
                self.view("src", "x", pairs, f"{source} + %q * {ratio * n}")
                self.moving_tile("dst", columns, is_quadrant=True)
                self.line("nki.dma_copy dst(%dst) src(%src)")

    def moving_tile(self, name: str, columns: int, is_quadrant: bool = False) -> None:
        """Views K tile %k of the block, or quadrant %q of that."""
        lane = self.k_tiles * columns
        row = self.ratio * lane
        pairs = [(row, GROUPS if is_quadrant else PE_ROWS), (lane, self.ratio), (1, columns)]
        quadrant = f" + %q * {GROUPS * row}" if is_quadrant else ""
        self.view(name, "block", pairs, f"%k * {columns}{quadrant}")

    def output_tile(self, rows: int, columns: int) -> None:
        self.alloc("sum", [rows, columns], "f32", "psum")
        with self.region(f"affine.for %k = 0 to {self.k_tiles}"):
            self.load_stationary("w", "values", self.type, rows, 1)
            self.load_stationary("t", "tags", "ui16", rows, TAGS_PER_WORD)
            self.moving_tile("moving", columns)
            self.line(
                "nki.nc_matmul_sparse dst(%sum) moving(%moving) stationary(%w) tags(%t) "
                f"{{compress_ratio = {self.ratio}}}"
            )
        self.alloc("out", [rows, columns], "f32")
        self.line("nki.tensor_copy dst(%out) src(%sum)")
        offset = f"%m * {self.tile_columns * self.n} + %n * {_MOVING_COLUMNS}"
        self.view("result", "y", [(self.n, rows), (1, columns)], offset)
        self.line("nki.dma_copy dst(%result) src(%out)")

    def load_stationary(
        self, tile: str, tensor: str, element: str, columns: int, per_element: int
    ) -> None:
        width, count = self.m // per_element, columns // per_element
        self.alloc(tile, [PE_ROWS, count], element)
        offset = f"%k * {PE_ROWS * width} + %m * {self.tile_columns // per_element}"
        self.view(f"{tile}_src", tensor, [(width, PE_ROWS), (1, count)], offset)
        self.line(f"nki.dma_copy dst(%{tile}) src(%{tile}_src)")

    def alloc(self, name: str, shape: list[int], element: str, space: str = "sbuf") -> None:
        self.types[name] = f'memref<{"x".join(map(str, shape))}x{element}, "{space}">'
        self.line(f"%{name} = memref.alloc() : {self.types[name]}")

    def view(self, name: str, source: str, pairs: list[tuple[int, int]], offset: str) -> None:
        shape = "x".join(str(count) for _, count in pairs)
        element_and_space = self.types[source].rpartition("x")[2]
        self.line(
            f"%{name} = nki.ap %{source} {[list(pair) for pair in pairs]} offset({offset}) "
            f": {self.types[source]} to memref<{shape}x{element_and_space}"
        )

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    @contextmanager
    def region(self, header: str) -> Generator[None]:
        self.line(header + " {")
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")


def _tile_loops(variable: str, total: int, tile: int) -> list[tuple[str, int]]:
    """A loop over the whole tiles and one over the ragged tile, each with its tile's size."""
    whole, rest = divmod(total, tile)
    loops = [(f"affine.for %{variable} = 0 to {whole}", tile)] if whole else []
    if rest:
        loops.append((f"affine.for %{variable} = {whole} to {whole + 1}", rest))
    return loops
