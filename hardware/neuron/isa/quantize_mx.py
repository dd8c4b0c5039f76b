"""The instruction that makes MX tiles."""

from tilewright.hardware.mx.formats import MX_LANES, MXFP8_FORMATS
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction, instruction
from tilewright.hardware.neuron.mx import (
    QUANTIZED_TYPES,
    check_has_mx,
    check_quadrants,
    check_scales,
)
from tilewright.hardware.neuron.parameters import In, Out, ScalesOut
from tilewright.hardware.neuron.rules import check_shape, check_type
from tilewright.hardware.neuron.tiles import Memory
from tilewright.support.diagnostics import TilewrightError


@instruction("quantize_mx", [Engine.VECTOR])
class QuantizeMx(Instruction):
    """Quantises a bf16 or f16 tile to MXFP8 on the Vector engine. It needs trn3.

    `src` is `[P, 4 * F]`, with P a multiple of 32, and `dst` is `[P, F]` of `vector<4xf8E4M3FN>`
    or `vector<4xf8E5M2>`. All three tiles are in SBUF. Each block of 8 partitions by 4 elements
    gets the scale `2 ** (floor(log2(max(abs(block)))) - 7)`, or `- 14` for E5M2, and is divided by
    it and rounded to nearest even. A run with `--mx-scale ocp` uses half of that scale.

    `dst_scale` is `f8E8M0FNU` or `ui8`, with F elements a partition. The scales of partition p go
    to its row `p // 32 * 32 + p % 32 // 8`, and its other rows are left as they are. It starts 0,
    4, 8 or 12 partitions into the quadrant in which `dst` starts.

    ```mlir
    func.func @quantise(%x: memref<128x2048xbf16, "sbuf">) {
      %data = memref.alloc() : memref<128x512xvector<4xf8E4M3FN>, "sbuf">
      %scales = memref.alloc() : memref<128x512xf8E8M0FNU, "sbuf">
      nki.quantize_mx dst(%data) src(%x) dst_scale(%scales)
      return
    }
    ```
    """

    INDICES = {"p": "partition", "s": "scale", "f": "free", "e": "src"}
    SUBSCRIPTS = {"dst": "pf", "src": "pe", "dst_scale": "sf"}

    dst: Out
    src: In
    dst_scale: ScalesOut

    def check(self, generation: Generation) -> None:
        check_has_mx(generation)
        dst, src = self.dst, self.src
        for tile in self.tiles:
            tile.check(Memory.SBUF)
        check_type(src, QUANTIZED_TYPES, generation)
        check_type(dst, [found.packed for found in MXFP8_FORMATS], generation)
        check_quadrants(src)
        if src.free_size % MX_LANES:
            raise TilewrightError(
                f"src has free size {src.free_size}, expected a multiple of {MX_LANES}"
            )
        reason = f": one element for every {MX_LANES} of src"
        check_shape(dst, src.partitions, src.free_size // MX_LANES, reason)
        check_scales(self.dst_scale, dst, generation)

    def rate(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        return MX_LANES
