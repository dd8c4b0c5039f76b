"""Shows linalg to the GEMM recogniser, which reads loops."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.analysis.loop_forms import loop_nest
from tilewright.analysis.structured import StructuredOp, indexing_maps
from tilewright.passes.builder import Builder
from tilewright.passes.rewriting import fill_locations
from tilewright.passes.tensors.buffers import bufferize_module
from tilewright.passes.views import dim
from tilewright.support.diagnostics import TilewrightError, warn
from tilewright.support.value_names import record_names, written_name


def as_loops(module: ModuleOp) -> ModuleOp:
    """A copy that is bufferized and has loops for its linalg ops; or, with none, the module."""
    if not any(op.dialect_name() == "linalg" for op in module.walk()):
        return module
    copy = module.clone(values := dict[SSAValue, SSAValue]())
    for old, new in values.items():
        if name := written_name(old):
            record_names(name, [new])
    try:
        bufferize_module(copy)
    except TilewrightError as error:
        found = error.diagnostic
        warn(f"{found.message}; so linalg ops get no advice", found.location)
        return module
    for op in [op for op in copy.walk() if isinstance(op, StructuredOp)]:
        _write_out(op)
    return copy


def _write_out(op: StructuredOp) -> None:
    b, nest, extents = Builder(op), loop_nest(op, op.regions[0].block), dict[int, SSAValue]()
    for operand, subscripts in zip(op.operands, indexing_maps(op), strict=True):
        for position, subscript in enumerate(subscripts.results):
            if isinstance(subscript, AffineDimExpr) and subscript.position not in extents:
                extents[subscript.position] = b.value(dim(b, operand, position))
    for inner in nest.ops:
        fill_locations(inner, op.location)
    given = [*op.operands, *(extents[loop] for loop in sorted(extents))]
    Rewriter.inline_block(nest, InsertPoint.before(op), given)
    Rewriter.erase_op(op)
