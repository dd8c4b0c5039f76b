"""`xdna-fold-widening`: gives a product the narrow operands that were widened for it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise, product

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.analysis.structured import StructuredOp, is_unsigned, loops_of_operands, summed_loop
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.linalg import Contraction
from tilewright.hardware.element_types import F32
from tilewright.hardware.xdna.core import INPUT_TYPE
from tilewright.passes.builder import Builder
from tilewright.passes.linalg.accesses import Access
from tilewright.passes.linalg.fusion import erase_kernels, free_after, fused
from tilewright.passes.linalg.inlining import into_factor
from tilewright.passes.linalg.kernels import Kernel
from tilewright.passes.linalg.reading import read_kernel
from tilewright.passes.linalg.specialisation import NeedsSizes
from tilewright.passes.noalias import NoAlias
from tilewright.passes.views import reinterpret
from tilewright.support.diagnostics import TilewrightError


@dataclass(frozen=True)
class XdnaFoldWidening(NeedsSizes, ModulePass):
    """Makes a product read bf16 operands that an earlier op only widens, as PyTorch exports them.

    A named product widens its own operands, so no value changes. The widening goes too, unless
    another op needs it. Nothing is folded if the bf16 array may change before the product, or if
    the float32 one is an argument or a result.

    ```text
    linalg.generic ins(%a : bf16) outs(%wide : f32) { arith.extf }
    linalg.matmul ins(%wide, %b) outs(%c)
      becomes
    linalg.matmul ins(%a, %b) outs(%c)
    ```

    See `test/passes/xdna/fold_widening.mlir`.
    """

    name = "xdna-fold-widening"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        noalias, analysis = NoAlias(op), IndexAnalysis()
        alone = {kernel.ops[0]: kernel for kernel in _kernels(op, analysis, noalias)}
        casts = {found: kernel for found, kernel in alone.items() if _widens(kernel)}
        fills = {a.ops[0] for a, b in pairwise(alone.values()) if _clears(a, b)}
        # Fusion says which kernels may read a cast's source in place of its result.
        stored = alone.keys() - casts - fills
        needed: set[Operation] = set()
        for kernel in fused([*alone.values()], noalias, stored=stored) if casts else ():
            last, before = kernel.ops[-1], [found for found in kernel.ops[:-1] if found in casts]
            narrow = _narrowed(alone[last], [casts[found] for found in before])
            if narrow is not alone[last]:
                noalias.assume(*narrow.accesses)
                _replace_product(narrow, alone[last], analysis)
            reads = product(before, narrow.reads)
            needed |= {
                last,
                *(cast for cast, read in reads if read.may_overlap(casts[cast].output)),
            }
        unused = (cast for found, cast in casts.items() if found not in needed)
        erase_kernels([replace(cast, temporaries=[cast.output.array]) for cast in unused])


def _kernels(module: ModuleOp, analysis: IndexAnalysis, noalias: NoAlias) -> Iterator[Kernel]:
    for op in module.walk():
        with suppress(TilewrightError):
            if isinstance(op, StructuredOp):
                yield read_kernel(op, analysis, noalias)


def _widens(kernel: Kernel) -> bool:
    is_narrow = isinstance(kernel.value, Access) and kernel.value.element_type is INPUT_TYPE
    return is_narrow and kernel.output.element_type is F32


def _clears(fill: Kernel, kernel: Kernel) -> bool:
    """Such a fill changes no input, since a product's output overlaps none."""
    is_fill = isinstance(fill.value, float) and fill.output.has_elements_of(kernel.output)
    return is_fill and kernel.factors is not None and kernel.output.element_type is F32


def _narrowed(kernel: Kernel, casts: Sequence[Kernel]) -> Kernel:
    """A named product with the casts folded into its factors, if it can keep its loops."""
    narrow = kernel
    for cast, side in product(casts, range(2)) if isinstance(kernel.ops[0], Contraction) else ():
        if narrow.factors and (read := narrow.operands[side]).may_overlap(cast.output):
            narrow = into_factor(cast, narrow, read)
    return narrow if narrow.axes == kernel.axes else kernel


def _replace_product(narrow: Kernel, wide: Kernel, analysis: IndexAnalysis) -> None:
    op = wide.ops[0]
    assert isinstance(op, Contraction)
    assert wide.factors
    b, axes, views = Builder(op), list(wide.axes), list[SSAValue]()
    axes.insert(summed_loop(op) or 0, wide.factors.k)
    for read, loops in zip(narrow.operands, loops_of_operands(op), strict=False):
        own, view = [axes[loop] for loop in loops], read.view
        sizes = [axis.extent for axis in own]
        has_shape = list(memref_type(view).get_shape()) == sizes
        if not (has_shape and Access.of(view, analysis.layout(view), own) == read):
            strides = [read.steps.get(axis, int(axis.extent == 1)) for axis in own]
            view = reinterpret(b, read.array.value, b.evaluate(read.offset), sizes, strides)
        views.append(view)
    free_after(narrow)
    b.insert(op.of(views, op.outputs[0], op.properties.get("indexing_maps"), is_unsigned(op)))
    Rewriter.erase_op(op)
