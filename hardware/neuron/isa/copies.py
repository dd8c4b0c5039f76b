"""The instructions with which a compute engine fills, copies and rearranges tiles."""

from collections.abc import Iterable

from tilewright.hardware.element_types import BF16, F16, F32
from tilewright.hardware.mx.formats import MX_FORMATS
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Elementwise, Engine, Instruction, instruction
from tilewright.hardware.neuron.matmul import matmul_cycles
from tilewright.hardware.neuron.parameters import In, Integers, Number, Out, Parameter, Role
from tilewright.hardware.neuron.rules import (
    check_integer_value,
    check_same_free_size,
    check_same_type,
    check_shape,
    transpose_objections,
)
from tilewright.hardware.neuron.tiles import (
    PARTITIONS,
    QUADRANT_PARTITIONS,
    Memory,
    Tile,
    start_partitions,
)
from tilewright.support.diagnostics import TilewrightError, one_of

KEEP_PARTITION = 255
"""In a shuffle's mask, leaves the partition of dst as it is."""


@instruction("tensor_copy", [Engine.VECTOR, Engine.SCALAR, Engine.GPSIMD])
class TensorCopy(Elementwise):
    """Copies a tile between or within SBUF and PSUM.

    `dst[p, :] = src[p, :]`, rounded to `dst`'s element type. Both have the same number of
    partitions and the same free size. `engine` is `"vector"`, `"scalar"` (from trn2) or
    `"gpsimd"` (SBUF only); left out, it is Vector. Scalar goes through float32 even within one
    type, which rounds large integers.

    ```mlir
    func.func @drain(%out: memref<128x512xbf16, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      nki.tensor_copy dst(%out) src(%sum) {engine = "scalar"}
      return
    }
    ```
    """

    HAS_FUNCTION = False
    MOVES_BITS = True

    src: In

    def engines(self, generation: Generation) -> tuple[Engine, ...]:
        able = super().engines(generation)
        return tuple(e for e in able if e is not Engine.SCALAR or generation.has_scalar_engine_copy)

    def rate(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        if not self.has_fast_vector_mode(engine, generation):
            return super().rate(engine, generation, is_contiguous)
        return 4 if is_contiguous and self.dst.memory is self.src.memory is Memory.SBUF else 2


# GpSimd comes first because Vector is the engine that drains PSUM.
@instruction("memset", [Engine.GPSIMD, Engine.VECTOR])
class Memset(Elementwise):
    """Fills a tile in SBUF or PSUM with a constant.

    `dst[...] = value`, rounded to `dst`'s element type. An integer tile takes only a value that
    it can hold. `engine` is `"vector"` or `"gpsimd"` (SBUF only).

    ```mlir
    func.func @clear(%tile: memref<128x512xbf16, "sbuf">) {
      nki.memset dst(%tile) {value = 0.0}
      return
    }
    ```
    """

    MOVES_BITS = True

    value: Number

    def check(self, generation: Generation) -> None:
        super().check(generation)
        if not self.dst.element_type.is_float:
            check_integer_value("value", self.value, self.dst.element_type)

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        if self.value and self.dst.element_type in MX_FORMATS:
            yield f"fills {self.dst.element_type} with a value other than 0"
        elif self.value and isinstance(self.value, float) and not self.dst.element_type.is_float:
            yield f"fills {self.dst.element_type} with a float, expected an integer"

    def rate(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        return 2 if self.dst.element_type in (BF16, F16) and self.value == 0 else 1


@instruction("nc_transpose", [Engine.TENSOR, Engine.VECTOR])
class Transpose(Instruction):
    """Swaps a tile's partitions with its free elements.

    `dst[F, P] = data[P, F].T`, with the free axes flattened. The Tensor engine takes up to
    `[128, 128]`, from SBUF to PSUM, and the Vector engine up to `[32, 32]` in either memory. `dst`
    has the type of `data`, or on the Tensor engine also f32. `engine` is `"tensor"`, the default
    where it can, or `"vector"`. On trn1 the Tensor engine multiplies by the identity, so a NaN or
    an infinity makes the rest of its row of `dst` NaN.

    ```mlir
    func.func @flip(%x: memref<128x64xbf16, "sbuf">) {
      %flipped = memref.alloc() : memref<64x128xbf16, "psum">
      nki.nc_transpose dst(%flipped) data(%x)
      return
    }
    ```
    """

    INDICES = {"r": "row", "c": "column"}
    SUBSCRIPTS = {"dst": "cr", "data": "rc"}

    dst: Out
    data: In

    def check(self, generation: Generation) -> None:
        dst, data = self.dst, self.data
        for tile in self.tiles:
            tile.check(Memory.SBUF, Memory.PSUM)
        if data.free_size > PARTITIONS:
            raise TilewrightError(
                f"data has free size {data.free_size}, expected at most {PARTITIONS}"
            )
        reason = ": the free size and the partitions of data"
        check_shape(dst, data.free_size, data.partitions, reason)
        if not (self._suits_tensor_engine and dst.element_type is F32):
            check_same_type(dst, data)
        if not self.engines(generation):
            raise TilewrightError(
                f"goes from {data.memory} to {dst.memory}, expected SBUF to PSUM for a tile "
                f"larger than [{QUADRANT_PARTITIONS}, {QUADRANT_PARTITIONS}]"
            )

    @property
    def _suits_tensor_engine(self) -> bool:
        return (self.data.memory, self.dst.memory) == (Memory.SBUF, Memory.PSUM)

    def engines(self, generation: Generation) -> tuple[Engine, ...]:
        is_small = max(self.data.partitions, self.data.free_size) <= QUADRANT_PARTITIONS
        is_able = {
            Engine.VECTOR: is_small and self.dst.element_type is self.data.element_type,
            Engine.TENSOR: self._suits_tensor_engine,
        }
        return tuple(engine for engine in self.ENGINES if is_able[engine])

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        if engine is Engine.TENSOR and generation.has_exact_transpose:
            if (found := self.dst.element_type) is not self.data.element_type:
                yield f"has a dst of {found}, expected {self.data.element_type} as in data"
            yield from transpose_objections(self.dst, generation, dst_step)

    def cycles(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        if engine is not Engine.TENSOR:
            return super().cycles(engine, generation, is_contiguous)
        sizes = (self.dst.partitions, self.dst.free_size)
        return matmul_cycles(*sizes, self.data.element_type, generation.has_exact_transpose)


@instruction("nc_stream_shuffle", [Engine.VECTOR])
class StreamShuffle(Instruction):
    """Moves partitions within each quadrant of 32, on the Vector engine.

    `dst[32 * q + p] = src[32 * q + shuffle_mask[p]]`. The mask has 32 entries, and 255 leaves a
    partition as it is. Both tiles have the same element type and free size, and start
    where a tile as tall as the taller of them may.

    ```mlir
    func.func @spread(%rows: memref<2x512xf32, "sbuf">, %tile: memref<32x512xf32, "sbuf">) {
      nki.nc_stream_shuffle dst(%tile) src(%rows) {shuffle_mask = [
        0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
        1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]}
      return
    }
    ```
    """

    INDICES = {"d": "dst", "s": "src", "f": "free"}
    SUBSCRIPTS = {"dst": "df", "src": "sf"}

    dst: Out
    src: In
    shuffle_mask: Integers

    def role(self, parameter: Parameter) -> Role:
        keeps = parameter.name == "dst" and len(self.moves) < self.dst.partitions
        return Role.IN_OUT if keeps else super().role(parameter)

    @property
    def moves(self) -> dict[int, int]:
        """For each partition of dst that is written, the partition of src that it gets."""
        places = (divmod(p, QUADRANT_PARTITIONS) for p in range(self.dst.partitions))
        return {
            partition: quadrant * QUADRANT_PARTITIONS + self.shuffle_mask[place]
            for partition, (quadrant, place) in enumerate(places)
            if self.shuffle_mask[place] != KEEP_PARTITION
        }

    def start_objections(self, tile: Tile, partition: int) -> Iterable[str]:
        """As `objections`, once the partition at which an operand starts is known."""
        active = max(self.dst.partitions, self.src.partitions)
        if partition not in (legal := start_partitions(active)):
            yield (
                f"{tile.name} has start partition {partition}, expected {one_of(legal)} for a "
                f"shuffle of {active} partitions"
            )

    def check(self, generation: Generation) -> None:
        for tile in self.tiles:
            tile.check(Memory.SBUF, Memory.PSUM)
        check_same_type(self.dst, self.src)
        check_same_free_size(self.src, self.dst)
        mask, legal = self.shuffle_mask, {*range(QUADRANT_PARTITIONS), KEEP_PARTITION}
        if len(mask) != QUADRANT_PARTITIONS or not legal.issuperset(mask):
            raise TilewrightError(
                f"shuffle_mask is {list(mask)}, expected {QUADRANT_PARTITIONS} numbers, "
                f"each below {QUADRANT_PARTITIONS} or {KEEP_PARTITION}"
            )
        if (last := max(self.moves.values(), default=0)) >= self.src.partitions:
            raise TilewrightError(
                f"shuffle_mask picks partition {last} of src, expected one of its "
                f"{self.src.partitions}"
            )
