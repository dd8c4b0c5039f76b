"""The instructions at which the two cores of a launch meet."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, EngineState, Instruction, instruction
from tilewright.hardware.neuron.isa.dma import Dma
from tilewright.hardware.neuron.parameters import Choice, InOut, Role
from tilewright.hardware.neuron.rules import check_same_partitions, check_same_type
from tilewright.hardware.neuron.speeds import GPSIMD_DMA_BYTES_PER_NS, LEAST_CYCLES, SPEEDS
from tilewright.hardware.neuron.tiles import Memory, Tile
from tilewright.support.diagnostics import check_choice

_MOST_FOR_GPSIMD = 256


@dataclass(frozen=True, kw_only=True)
class Meeting(Instruction, ABC):
    """It ends only once the other core has reached one with the same `channel`."""

    HAS_FUNCTION = False
    MOVES_BITS = True

    @property
    @abstractmethod
    def channel(self) -> str:
        """As messages give it."""

    @property
    def state(self) -> Mapping[EngineState, Role]:
        return {EngineState.MEETINGS: Role.IN_OUT}

    def check_has_two_cores(self, generation: Generation) -> None:
        generation.require("meets another core, which", lambda each: each.launch_cores > 1)


@instruction("sendrecv", [Engine.DMA, Engine.GPSIMD])
class Sendrecv(Meeting, Dma):
    """Exchanges tiles with the other core of a launch. It needs trn2.

    This core's `src` lands in the other's `dst`, and the other's `src` in this one's. All four are
    in SBUF, with one element type, partition count and free size. It pairs with the other core's
    next `sendrecv` with the same `pipe_id`. Pipes do not wait for each other, so the cores may use
    them in different orders, but only between the same two `core_barrier`s.
    `dma_engine = "gpsimd_dma"` has less latency, and takes up to 256 elements a partition.

    ```mlir
    func.func @swap_columns() {
      affine.for %core = 0 to 2 {
        %mine = memref.alloc() : memref<128x1xf32, "sbuf">
        %theirs = memref.alloc() : memref<128x1xf32, "sbuf">
        nki.sendrecv dst(%theirs) src(%mine) {pipe_id = 0}
      } {tilewright.cores}
      return
    }
    ```
    """

    pipe_id: int
    dma_engine: Choice = "dma"

    @property
    def channel(self) -> str:
        return f"a sendrecv on pipe {self.pipe_id}"

    def check(self, generation: Generation) -> None:
        self.check_has_two_cores(generation)
        for tile in self.tiles:
            tile.check(Memory.SBUF)
        super().check(generation)
        check_same_type(self.dst, self.src)
        check_same_partitions(self.src, self.dst)
        check_choice("dma_engine", self.dma_engine, ("dma", "gpsimd_dma"))

    def engines(self, generation: Generation) -> tuple[Engine, ...]:
        return (Engine.DMA if self.dma_engine == "dma" else Engine.GPSIMD,)

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        if engine is Engine.GPSIMD and self.src.free_size > _MOST_FOR_GPSIMD:
            yield (
                f"sends {self.src.free_size} elements a partition, "
                f"expected at most {_MOST_FOR_GPSIMD} for gpsimd_dma"
            )

    def cycles(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        nanoseconds = self.src.size * self.src.element_type.size / GPSIMD_DMA_BYTES_PER_NS
        return max(LEAST_CYCLES, nanoseconds * SPEEDS[generation].gigahertz[Engine.GPSIMD])


@instruction("core_barrier", [Engine.GPSIMD, Engine.VECTOR, Engine.SCALAR])
class CoreBarrier(Meeting):
    """Hands a tensor over between the two cores of a launch. It needs trn2.

    It waits for the other core's next `sendrecv` or `core_barrier`, which must be a `core_barrier`.
    What either core has done to shared HBM then comes before what the other goes on to do. In time,
    it holds up the later uses of `data`, and `engine`: `"gpsimd"`, `"vector"` or `"scalar"`.

    ```mlir
    func.func @hand_over(%partial_sums: memref<2x128x512xf32>) {
      affine.for %core = 0 to 2 {
        nki.core_barrier data(%partial_sums)
      } {tilewright.cores}
      return
    }
    ```
    """

    INDICES = {"d": "data"}
    SUBSCRIPTS = {"data": "d"}

    data: InOut

    @property
    def channel(self) -> str:
        return "a core_barrier"

    def check(self, generation: Generation) -> None:
        self.check_has_two_cores(generation)
        self.data.check(Memory.HBM, Memory.SBUF)

    def check_start(self, tile: Tile, partition: int) -> None:
        """It reaches no element."""

    def cycles(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        return LEAST_CYCLES  # A guess: AWS gives no cost.
