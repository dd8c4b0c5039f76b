"""Summarises statements over their blocks and loops, from the inside out.

Within a block, neighbouring statements on one array are merged until nothing changes: unrolled
copies are rerolled, and a peeled iteration, a fill or an epilogue is fused with its product. Each
result is then lifted out of the block, with a loop's axes or a branch's guard.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from xdsl.ir import Block, Operation

from tilewright.analysis.control import BranchOp, InlineRegionOp, blocks_of
from tilewright.analysis.gemm.expressions import (
    Expression,
    Read,
    leaves,
    number,
    renumbering,
    rewrite,
    size_of,
)
from tilewright.analysis.gemm.function import FunctionAnalyses
from tilewright.analysis.gemm.iteration_spaces import TEST, Constraint, IterationSpace
from tilewright.analysis.gemm.reduction_matcher import ReductionMatcher
from tilewright.analysis.gemm.rerolling import (
    align_outputs,
    is_special_case,
    merge_neighbours,
    reroll,
)
from tilewright.analysis.gemm.statements import MAX_EXPRESSION_SIZE, Statement, Summation, loops_of
from tilewright.analysis.gemm.sums import merge_products
from tilewright.analysis.polynomials import ONE
from tilewright.analysis.symbolic import Element, is_kernel

_MAX_ELEMENTS = 32
"""No more statements are fused into a product once it reads this many arrays."""


def summarise(matcher: ReductionMatcher, op: Operation) -> Iterator[Statement]:
    """The summaries of the statements inside `op`, lifted to the block that holds it."""
    blocks = blocks_of(op)
    summaries = [_summarise_block(matcher, block) for block in blocks]
    if isinstance(op, BranchOp) and list(map(len, summaries)) == [1, 1]:
        (special,), (general,) = summaries
        if (both := _merge_versions(matcher.function, op, special, general)) is not None:
            yield both
            return
    for block, statements in zip(blocks, summaries, strict=True):
        yield from (_lift(matcher.function, statement, block, op) for statement in statements)


def _summarise_block(matcher: ReductionMatcher, block: Block) -> list[Statement]:
    found = [s for inner in block.ops for s in (*summarise(matcher, inner), *matcher.at(inner))]
    attempts = (
        partial(_reroll, may_add_axis=False),
        partial(_reroll, may_add_axis=True),
        partial(_fuse_peeled, matcher),
        _fuse_prologue,
        _fuse_epilogue,
    )
    return merge_neighbours(found, lambda statement: statement.output.array, attempts)


def _merge_versions(
    function: FunctionAnalyses, op: BranchOp, special: Statement, general: Statement
) -> Statement | None:
    """Undoes loop versioning: a branch between code for full tiles and code for any tile."""
    if not _are_copies(special, general) or special.summation != general.summation:
        return None
    if not is_special_case(special.space, general.space, function.indices.condition(op)):
        return None
    both = _with_copy(general, special, general.space)
    span = function.effects.span(op)
    return replace(both, block=op.parent, span=span, around=general.block, parts=(special, general))


def _are_copies(first: Statement, second: Statement) -> bool:
    return first.value == second.value and (first.reduction_loops is None) == (
        second.reduction_loops is None
    )


def _with_copy(first: Statement, second: Statement, space: IterationSpace) -> Statement:
    return replace(
        _concatenate(first, second, is_run=True),
        space=space,
        loads=tuple((*a, *b) for a, b in zip(first.loads, second.loads, strict=True)),
        product=first.product and second.product and merge_products(first.product, second.product),
        reduction_loops=None
        if first.reduction_loops is None
        else first.reduction_loops | (second.reduction_loops or set()),
    )


def _lift(
    function: FunctionAnalyses, statement: Statement, block: Block, op: Operation
) -> Statement:
    indices, space = function.indices, statement.space
    span, is_threaded = function.effects.span(op), statement.is_threaded
    guards = statement.guards
    is_structured = block.parent is not None and len(block.parent.blocks) == 1
    if is_kernel(op):
        used = {atom for element in space.elements for atom in element.address.atoms}
        threads = [variable for variable in indices.thread_variables(op) if variable in used]
        space, is_threaded = space.over_loop(threads), is_threaded or bool(threads)
    elif isinstance(op, BranchOp):
        test = indices.condition(op, block)
        space, guards = space.guarded(test, op), (*guards, (op, test))
    elif variables := indices.variables(op):
        space = space.over_loop(variables)
    elif not isinstance(op, InlineRegionOp) or not is_structured:
        space = replace(space, constraints=(*space.constraints, Constraint(ONE, TEST, op)))
    return replace(
        statement,
        space=space,
        block=op.parent,
        span=span,
        parts=(statement,),
        around=block,
        is_threaded=is_threaded,
        guards=guards,
    )


def _concatenate(first: Statement, second: Statement, is_run: bool = False) -> Statement:
    # A run of unrolled copies stays flat, however long it is.
    parts = first.parts if is_run and first.parts and first.around is None else (first,)
    return replace(
        first,
        stores=(*first.stores, *second.stores),
        span=range(
            min(first.span.start, second.span.start), max(first.span.stop, second.span.stop)
        ),
        fused_stores=(*first.fused_stores, *second.fused_stores),
        rejection=first.rejection or second.rejection,
        guards=(*first.guards, *second.guards),
        skips_empty_sums=first.skips_empty_sums or second.skips_empty_sums,
        parts=(*parts, second),
        around=None,
    )


def _reroll(first: Statement, second: Statement, may_add_axis: bool) -> Statement | None:
    """Two copies of one statement, such as a loop and its remainder."""
    if not _are_copies(first, second):
        return None
    for other in (second, _swapped(second)) if second.summation else (second,):
        if first.summation != other.summation:
            continue
        found = reroll(first.space, other.space, first.stores[0] if may_add_axis else None)
        if found is None:
            continue
        space, axis = found
        if first.reduction_loops is not None and axis not in space.elements[0].address.atoms:
            return None
        return _with_copy(first, other, space.merged())
    return None


def _swapped(statement: Statement) -> Statement:
    summation = statement.summation
    assert summation is not None
    c, a, b, *others = statement.space.elements
    loads = statement.loads
    return replace(
        statement,
        space=replace(statement.space, elements=(c, b, a, *others)),
        summation=replace(summation, casts=summation.casts[::-1]),
        loads=(loads[0], loads[2], loads[1], *loads[3:]),
    )


def _fuse_peeled(
    matcher: ReductionMatcher, first: Statement, second: Statement
) -> Statement | None:
    """The first iteration of a sum, written as `C = rest + a * b`, and then the others."""
    if first.summation or not second.summation or not second.only_adds_to_output:
        return None
    if (term := matcher.single_term(first)) is None:
        return None
    summation, slots = term
    space = second.space
    if (elements := align_outputs(first.space, space)) is None:
        return None
    if _scaling(summation, elements) != _scaling(second.summation, space.elements):
        return None
    summed = {axis for axis in space.axes if axis not in second.output.address.atoms}
    axes = tuple(axis for axis in space.axes if axis not in summed)
    constraints = tuple(c for c in space.constraints if summed.isdisjoint(c.slack.atoms))
    fill = replace(first, value=summation.start or number(0, summation.type))
    for order in (1, -1):
        factors = (elements[slot] for slot in slots[::order])
        head = IterationSpace((second.output, *factors, *space.elements[3:]), axes, constraints)
        if summation.casts[::order] == second.summation.casts and (
            found := reroll(head, space, None)
        ):
            both = _fuse_prologue(fill, replace(second, space=found[0].merged()))
            # If the whole is no GEMM, what is tried next must be the parts as they are written.
            return both and replace(both, parts=(second, first))
    return None


def _scaling(summation: Summation, elements: Sequence[Element]) -> object:
    """What a sum does to each product, in a form that compares across statements' slots."""
    scale = summation.scale
    read = [elements[leaf.slot] for leaf in leaves(scale) if isinstance(leaf, Read)]
    shape = scale and rewrite(scale, renumbering([scale], lambda _: 1))
    return shape, [(e.array, e.address) for e in read], summation.is_negated, summation.type


def _fuse_prologue(first: Statement, second: Statement) -> Statement | None:
    """A fill or a scaling, and then the product."""
    if first.summation or not second.summation or (found := _fuse(second, first)) is None:
        return None
    both, earlier = found
    old: dict[Expression, Expression] = {Read(0, earlier.type): earlier}
    summation = second.summation.rewritten(old)
    both = replace(both, skips_empty_sums=both.skips_empty_sums and summation.start != earlier)
    return _if_small(replace(both, value=rewrite(second.value, old), summation=summation))


def _fuse_epilogue(first: Statement, second: Statement) -> Statement | None:
    """The product, and then elementwise work on it in place."""
    if not first.summation or second.summation or not second.reads_output:
        return None
    if (found := _fuse(first, second)) is None:
        return None
    both, later = found
    return _if_small(replace(both, value=rewrite(later, {Read(0, later.type): first.value})))


def _fuse(product: Statement, other: Statement) -> tuple[Statement, Expression] | None:
    """The product with the other's elements added, and the other's value in those slots."""
    first, second = sorted((product, other), key=lambda statement: statement.span.stop)
    if (
        first.span.stop > second.span.start
        or other.rejection
        or len(product.space.elements) > _MAX_ELEMENTS
    ):
        return None
    if (elements := align_outputs(other.space, product.space)) is None:
        return None
    space, shift = product.space, len(product.space.elements) - 1
    moved = renumbering([other.value], lambda slot: slot + shift)
    loops = loops_of(space) if product.reduction_loops is None else product.reduction_loops
    both = replace(
        _concatenate(product, other),
        space=IterationSpace((*space.elements, *elements[1:]), space.axes, space.constraints),
        loads=((*product.loads[0], *other.loads[0]), *product.loads[1:], *other.loads[1:]),
        reduction_loops=loops,
        fused_stores=(*product.fused_stores, *other.stores),
    )
    return both, rewrite(other.value, moved)


def _if_small(statement: Statement) -> Statement | None:
    return statement if max(map(size_of, statement.expressions)) <= MAX_EXPRESSION_SIZE else None
