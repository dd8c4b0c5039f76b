"""`xdna-fold-widening`: gives a product the narrow operands that were widened for it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilewright.analysis.aliases import is_allocation
from tilewright.analysis.control import ancestors
from tilewright.analysis.effects import Effects
from tilewright.analysis.structured import StructuredOp, is_unsigned, loops_of_operands, summed_loop
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.linalg import Contraction
from tilewright.hardware.element_types import F32
from tilewright.hardware.xdna.core import INPUT_TYPE
from tilewright.passes.builder import Builder
from tilewright.passes.linalg.accesses import Access
from tilewright.passes.linalg.fusion import erase_kernels, free_after
from tilewright.passes.linalg.inlining import into_factor
from tilewright.passes.linalg.kernels import Kernel
from tilewright.passes.linalg.reading import read_kernel
from tilewright.passes.noalias import NoAlias
from tilewright.passes.specialisation import NeedsSizes
from tilewright.passes.views import reinterpret
from tilewright.support.diagnostics import TilewrightError


@dataclass(frozen=True)
class XdnaFoldWidening(NeedsSizes):
    """Makes a product read bf16 operands that an earlier op only widens, as PyTorch exports them.

    A named product widens its own operands, so no value changes. The widening goes too, unless
    something else needs it. Nothing is folded if either array may change between the two ops, or
    if a call stands between them.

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
        noalias = NoAlias(op)
        for function in [found for found in op.walk() if isinstance(found, func.FuncOp)]:
            _Folder(function, noalias).fold()


class _Folder:
    """Follows each factor back to its reaching definition. It decides all, and then rewrites."""

    def __init__(self, function: func.FuncOp, noalias: NoAlias) -> None:
        self._noalias, self._analysis, self._effects = noalias, IndexAnalysis(), Effects(function)
        self._end = self._effects.span(function).stop
        self._kernels: dict[Operation, Kernel] = {}
        for op in (op for op in function.walk() if isinstance(op, StructuredOp)):
            with suppress(TilewrightError):
                self._kernels[op] = read_kernel(op, self._analysis, noalias)

    def fold(self) -> None:
        wide = {op: kernel for op, kernel in self._kernels.items() if isinstance(op, Contraction)}
        for op, side in product(wide, range(2)):
            with suppress(TilewrightError):
                self._kernels[op] = self._narrowed(self._kernels[op], side)
        dead = [cast for cast in self._kernels.values() if _widens(cast) and self._is_dead(cast)]
        for op, kernel in wide.items():
            if self._kernels[op] is not kernel:
                _replace_product(self._kernels[op], kernel, self._analysis)
        erase_kernels([replace(cast, temporaries=[cast.output.array]) for cast in dead])

    def _narrowed(self, kernel: Kernel, side: int) -> Kernel:
        """With the cast that made a factor folded into it, if the product can keep its loops."""
        if not kernel.factors:
            return kernel
        effects, op, read = self._effects, kernel.ops[0], kernel.operands[side]
        writers = self._writers(read, range(effects.position(op)))
        cast = self._kernels.get(writers[-1]) if writers else None
        if not (cast and _widens(cast)):
            return kernel
        # In a loop that the cast is outside of, what follows the product also comes before it.
        outer = next((o for o in (op, *ancestors(op)) if o.parent is cast.ops[0].parent), None)
        if outer is None:
            return kernel
        between = range(effects.span(cast.ops[0]).stop, effects.span(outer).stop)
        (source,) = cast.reads
        changes = [o for o in self._writers(source, between) if not _can_wait(o, source, op)]
        if changes or self._writers(cast.output, between) or effects.unknown(between):
            return kernel
        if (narrow := into_factor(cast, kernel, read)).axes != kernel.axes:
            return kernel
        self._noalias.assume_unwritten([source.array.value, read.array.value], effects, between)
        return narrow

    def _writers(self, access: Access, span: range) -> list[Operation]:
        ops = (effect.op for effect in self._effects.on(access.view, span) if effect.is_write)
        return [o for o in ops if not (k := self._kernels.get(o)) or k.output.may_overlap(access)]

    def _is_dead(self, cast: Kernel) -> bool:
        """Whether its output is an allocation that is overwritten, freed or left unread."""
        effects, op, made = self._effects, cast.ops[0], cast.output
        if not is_allocation(alloc := made.array.value.owner) or alloc.parent is not op.parent:
            return False
        if effects.on(made.view, range(effects.defined_at(alloc))):
            return False  # A loop carries it to its next iteration.
        for effect in effects.on(made.view, range(effects.span(op).stop, self._end)):
            if isinstance(effect.op, memref.DeallocOp):
                continue
            if not (later := self._kernels.get(effect.op)) or any(
                map(made.may_overlap, later.reads)
            ):
                return False
            if effect.op.parent is op.parent and later.output.has_elements_of(made):
                break
        return True


def _widens(kernel: Kernel) -> bool:
    is_narrow = isinstance(kernel.value, Access) and kernel.value.element_type is INPUT_TYPE
    return is_narrow and kernel.output.element_type is F32


def _can_wait(op: Operation, source: Access, reader: Operation) -> bool:
    """Whether it is a deallocation that `free_after` puts off."""
    is_freed = isinstance(op, memref.DeallocOp) and op.memref is source.array.value
    return is_freed and op.parent is reader.parent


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
