"""Replacing ops without losing where they came from."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import is_side_effect_free

from tilewright.support.diagnostics import TilewrightError

_keeps_locations = ContextVar("keeps_locations", default=False)


def fill_locations(root: Operation, location: LocationAttr) -> None:
    """An op in `root` that has none takes that of the op around it, and `root` takes this one."""
    for op in root.walk():
        if isinstance(op.location, UnknownLoc):
            parent = None if op is root else op.parent_op()
            op.location = parent.location if parent else location


@contextmanager
def patterns_keep_locations() -> Generator[None]:
    """What any pattern inserts meanwhile has the location of the op that it matched, as in MLIR.

    It holds for this thread alone.
    """
    token = _keeps_locations.set(True)
    try:
        yield
    finally:
        _keeps_locations.reset(token)


def _handle_insertion(self: PatternRewriter, op: Operation) -> None:
    matched = self._current_operation  # pyright: ignore[reportPrivateUsage]
    if matched and _keeps_locations.get():
        fill_locations(op, matched.location)
    _handle_stock_insertion(self, op)


# xDSL's patterns give no locations, and its passes take no listener. So the method is wrapped once
# and for all, and does what it did outside `patterns_keep_locations`.
_handle_stock_insertion = PatternRewriter.handle_operation_insertion
PatternRewriter.handle_operation_insertion = _handle_insertion


def apply_pattern(root: Operation, pattern: RewritePattern) -> None:
    """Offers each op in `root` to the pattern once, after the ops inside it."""
    walker = PatternRewriteWalker(pattern, walk_regions_first=True, apply_recursively=False)
    try:
        for region in root.regions:
            walker.rewrite_region(region)
    except TilewrightError as error:
        # xDSL adds the whole module as a note, although the error has a location.
        error.__notes__ = []
        raise


def replace_op(
    old: Operation, new: Sequence[Operation], rewriter: PatternRewriter | None = None
) -> None:
    """Replaces an op that has no results. The last new op takes over its attributes.

    Views and index arithmetic that only the old op used are erased with it. A pattern passes
    its rewriter, so that its driver learns of the changes.
    """
    for op in new:
        op.location = old.location
    new[-1].attributes |= old.attributes
    rewriter = rewriter or PatternRewriter(old)
    rewriter.insert(new, InsertPoint.before(old))
    erase_op(old, rewriter)


def erase_op(op: Operation, rewriter: PatternRewriter | None = None) -> None:
    """Erases an op, with the views and the arithmetic that only it used."""
    pending = [operand for inner in op.walk() for operand in inner.operands]
    erase = rewriter.erase if rewriter else Rewriter.erase_op
    erase(op)
    while pending:
        owner = pending.pop().owner
        if (
            isinstance(owner, Operation)
            and owner.parent is not None
            and not owner.regions
            and not any(result.uses for result in owner.results)
            and is_side_effect_free(owner)
        ):
            pending += owner.operands
            erase(owner)
