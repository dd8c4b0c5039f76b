"""The GpSimd engine's instructions that gather within SBUF."""

from collections.abc import Iterable

from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Partitionwise, instruction
from tilewright.hardware.neuron.parameters import In, Out
from tilewright.hardware.neuron.rules import (
    check_free_size,
    check_gpsimd_groups,
    check_integer,
    check_same_type,
    type_objections,
)
from tilewright.hardware.neuron.tiles import GPSIMD_PARTITIONS
from tilewright.support.diagnostics import TilewrightError, check_choice

_RUN_LENGTHS = (1, 2, 4, 8, 16, 32)
_MOST_INDICES = 4096


@instruction("nc_n_gather", [Engine.GPSIMD])
class NGather(Partitionwise):
    """Gathers within each partition of SBUF, on the GpSimd engine.

    `dst[p, j] = data[p, indices[p, j]]`, with the free axes flattened. `indices` holds ui32, and
    `dst` has the type of `data`. An index out of range is an error.

    ```mlir
    func.func @pick(%top: memref<128x8xf32, "sbuf">, %x: memref<128x512xf32, "sbuf">,
                    %at: memref<128x8xui32, "sbuf">) {
      nki.nc_n_gather dst(%top) data(%x) indices(%at)
      return
    }
    ```
    """

    INDICES = {"p": "partition", "d": "dst", "s": "src"}
    SUBSCRIPTS = {"dst": "pd", "data": "ps", "indices": "pd"}

    dst: Out
    data: In
    indices: In

    def check(self, generation: Generation) -> None:
        super().check(generation)
        check_same_type(self.dst, self.data)
        check_integer(self.indices)
        check_free_size(self.indices, self.dst.free_size)

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        return type_objections(self.indices, "i8", "ui8", "i16", "ui16")

    def cycles(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        """AWS gives no cost, so this takes that of `local_gather` for single elements."""
        return _gather_cycles(self.dst.free_size, 1, self.dst.element_type.size)


def _gather_cycles(indices: int, run: int, element_bytes: int) -> float:
    """As the reference of AWS's earlier API gives it."""
    rate = (28 + 4 * run) / (4 * run) / min(4 / element_bytes, run)
    return 150 + indices * run / rate


@instruction("local_gather", [Engine.GPSIMD])
class LocalGather(Partitionwise):
    """Gathers with one list of indices for each group of 16 partitions, on the GpSimd engine.

    A group's list is its part of `index`, read down the partitions first, and cut to
    `num_valid_indices`. Each of its partitions copies `num_elem_per_idx` consecutive elements of
    `src_buffer` from each index; that is 1 unless the two numbers multiply to the free size of
    `dst`. `index` holds ui16, and a list has at most 4,096. What an index out of range gives is
    undefined, and counts as unwritten.

    ```mlir
    func.func @pick(%picked: memref<128x64xf32, "sbuf">, %x: memref<128x512xf32, "sbuf">,
                    %at: memref<128x4xui16, "sbuf">) {
      nki.local_gather dst(%picked) src_buffer(%x) index(%at)
      return
    }
    ```
    """

    INDICES = {"p": "partition", "d": "dst", "s": "src", "i": "index"}
    SUBSCRIPTS = {"dst": "pd", "src_buffer": "ps", "index": "pi"}

    dst: Out
    src_buffer: In
    index: In
    num_elem_per_idx: int = 1
    num_valid_indices: int | None = None

    @property
    def count(self) -> int:
        """How many indices a list has."""
        given = self.num_valid_indices
        return GPSIMD_PARTITIONS * self.index.free_size if given is None else given

    @property
    def run(self) -> int:
        return self.dst.free_size // self.count

    def check(self, generation: Generation) -> None:
        super().check(generation)
        check_gpsimd_groups(self.index)
        check_same_type(self.dst, self.src_buffer)
        check_integer(self.index)
        check_choice("num_elem_per_idx", self.num_elem_per_idx, _RUN_LENGTHS)
        most = min(_MOST_INDICES, GPSIMD_PARTITIONS * self.index.free_size)
        if not 0 < self.count <= most:
            raise TilewrightError(f"has {self.count} indices in each list, expected 1 to {most}")
        if self.dst.free_size != self.count:
            check_free_size(self.dst, self.count * self.num_elem_per_idx)

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        return type_objections(self.index, "i8", "ui8", "i16", "i32", "ui32")

    def cycles(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        return _gather_cycles(self.count, self.run, self.dst.element_type.size)
