"""The Vector engine's search for the largest elements."""

from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction, instruction
from tilewright.hardware.neuron.parameters import In, Out
from tilewright.hardware.neuron.rules import check_free_size, check_shape
from tilewright.hardware.neuron.tiles import Memory

KEPT = 8
MOST_SEARCHED = 16384


@instruction("max8", [Engine.VECTOR])
class Max8(Instruction):
    """Finds the eight largest elements of each partition, on the Vector engine.

    `dst[p] = sorted(src[p], reverse=True)[:8]`, compared as float32, with repeats kept. `src` has
    8 to 16,384 elements a partition, and `dst` has 8. AWS does not say where a NaN ranks; here it
    comes first. It takes a cycle for each element of `src`.

    ```mlir
    func.func @best(%top: memref<128x8xf32, "sbuf">, %scores: memref<128x512xbf16, "sbuf">) {
      nki.max8 dst(%top) src(%scores)
      return
    }
    ```
    """

    INDICES = {"p": "partition", "k": "rank", "f": "free"}
    SUBSCRIPTS = {"dst": "pk", "src": "pf"}

    dst: Out
    src: In

    def check(self, generation: Generation) -> None:
        dst, src = self.dst, self.src
        for tile in self.tiles:
            tile.check(Memory.SBUF, Memory.PSUM)
        check_free_size(src, KEPT, MOST_SEARCHED)
        check_shape(dst, src.partitions, KEPT)
