"""From products on memrefs to kernels on values, and the pipeline around that."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, fields
from itertools import compress
from typing import Any, Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.structured import StructuredOp, is_product, loops_of_operands
from tilewright.dialects.architecture import set_architecture
from tilewright.dialects.xdna.kernels import OVERWRITES, KernelOp, LaunchOp
from tilewright.hardware.xdna.buffers import BFP16, Bindings, Buffer, Panels, buffers_of
from tilewright.hardware.xdna.core import ARCHITECTURE
from tilewright.hardware.xdna.registers import ARGUMENTS, DM
from tilewright.passes.builder import Builder
from tilewright.passes.gemm.raise_gemm import RaiseGemm, remark_on_loop_nests
from tilewright.passes.linalg.fusion import erase_kernels
from tilewright.passes.noalias import NoAlias
from tilewright.passes.pipeline import NamedPipeline
from tilewright.passes.rounding import Rounding, RoundingPass
from tilewright.passes.specialisation import NeedsSizes
from tilewright.passes.tensors.bufferize import Bufferize
from tilewright.passes.views import subview, transpose
from tilewright.passes.xdna.fold_widening import XdnaFoldWidening
from tilewright.passes.xdna.gemm_emitter import gemm_body
from tilewright.passes.xdna.gemm_plan import GemmPlan
from tilewright.passes.xdna.matching import MatchedGemm, match_gemms
from tilewright.passes.xdna.schedule import XdnaSchedule
from tilewright.support.diagnostics import TilewrightError, remark, warn
from tilewright.support.locations import blaming, location_of

_MOST_SUMS = len(DM.names) - 1
"""One accumulator is left to stage conversions."""


@dataclass(frozen=True)
class KernelOptions:
    tiles_m: int = field(default=2, metadata={"help": "rows of 8x8 tiles in a block of sums"})
    tiles_n: int = field(default=2, metadata={"help": "columns of tiles in it; four tiles at most"})
    operands: Literal["bf16", "bfp16"] = field(
        default="bf16", metadata={"help": "how in0 and in1 arrive in L1"}
    )
    convert_once: bool | None = field(
        default=None,
        metadata={"help": "convert in1, and perhaps in0, in place in L1; by default where it pays"},
    )

    def __post_init__(self) -> None:
        if min(self.tiles_m, self.tiles_n) < 1 or self.tiles_m * self.tiles_n > _MOST_SUMS:
            raise TilewrightError(
                f"a block of {self.tiles_m}x{self.tiles_n} tiles does not fit the accumulators, "
                f"expected 1 to {_MOST_SUMS} tiles"
            )

    @property
    def bindings(self) -> Bindings:
        if self.operands != BFP16:
            return {}
        layouts = (Panels(self.tiles_m), Panels(self.tiles_n, is_transposed=True))
        return {p: Buffer((), BFP16, layout) for p, layout in zip(ARGUMENTS, layouts, strict=False)}


@dataclass(frozen=True)
class ConvertLinalgToXdna(KernelOptions, NeedsSizes, RoundingPass):
    """Turns each bf16 matrix product on memrefs into an `xdna.kernel`.

    The kernel holds a block of sums in accumulators while it walks K. It transposes in1's tiles,
    and rounds both operands to bfp16ebs8, to nearest even. Where several blocks need a tile of in1,
    the first may store it back converted, over in1's copy in L1. All of in0 may be converted in
    place too, before the products start. With `operands=bfp16`, both are rounded before they reach
    L1, and lie there in panels as high and as wide as a block.

    The output is bf16 or f32. A fill with zeros before the product, and a rounding to bf16 after
    it, become part of the kernel; other elementwise ops stay on the host, with a remark. A batch
    becomes a loop around the kernel.

    Operands may have any strides, and sizes are padded to multiples of 8. It is an error if the
    three matrices do not fit L1, have other types, or have a size that only the run knows.

    ```text
    linalg.fill ins(%zero) outs(%c)
    linalg.matmul ins(%a, %b) outs(%c)
      becomes
    xdna.kernel ins(%a, %b) outs(%c) zeroed { loops of loads, conversions, xdna.vmac.f, stores }
    ```

    See `test/passes/xdna/linalg_to_xdna.mlir`.
    """

    name = "convert-linalg-to-xdna"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        remark_on_loop_nests(op)
        for product in list(match_gemms(op, noalias := NoAlias(op))):
            noalias.assume(*product.kernel.accesses)
            _replace(product, self)
        if has_kernels := any(isinstance(inner, LaunchOp) for inner in op.walk()):
            set_architecture(op, ARCHITECTURE)
        else:
            message = "there is no matrix product to run on XDNA2; gemm-advice says why"
            warn(message, location_of(op))
        for left in (inner for inner in op.walk() if isinstance(inner, StructuredOp)):
            message = f"this {left.name} stays on the host, and its time is not modelled"
            if is_product(left):
                why = "it is a product, but not a named one such as linalg.contract"
                remark(f"{message}: {why}", location_of(left))
            elif has_kernels:
                remark(message, location_of(left))

    def roundings(self, module: ModuleOp) -> Sequence[Rounding]:
        products = match_gemms(module, NoAlias(module))
        return [Rounding(found.kernel.ops, _round, "bfp16ebs8") for found in products]


def _round(values: Any) -> Any:
    # Only a run needs NumPy.
    from tilewright.hardware.xdna.numerics import round_to_blocks

    return round_to_blocks(values)


def _replace(gemm: MatchedGemm, options: KernelOptions) -> None:
    with blaming(gemm.op):
        in0, in1, out = buffers_of(gemm.bind(options.bindings)).values()
    plan = GemmPlan(in0, in1, out, (options.tiles_m, options.tiles_n), options.convert_once)
    b, m, n, k = Builder(gemm.kernel.ops[-1], gemm.op), gemm.m, gemm.n, gemm.k
    operands = zip(gemm.operands, loops_of_operands(gemm.op), ((m, k), (k, n), (m, n)), strict=True)
    with ExitStack() as nest:
        batch = {
            loop: nest.enter_context(b.loop(0, extent)).index
            for loop, extent in gemm.extents.items()
            if loop not in (m, n, k)
        }
        matrices: list[SSAValue] = []
        for operand, loops, roles in operands:
            starts = [b.value(batch[loop]) if loop in batch else 0 for loop in loops]
            sizes = [None if loop in batch else gemm.extents[loop] for loop in loops]
            order = list(map([loop for loop in loops if loop in roles].index, roles))
            matrices.append(transpose(b, subview(b, operand, starts, sizes), order))
        body = gemm_body(plan, gemm.starts_at_zero)
        kernel = b.insert(KernelOp.of(matrices, [], body, gemm.starts_at_zero, options.bindings))
        marks = compress(OVERWRITES.values(), (plan.overwrites_in0, plan.overwrites_in1))
        kernel.attributes |= dict.fromkeys(marks, UnitAttr())
    erase_kernels([gemm.kernel])


@dataclass(frozen=True)
class LowerToXdna(KernelOptions, NamedPipeline):
    """Takes a program at any level, loop nests included, the rest of the way to XDNA2 bundles.

    It runs `bufferize`, `raise-gemm`, `xdna-fold-widening`, `convert-linalg-to-xdna` and
    `xdna-schedule`, and declines what they decline. It has the options of `convert-linalg-to-xdna`.

    ```sh
    tilewright-opt examples/xdna_gemm.mlir -p lower-to-xdna -t xdna-asm
    ```
    """

    name = "lower-to-xdna"

    def stages(self) -> Sequence[ModulePass]:
        options = {option.name: getattr(self, option.name) for option in fields(KernelOptions)}
        to_linalg = (Bufferize(), RaiseGemm(), XdnaFoldWidening())
        return (*to_linalg, ConvertLinalgToXdna(**options), XdnaSchedule())
