"""The instructions that sum up a tile: its mean and variance, or a reduction over partitions."""

from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction, Partitionwise, instruction
from tilewright.hardware.neuron.operators import check_bitwise_types, check_operator
from tilewright.hardware.neuron.parameters import In, Operator, Out
from tilewright.hardware.neuron.rules import check_free_size, check_shape
from tilewright.hardware.neuron.speeds import LEAST_CYCLES
from tilewright.hardware.neuron.tiles import GPSIMD_PARTITIONS, Memory
from tilewright.support.diagnostics import TilewrightError

BN_STATS_FMAX = 512
MOMENTS = 3
"""A count, a mean, and the count times the variance."""


@instruction("bn_stats", [Engine.VECTOR])
class BnStats(Partitionwise):
    """Takes the moments of each partition, on the Vector engine, for `nki.bn_aggr` to merge.

    `dst[p]` has six numbers: the count, the mean, and the count times the variance of
    `data[p, 0::2]`, and then those of `data[p, 1::2]`. `data` has at most 512 elements a partition.

    ```mlir
    func.func @moments(%stats: memref<128x6xf32, "sbuf">, %x: memref<128x512xbf16, "sbuf">) {
      nki.bn_stats dst(%stats) data(%x)
      return
    }
    ```
    """

    INDICES = {"p": "partition", "m": "moment", "f": "free"}
    SUBSCRIPTS = {"dst": "pm", "data": "pf"}

    dst: Out
    data: In

    def check(self, generation: Generation) -> None:
        super().check(generation)
        check_free_size(self.data, 1, BN_STATS_FMAX)
        check_free_size(self.dst, 2 * MOMENTS)


@instruction("bn_aggr", [Engine.VECTOR])
class BnAggr(Partitionwise):
    """Merges the results of `nki.bn_stats` into a mean and a variance, on the Vector engine.

    Each three elements of `data[p]` are a count, a mean, and the count times a variance. `dst[p]`
    gets the mean of all that they stand for, and then its variance.

    ```mlir
    func.func @merge(%both: memref<128x2xf32, "sbuf">, %stats: memref<128x24xf32, "sbuf">) {
      nki.bn_aggr dst(%both) data(%stats)
      return
    }
    ```
    """

    INDICES = BnStats.INDICES
    SUBSCRIPTS = BnStats.SUBSCRIPTS

    dst: Out
    data: In

    def check(self, generation: Generation) -> None:
        super().check(generation)
        check_free_size(self.dst, 2)
        if (size := self.data.free_size) % MOMENTS:
            raise TilewrightError(f"data has free size {size}, expected a multiple of {MOMENTS}")

    def rate(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        return MOMENTS / 13


@instruction("tensor_partition_reduce", [Engine.GPSIMD])
class TensorPartitionReduce(Instruction):
    """Reduces an SBUF tile over its partitions, on the GpSimd engine.

    `dst[0] = numpy.<op>.reduce(data, axis=0)`, in float32. `op` is `add`, `average`, `maximum`,
    or for one integer type `bitwise_or` or `bitwise_and`. AWS gives no cost; here each of the
    engine's eight processors takes a cycle for each element of its 16 partitions (a guess).

    ```mlir
    func.func @total(%row: memref<1x512xf32, "sbuf">, %x: memref<128x512xf32, "sbuf">) {
      nki.tensor_partition_reduce dst(%row) data(%x) {op = "add"}
      return
    }
    ```
    """

    INDICES = {"d": "dst", "p": "partition", "f": "free"}
    SUBSCRIPTS = {"dst": "df", "data": "pf"}

    dst: Out
    op: Operator
    data: In

    def check(self, generation: Generation) -> None:
        for tile in self.tiles:
            tile.check(Memory.SBUF)
        check_shape(self.dst, 1, self.data.free_size)
        check_operator(self.op, ("add", "average", "maximum", "bitwise_or", "bitwise_and"))
        check_bitwise_types(self.op, self.tiles)

    def cycles(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        return max(LEAST_CYCLES, min(self.data.partitions, GPSIMD_PARTITIONS) * self.dst.free_size)
