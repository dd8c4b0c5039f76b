"""Gives each reduction of a function its finding."""

from collections.abc import Sequence

from xdsl.ir import Operation

from tilewright.analysis.gemm.describing import accumulator_of, describe_gemm
from tilewright.analysis.gemm.domains import check_domain
from tilewright.analysis.gemm.findings import Finding, Gemm, NearMiss
from tilewright.analysis.gemm.function import Function
from tilewright.analysis.gemm.growing import grow
from tilewright.analysis.gemm.interference import check_company, interferences
from tilewright.analysis.gemm.other_reductions import Missed, other_reductions
from tilewright.analysis.gemm.reading import Reader
from tilewright.analysis.gemm.reasons import Reason, Rejection
from tilewright.analysis.gemm.roles import assign_roles
from tilewright.analysis.gemm.shapes import Shape
from tilewright.analysis.gemm.statements import Statement
from tilewright.analysis.symbolic import is_kernel
from tilewright.support.collector import collector_paused


@collector_paused()
def analyze_function(op: Operation) -> list[Finding]:
    function = Function(op)
    reader = Reader(function)
    found = [f for statement in grow(reader, op) for f in _findings(function, statement)]
    findings: list[Finding] = [f for f in found if isinstance(f, Gemm)]
    distinct: dict[object, Missed] = {}
    for missed in (*(f for f in found if isinstance(f, Missed)), *other_reductions(reader)):
        # Unrolled copies that could not be joined would each say the same.
        distinct.setdefault((missed.loop, missed.accumulator, missed.element), missed)
    findings += (_near_miss(function, missed) for missed in distinct.values())
    position = function.effects.position

    def order(finding: Finding) -> tuple[int, int]:
        op = finding.stores[0] if isinstance(finding, Gemm) else finding.culprit
        return position(finding.loop), position(op)

    return sorted(findings, key=order)


def _near_miss(function: Function, missed: Missed) -> NearMiss:
    loop, accumulator, why, _ = missed
    return NearMiss(
        function.name, loop, accumulator, why.reason, why.detail, why.culprit, why.is_gather
    )


def _findings(function: Function, statement: Statement) -> Sequence[Gemm | Missed]:
    """Takes the largest nest that is a GEMM, if the rest only repeats or surrounds it."""
    if statement.summation is None:
        return []
    op, inner = statement.holder, None
    if op is not None and not _indexes(function, statement, op):
        inner = [found for part in statement.parts for found in _findings(function, part)]
        is_settled = function.indices.variables(op) or _are_gemms(inner)
        if is_kernel(op) or (inner and is_settled):
            return inner
    if (shape := Shape(function, statement)).never_runs:
        return []
    try:
        roles = assign_roles(shape)
        if rejection := next(interferences(shape), None):
            raise rejection
        return [describe_gemm(shape, roles, check_company(shape))]
    except Rejection as rejection:
        if inner and rejection.reason is not Reason.UNCOUNTED_LOOP:
            return inner
        if inner is None and _may_leave_out(shape):
            parts = [_findings(function, part) for part in statement.parts if part.summation]
            if all(map(_are_gemms, parts)):
                return [finding for part in parts for finding in part]
        if not shape.is_reduction:
            return inner or []
        accumulator = accumulator_of(statement)
        is_in_memory = accumulator.form == "memory"
        place = function.indices.element(statement.stores[0]) if is_in_memory else None
        return [Missed(shape.reduction_loop, accumulator.name, rejection, place)]


def _are_gemms(findings: Sequence[Gemm | Missed]) -> bool:
    return bool(findings) and all(isinstance(finding, Gemm) for finding in findings)


def _indexes(function: Function, statement: Statement, op: Operation) -> bool:
    """Whether the op that a statement has just left is a loop whose variable it uses."""
    indices = function.indices
    variables = indices.thread_variables(op) if is_kernel(op) else indices.variables(op)
    elements = statement.parts[0].sweep.elements[:3]
    return any(variable in element.address.atoms for element in elements for variable in variables)


def _may_leave_out(shape: Shape) -> bool:
    """Whether a nest that fails as a whole may count as a sequence of smaller products."""
    statement = shape.statement
    if (op := statement.holder) is None:
        return bool(statement.parts)
    if is_kernel(op):
        return False
    try:
        check_domain(shape)
    except Rejection:
        return False
    if shape.has_overlap or shape.is_tile_loop(op):
        return False
    is_disturbed = any(interferences(shape))
    return is_disturbed or (shape.repeating() is None and shape.is_further_sum(op))
