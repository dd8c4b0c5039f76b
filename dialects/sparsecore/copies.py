"""Copies between memories, plain and indirect, and views of a buffer as another type."""

from abc import ABC
from collections.abc import Sequence

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    BoolAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    VectorType,
    i32,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.hints import isa

from tilewright.dialects.checked_op import op_named
from tilewright.dialects.memrefs import memref_type, name_of
from tilewright.dialects.sparsecore.base import SparseCoreOp
from tilewright.dialects.sparsecore.kernels import check_on_vector_subcore, kernel_of
from tilewright.dialects.sparsecore.types import (
    SemaphoresType,
    elements_of,
    shape_of,
    show_shape,
    size_in_bytes,
    space_of,
)
from tilewright.dialects.upstream.verifiers.shapes import agree, sizes_of
from tilewright.hardware.sparsecore.generations import WORD_BYTES
from tilewright.hardware.sparsecore.memories import TABLE_SPACES, Space, check_space
from tilewright.support.diagnostics import TilewrightError

_I32_RANGE = range(-(2**31), 2**31)
_ADDS_OUTWARDS = Space.VMEM, Space.SHARED


def check_same_shape(src: Sequence[int], dst: Sequence[int]) -> None:
    """The indexed side of an indirect copy counts as having one row for each index."""
    if not agree(sizes_of(src), sizes_of(dst)):
        raise TilewrightError(f"copies {show_shape(src)} to {show_shape(dst)}, expected one shape")


class SemaphoreOp(SparseCoreOp, ABC):
    semaphores = operand_def(SemaphoresType)
    slot = opt_operand_def(IndexType)

    @property
    def semaphore_count(self) -> int:
        assert isinstance(self.semaphores.type, SemaphoresType)
        return self.semaphores.type.count.data

    def check(self) -> None:
        kernel_of(self)
        if self.slot is None and (count := self.semaphore_count) != 1:
            raise TilewrightError(f"uses {count} semaphores, expected a subscript that picks one")


class CopyOp(SparseCoreOp, ABC):
    src = operand_def(MemRefType)
    src_indices = opt_operand_def(MemRefType | VectorType)
    dst = operand_def(MemRefType)
    dst_indices = opt_operand_def(MemRefType | VectorType)

    add = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))
    ignored_value = opt_prop_def(IntegerAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def indices(self) -> SSAValue | None:
        return self.src_indices or self.dst_indices

    @property
    def is_gather(self) -> bool:
        return self.src_indices is not None

    @property
    def ignored(self) -> int | None:
        return None if self.ignored_value is None else self.ignored_value.value.data

    def check(self) -> None:
        kernel_of(self)
        if elements_of(self.src) is not elements_of(self.dst):
            raise TilewrightError(
                f"copies {elements_of(self.src)} to {elements_of(self.dst)}, expected one type"
            )
        if self.add and self.dst_indices is None:
            self._check_add()
        if self.indices is not None:
            self._check_indirect(self.indices)
        elif self.ignored is not None:
            raise TilewrightError("has ignored_value, expected it only on a gather or a scatter")
        else:
            check_same_shape(shape_of(self.src), shape_of(self.dst))

    def _check_add(self) -> None:
        """For any copy but a scatter."""
        ends = space_of(self.src), space_of(self.dst)
        if not (ends[0] in TABLE_SPACES and ends[1] is Space.VMEM) and ends != _ADDS_OUTWARDS:
            raise TilewrightError(
                f"adds from {ends[0]} to {ends[1]}, expected a scatter, or a copy from HBM to VMEM "
                "or between VMEM and shared VMEM"
            )
        if (found := elements_of(self.src)).size != WORD_BYTES:
            raise TilewrightError(f"adds {found}, expected 32-bit elements")

    def _check_indirect(self, indices: SSAValue) -> None:
        check_on_vector_subcore(self)
        if self.src_indices is not None and self.dst_indices is not None:
            raise TilewrightError("has indices on both sides, expected a gather or a scatter")
        table, rows = (self.src, self.dst) if self.is_gather else (self.dst, self.src)
        check_space(f"the indexed {name_of(table)}", space_of(table), *TABLE_SPACES)
        check_space(name_of(rows), space_of(rows), Space.VMEM)
        listed = indices.type
        assert isa(listed, MemRefType | VectorType)
        if listed.get_num_dims() != 1 or listed.element_type != i32:
            raise TilewrightError(f"has indices of type {listed}, expected one dimension of i32")
        if isa(listed, MemRefType):
            check_space("its indices", space_of(indices), Space.VMEM)
        if not shape_of(table):
            raise TilewrightError(f"indexes {table.type}, expected at least one dimension")
        shapes = (*listed.get_shape(), *shape_of(table)[1:]), shape_of(rows)
        check_same_shape(*(shapes if self.is_gather else shapes[::-1]))
        if self.ignored is not None and self.ignored not in _I32_RANGE:
            raise TilewrightError(f"ignores {self.ignored}, expected a value that i32 holds")


@op_named("sparsecore.sync_copy")
class SyncCopyOp(CopyOp):
    """Copies `src` to `dst`, which have one shape and element type, and waits for the copy.

    | Written | Meaning |
    |---|---|
    | `%src to %dst` | `dst[...] = src` |
    | `%src[%idx] to %dst` | A gather: `dst[j] = src[idx[j]]` |
    | `%src to %dst[%idx]` | A scatter: `dst[idx[j]] = src[j]` |
    | `%src to %dst[%idx] {add = true}` | `numpy.add.at(dst, idx, src)` |
    | Any other with `{add = true}` | `dst += ...`, into VMEM, or from there into shared VMEM |

    The indices are one dimension of `i32`, as a vector or in VMEM. Those equal to `ignored_value`
    are left out. The indexed side is in HBM or shared VMEM, and the other in VMEM. A scatter may
    repeat an index only with equal rows.

    An indirect copy moves only 32-bit elements. `sparsecore-lower-pipeline` and the interpreter
    check that, and the verifier does not, so that a narrower gather can exist until it is packed.

    ```mlir
    func.func @look_up(%table: memref<1000x64xf32>, %ids: memref<8xi32>) {
      sparsecore.kernel vector
          scratch(%idx: memref<8xi32, "vmem">, %rows: memref<8x64xf32, "vmem">) {
        sparsecore.sync_copy %ids to %idx
        sparsecore.sync_copy %table[%idx] to %rows {ignored_value = -1}
      }
      return
    }
    ```
    """


@op_named("sparsecore.async_copy")
class AsyncCopyOp(CopyOp, SemaphoreOp):
    """Starts any copy that `sync_copy` can make. It signals a semaphore when it ends.

    Until it has been waited for, nothing may touch `dst`, or write to `src` or the indices.

    ```mlir
    func.func @fetch(%x: memref<16xi32>) {
      sparsecore.kernel scalar
          scratch(%row: memref<16xi32, "smem">, %done: !sparsecore.semaphores<1>) {
        sparsecore.async_copy %x to %row signal %done
        sparsecore.wait %done
      }
      return
    }
    ```
    """

    def check(self) -> None:
        CopyOp.check(self)
        SemaphoreOp.check(self)


@op_named("sparsecore.wait")
class WaitOp(SemaphoreOp):
    """Waits for one signal of a semaphore, which can then be used again.

    Copies end in any order. So if several signal one semaphore, none is known to have ended until
    there have been as many waits.

    ```mlir
    func.func @fetch(%x: memref<16xi32>, %slot: index) {
      sparsecore.kernel vector
          scratch(%row: memref<16xi32, "vmem">, %done: !sparsecore.semaphores<2>) {
        sparsecore.async_copy %x to %row signal %done[%slot]
        sparsecore.wait %done[%slot]
      }
      return
    }
    ```
    """


@op_named("sparsecore.wait_bytes")
class WaitBytesOp(SemaphoreOp):
    """Waits until a semaphore has been signalled as many bytes as `like` holds, as Pallas does.

    So one wait can end several copies, and several waits one. None of them is known to have ended
    until all their bytes have been waited for. An indirect copy signals those of its side in VMEM.

    ```mlir
    func.func @fetch(%x: memref<16xi32>) {
      sparsecore.kernel vector
          scratch(%row: memref<16xi32, "vmem">, %done: !sparsecore.semaphores<1>) {
        sparsecore.async_copy %x to %row signal %done
        sparsecore.wait_bytes %row signal %done
      }
      return
    }
    ```
    """

    like = operand_def(MemRefType)


@op_named("sparsecore.view")
class ViewOp(SparseCoreOp):
    """The bytes of a contiguous memref in another shape and type, as NumPy's `view` and `reshape`.

    The result's first dimension may be dynamic, and is then whatever the bytes fill. The source
    must start at a multiple of the new element's size. This op may stand outside a kernel.

    ```mlir
    func.func @pairs(%table: memref<4096x128xbf16>) {
      %packed = sparsecore.view %table -> memref<2048x128xi32>
      return
    }
    ```
    """

    source = operand_def(MemRefType)
    result = result_def(MemRefType)

    traits = traits_def(Pure())

    def check(self) -> None:
        source, result = memref_type(self.source), memref_type(self.result)
        check_space("its result", space_of(self.result), space_of(self.source))
        if not isinstance(result.layout, NoneAttr) or DYNAMIC_INDEX in result.get_shape()[1:]:
            raise TilewrightError(
                f"has the result {result}, expected no layout, and only the first size dynamic"
            )
        sizes = size_in_bytes(source), size_in_bytes(result)
        if DYNAMIC_INDEX not in (*source.get_shape(), *result.get_shape()) and len(set(sizes)) > 1:
            raise TilewrightError(f"views {sizes[0]} bytes as {sizes[1]}, expected as many")
