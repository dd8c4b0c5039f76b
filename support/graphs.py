"""Traversals that keep their own worklist, since unrolled code is deeper than Python's stack."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cache
from typing import TypeVar

_Node = TypeVar("_Node")


def reachable(
    roots: Iterable[_Node], successors: Callable[[_Node], Iterable[_Node]]
) -> Iterator[_Node]:
    """The roots and all that they lead to, once each, breadth first."""
    pending = list(dict.fromkeys(roots))
    seen = set(pending)
    for node in pending:
        yield node
        for successor in successors(node):
            if successor not in seen:
                seen.add(successor)
                pending.append(successor)


def frontier(
    roots: Iterable[_Node], inputs: Callable[[_Node], Iterable[_Node] | None]
) -> Iterator[_Node]:
    """Where a search from the roots stops: the nodes for which `inputs` gives None."""
    found = cache(inputs)
    return (node for node in reachable(roots, lambda n: found(n) or ()) if found(node) is None)


def postorder(
    root: _Node, inputs: Callable[[_Node], Sequence[_Node]], known: Container[_Node] = ()
) -> Iterator[_Node]:
    """`root` and all that it is made from, once each and inputs first, stopping at `known` ones."""
    pending, seen = [(root, False)], set[_Node]()
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            yield node
        elif node not in seen and node not in known:
            seen.add(node)
            pending += [(node, True), *((each, False) for each in reversed(inputs(node)))]
