"""Fuses kernels, so that what only passes from one to the next never goes to HBM.

It is producer-consumer fusion, from the last op backwards, so a value with several uses finds them
already in one kernel. A producer moves into its consumers if nothing else sees its output, and
nothing on the way changes its inputs. Only a cheap one is ever computed twice.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import is_side_effect_free

from tilewright.analysis.layouts import Array, viewed_by
from tilewright.analysis.structured import StructuredOp, outputs_of
from tilewright.dialects.memrefs import element_type_of, memref_type
from tilewright.passes.linalg.accesses import Access, is_own_memory
from tilewright.passes.linalg.expressions import Apply, accesses_of, nodes_of
from tilewright.passes.linalg.inlining import aligned, into_factor, into_value, without_scale
from tilewright.passes.linalg.kernels import Kernel, is_legal
from tilewright.passes.noalias import NoAlias
from tilewright.passes.rewriting import erase_op
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.limits import MAX_EPILOGUE_VALUES

_Allocation = memref.AllocOp | memref.AllocaOp


def fused(
    kernels: Sequence[Kernel],
    noalias: NoAlias,
    fits: Callable[[Kernel], bool] | None = None,
    stored: Container[Operation] = (),
) -> list[Kernel]:
    """They are of one op each, in the program's order.

    `fits` admits a kernel of attention, and the ops in `stored` keep their outputs in HBM.
    """
    fusion = _Fusion(kernels, noalias)
    ops = [op for op in fusion.live if op not in stored]
    # Constants first, so that a multiplication by one is known to be a scale.
    constants = (op for op in ops if isinstance(fusion.live[op].value, float))
    for op in chain(constants, reversed(ops)):
        with suppress(TilewrightError):
            if op in fusion.live:
                fusion.inline(fusion.live[op])
    for op, kernel in fusion.live.items():
        fusion.live[op] = _with_fewer_loops(kernel)
    for op in [op for op, kernel in fusion.live.items() if kernel.factors]:
        with suppress(TilewrightError):
            if fits and op in fusion.live:  # It may be the end of an earlier attention by now.
                fusion.join_attention(fusion.live[op], fits)
    return list(fusion.live.values())


def _with_fewer_loops(kernel: Kernel) -> Kernel:
    """Several free dimensions make one side of a product."""
    for side in range(len(kernel.operands)):
        kernel = kernel.coalesced([a for a in kernel.axes if a not in kernel.operands[side].steps])
    return kernel.coalesced(kernel.axes) if kernel.reduced else kernel


class _Fusion:
    def __init__(self, kernels: Sequence[Kernel], noalias: NoAlias) -> None:
        self.live = {kernel.ops[-1]: kernel for kernel in kernels}
        """Each stands at its last op."""
        self._ops, self._noalias = set(self.live), noalias

    def inline(self, producer: Kernel) -> None:
        """Raises an error, and changes nothing, if it cannot."""
        consumers, passed = self._consumers(producer), producer.output
        count = sum(len(_reads_of(passed, each)) for each in consumers)
        if _is_apart(producer) or (count > 1 and not _is_cheap(producer)):
            return
        joined = [self._joined(producer, consumer) for consumer in consumers]
        if not consumers and not producer.factors:
            # Its readers have folded it away, and it goes when they do.
            users = set(_users_of(passed.array.value))
            later = list(self.live.values())[list(self.live).index(producer.ops[-1]) + 1 :]
            joined = [_after(producer, k) for k in later if not users.isdisjoint(k.ops)][:1]
        if joined:
            del self.live[producer.ops[-1]]
            self.live |= {kernel.ops[-1]: kernel for kernel in joined}

    def _joined(self, producer: Kernel, consumer: Kernel) -> Kernel:
        passed, (read, *others) = producer.output, _reads_of(producer.output, consumer)
        # A producer that works in place brings new reads of the same array.
        if _is_apart(consumer) or (others and _reads_of(passed, producer)):
            raise TilewrightError("cannot take it")
        if producer.factors and not _takes_each_once(passed, consumer, read):
            raise TilewrightError("would compute a part of the product, or some of it twice")
        if producer.factors and (consumer.factors or consumer.reduced):
            raise TilewrightError("has a sum already")
        if producer.reduced and consumer.factors:
            raise TilewrightError("does not hold whole rows")
        kernel = consumer
        for _ in (read, *others):
            read = _reads_of(passed, kernel)[0]
            if read in kernel.operands and read in accesses_of(kernel.value):
                raise TilewrightError("needs it twice")
            kernel = (into_factor if read in kernel.operands else into_value)(
                producer, kernel, read
            )
            if not _reads_of(passed, kernel):
                break
        if len(nodes_of(kernel.value)) > MAX_EPILOGUE_VALUES:
            raise TilewrightError("would be too long")
        kernel.check_hazards(self._noalias)
        return _after(producer, kernel)

    def join_attention(self, scores: Kernel, fits: Callable[[Kernel], bool]) -> None:
        """A product, then a kernel that reduces its rows, then a product along those."""
        rows, read = self._only_consumer(scores)
        if scores.weights or rows.factors or rows.reduced not in rows.axes:
            return
        if not _takes_each_once(scores.output, rows, read):
            return
        weights = _after(scores, into_value(scores, rows, read))
        product, read = self._only_consumer(weights)
        if not product.factors or product.weights or read in accesses_of(product.value):
            return
        weights, product = aligned(weights, product, read)
        kernel = replace(product, weights=weights)
        if product.factors and weights.reduced is product.factors.k and fits(kernel):
            kernel.check_hazards(self._noalias)
            del self.live[scores.ops[-1]], self.live[rows.ops[-1]]
            self.live[kernel.ops[-1]] = kernel

    def _only_consumer(self, producer: Kernel) -> tuple[Kernel, Access]:
        found = [(k, t) for k in self._consumers(producer) for t in _reads_of(producer.output, k)]
        if len(found) != 1 or _is_apart(producer) or _is_apart(found[0][0]):
            raise TilewrightError("has other readers")
        return found[0]

    def _consumers(self, producer: Kernel) -> list[Kernel]:
        """All that see its output. Raises an error if it cannot wait for the last of them."""
        passed, op = producer.output, producer.ops[-1]
        found, is_stale, is_private = list[Kernel](), False, self._is_private(passed.array, op)
        while (op := op.next_op) is not None:
            if (kernel := self.live.get(op)) is None:
                if op in self._ops or is_side_effect_free(op) or isinstance(op, _Allocation):
                    continue
                if isinstance(op, memref.DeallocOp) and Array.of(op.memref) != passed.array:
                    # It is put off if it frees an input, which only their own names can show.
                    arrays = (Array.of(op.memref), *(read.array for read in producer.reads))
                    is_stale |= not all(is_own_memory(array.value) for array in arrays)
                    continue
                if not is_private:
                    break
                is_stale |= not _keeps(op, producer.reads)
                continue
            if _reads_of(passed, kernel):
                if is_stale:
                    raise TilewrightError("its inputs may have changed")
                found.append(kernel)
            if kernel.output.may_overlap(passed):
                if kernel.output.has_elements_of(passed):
                    return found
                raise TilewrightError("is overwritten in part")
            if not _is_allocated(passed):
                break
            is_stale |= any(_may_change(kernel.output, read) for read in producer.reads)
        if not is_private:
            raise TilewrightError("is needed in memory")
        return found

    def _is_private(self, array: Array, writer: Operation) -> bool:
        """Whether it is an allocation that only kernels beside this one use."""
        return isinstance(alloc := array.value.owner, _Allocation) and all(
            op.parent is writer.parent
            and (op is alloc or op in self._ops or isinstance(op, memref.DeallocOp))
            for op in (alloc, *_users_of(array.value))
        )


def _reads_of(passed: Access, kernel: Kernel) -> list[Access]:
    return [tensor for tensor in dict.fromkeys(kernel.reads) if tensor.may_overlap(passed)]


def _is_allocated(tensor: Access) -> bool:
    return isinstance(tensor.array.value.owner, _Allocation)


def _may_change(written: Access, read: Access) -> bool:
    """Two arguments may be one array."""
    return written.may_overlap(read) or not (_is_allocated(written) or _is_allocated(read))


def _keeps(op: Operation, reads: Sequence[Access]) -> bool:
    """Whether an op on the host is sure to write only other allocations, as for a mask."""
    dialects = {each.dialect_name() for each in op.walk()}
    if not isinstance(op, StructuredOp) or not dialects <= {"linalg", "arith", "math"}:
        return False
    written, read = outputs_of(op), [tensor.array.value for tensor in reads]
    return all(map(is_own_memory, read)) and all(
        isinstance(each.owner, _Allocation) and each not in read for each in written
    )


def _takes_each_once(passed: Access, consumer: Kernel, read: Access) -> bool:
    return read.has_elements_of(passed) and read.visits_once(consumer.axes)


def is_staged(kernel: Kernel) -> bool:
    """Whether it is a product in f64 or integers, whose operands the host must convert first."""
    operands = kernel.factors.op.operands if kernel.factors else ()
    return not all(is_legal(element_type_of(memref_type(v).element_type)) for v in operands)


def _is_apart(kernel: Kernel) -> bool:
    """A `memref.copy` has no body by which a reference run could round."""
    return isinstance(kernel.ops[-1], memref.CopyOp) or is_staged(kernel)


def _is_cheap(producer: Kernel) -> bool:
    """Whether computing it again costs less than a trip to HBM, or it cannot go there at all."""
    if producer.factors:
        return False
    is_computed = isinstance(without_scale(producer.value)[0], Apply)
    return not is_computed or not is_legal(producer.output.element_type)


def _after(producer: Kernel, kernel: Kernel) -> Kernel:
    """The kernel, standing for the producer's ops too."""
    temporaries = [*producer.temporaries, producer.output.array, *kernel.temporaries]
    return replace(kernel, ops=[*producer.ops, *kernel.ops], temporaries=temporaries)


def _users_of(value: SSAValue) -> Iterator[Operation]:
    """The ops that use a memref or a view of it, other than to view or to measure it."""
    for op in [use.operation for use in value.uses]:
        if op.results and viewed_by(op.results[0]) is value:
            yield from _users_of(op.results[0])
        elif not isinstance(op, memref.DimOp):
            yield op


def erase_kernels(kernels: Sequence[Kernel]) -> None:
    """Erases their ops and their temporaries, once something else does their work."""
    for kernel in kernels:
        free_after(kernel)
    parts = [part for kernel in kernels for part in kernel.parts]
    for op in dict.fromkeys(op for part in parts for op in part.ops):
        erase_op(op)
    temporaries = [array for part in parts for array in part.temporaries]
    temporaries += (kernel.weights.output.array for kernel in kernels if kernel.weights)
    for array in dict.fromkeys(temporaries):
        users = list(_users_of(array.value))
        is_dead = all(isinstance(op, memref.DeallocOp) for op in users)
        if is_dead and isinstance(alloc := array.value.owner, _Allocation):
            for op in users:
                erase_op(op)
            if alloc.parent is not None and not array.value.uses:
                erase_op(alloc)


def free_after(kernel: Kernel) -> None:
    """A kernel stands at its last op, by when an input of its first may have been freed."""
    last = kernel.ops[-1]
    for tensor in kernel.reads:
        for op in list(_users_of(tensor.array.value)):
            is_beside = isinstance(op, memref.DeallocOp) and op.parent is last.parent
            if is_beside and op.is_before_in_block(last):
                op.detach()
                Rewriter.insert_op(op, InsertPoint.after(last))
