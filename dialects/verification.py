"""Verifies a module, and says at which line it fails."""

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tilewright.dialects import DIALECTS
from tilewright.dialects.architecture import architecture_of, record_implied_architecture
from tilewright.dialects.cores import check_launch, is_launch
from tilewright.dialects.memrefs import is_on_chip, memref_type
from tilewright.dialects.placement import check_placement
from tilewright.dialects.sparse_arguments import check_sparse_arguments
from tilewright.dialects.upstream.verifiers import verify_op
from tilewright.dialects.upstream.verifiers.dominance import check_dominance
from tilewright.hardware.neuron.tiles import check_partition_count
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.locations import blaming, op_error


def verify(module: ModuleOp) -> None:
    """Raises a `TilewrightError` at the first op that does not verify."""
    record_implied_architecture(module)
    architecture_of(module)
    ops = list(module.walk())
    is_host = DIALECTS.keys().isdisjoint(op.dialect_name() for op in ops)
    try:
        module.verify()
    except Exception as error:
        raise _locate(module, is_host) or _failure(module, error) from None
    check_dominance(module)
    for op in ops:
        verify_op(op, is_host)
        if isinstance(op, memref.AllocOp | memref.AllocaOp):
            _check_tile(op)
        if isinstance(op, memref.AllocOp | memref.AllocaOp | func.FuncOp):
            with blaming(op):
                check_placement(op)
        if isinstance(op, func.FuncOp):
            with blaming(op):
                check_sparse_arguments(op)
        if is_launch(op):
            with blaming(op):
                check_launch(op)


def _check_tile(op: Operation) -> None:
    if is_on_chip(tile := memref_type(op.results[0])):
        with blaming(op):
            check_partition_count("result", tile.get_shape())


def _locate(module: ModuleOp, is_host: bool) -> TilewrightError | None:
    """Finds the op at fault, which xDSL's exception does not hold."""
    for op in module.walk(region_first=True):
        try:
            op.verify(verify_nested_ops=False)
        except Exception as error:
            is_last = "terminates block" in str(error)
            return _unterminated(op, is_host) if is_last else _failure(op, error)
    return None


def _unterminated(op: Operation, is_host: bool) -> TilewrightError:
    """As in MLIR, a fault of the op itself is reported before that of its block."""
    try:
        op.verify_()
        for inner in op.walk():
            verify_op(inner, is_host)
    except Exception as error:
        return _failure(op, error)
    return op_error(op, "is the last of its block, expected a terminator such as 'return' next")


def _failure(op: Operation, error: Exception) -> TilewrightError:
    if isinstance(error, TilewrightError):
        return error if error.diagnostic.location else op_error(op, error.diagnostic.message)
    return op_error(op, " ".join(str(error).split()) or "is malformed")
