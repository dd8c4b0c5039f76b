"""The orders in which the scheduler may take a kernel's nodes.

Nodes move as clusters: an operand with the loads that feed it, a `vmac.f`, or a store. As written,
all the sums of a block end together, and the next block waits for their accumulators. The other
orders ease that, at the price of vector registers.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import TypeAlias

from tilewright.hardware.xdna.opcodes import MemoryAccess, Slot
from tilewright.hardware.xdna.registers import EX
from tilewright.passes.xdna.dependence_graph import Node

Cluster: TypeAlias = list[Node]
"""Its last node says what it is for."""

_HOISTED = 6
"""Operands. More leave no registers for a transpose."""

_SKEW = 3
"""In `vmac.f`: how far each sum of a block lags behind the one before. Found by trial."""


def clusters_of(nodes: Sequence[Node]) -> list[Cluster]:
    clusters: list[Cluster] = [[]]
    for node in nodes:
        clusters[-1].append(node)
        if node.opcode.sums or node.opcode.slots == (Slot.S,) or _makes_operand(node):
            clusters.append([])
    return [cluster for cluster in clusters if cluster]


def reorderings(clusters: Sequence[Cluster]) -> list[list[Cluster]]:
    """Those that are worth a try. Staggered sums, if any, come last."""
    skews = any(is_popped(cluster[-1]) for cluster in clusters if cluster[-1].opcode.sums)
    return [_hoist_operands(clusters), *([_skew_sums(clusters)] if skews else [])]


def predecessors(clusters: Sequence[Cluster]) -> list[set[int]]:
    """By position, the other clusters that each depends on."""
    numbers = {node: number for number, cluster in enumerate(clusters) for node in cluster}
    return [
        {numbers[found] for node in cluster for found in node.predecessors if found in numbers}
        - {number}
        for number, cluster in enumerate(clusters)
    ]


def _makes_operand(node: Node) -> bool:
    return node.result is not None and node.result.web.kind is EX


def is_popped(product: Node) -> bool:
    """Whether its operands need no conversion. A skew needs the registers that conversions take."""
    return not any(_makes_operand(found) and found.opcode.rounds for found in product.predecessors)


def _stores_sums(cluster: Cluster) -> bool:
    return cluster[-1].opcode.access is MemoryAccess.STORE and not cluster[-1].opcode.uses_fifo


def _hoist_operands(clusters: Sequence[Cluster]) -> list[Cluster]:
    """Puts a block's first operands ahead of the stores before it, which so get slot S first."""
    ordered, stores = list[Cluster](), list[Cluster]()
    for are_stores, run in groupby(clusters, _stores_sums):
        if are_stores:
            stores = list(run)
            continue
        later, hoisted = list(stores), 0
        passed = {node for cluster in stores for node in cluster}
        for cluster in run:
            is_free = not any(found in passed for node in cluster for found in node.predecessors)
            if stores and hoisted < _HOISTED and _makes_operand(cluster[-1]) and is_free:
                ordered.append(cluster)
                hoisted += 1
            else:
                later.append(cluster)
                passed.update(cluster)
        ordered, stores = ordered + later, []
    return ordered + stores


def _skew_sums(clusters: Sequence[Cluster]) -> list[Cluster]:
    """Staggers a block's sums, so that each is stored while the others keep slot V busy.

    Only blocks that convert nothing are staggered. Places count `vmac.f`.
    """
    needs, lags = predecessors(clusters), dict[Node, int]()
    places, started, clock, latest = list[int](), 0, 0, 0
    end = len(clusters) * (1 + _SKEW)
    for number, cluster in enumerate(clusters):
        place = end
        if (last := cluster[-1]).opcode.sums:
            lag = next((lags[found] for found in last.predecessors if found in lags), None)
            if lag is None:
                lag, started = _SKEW * started * is_popped(last), started + 1
                # Sums that start together need all those before them to have ended.
                clock = clock if is_popped(last) else max(clock, latest)
            lags[last], clock = lag, clock + 1
            place = clock + lag
            latest = max(latest, place)
        elif _stores_sums(cluster):
            known = (places[earlier] for earlier in needs[number] if places[earlier] < end)
            place, started = max(known, default=clock), 0
        elif last.opcode.access is MemoryAccess.STORE:
            place = latest
        places.append(place)
    # What is neither comes just before its first use.
    for number in reversed(range(len(clusters))):
        for earlier in needs[number]:
            places[earlier] = min(places[earlier], places[number])
    return [clusters[number] for number in sorted(range(len(clusters)), key=places.__getitem__)]
