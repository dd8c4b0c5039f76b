"""Kernels, their scratch memory, and the ops by which subcores find and wait for each other."""

from abc import ABC
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, NoneAttr, StringAttr, i32
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator, Pure
from xdsl.utils.hints import isa

from tilewright.dialects.architecture import ARCH_ATTRIBUTE, architecture_of
from tilewright.dialects.checked_op import op_named
from tilewright.dialects.memrefs import element_type_of, memref_type, name_of, static_shape
from tilewright.dialects.sparsecore.base import SparseCoreOp
from tilewright.dialects.sparsecore.placement import check_placement
from tilewright.dialects.sparsecore.types import SemaphoresType, bytes_in, shape_of, space_of
from tilewright.dialects.upstream.syntax import parse_arguments, parse_block
from tilewright.hardware.architectures import generation_named
from tilewright.hardware.sparsecore.generations import DEFAULT_GENERATION, GENERATIONS, Generation
from tilewright.hardware.sparsecore.memories import (
    Space,
    check_smem_capacity,
    check_space,
    check_vmem_capacity,
    share_of,
)
from tilewright.hardware.sparsecore.meshes import Mesh, MeshAxis
from tilewright.support.diagnostics import TilewrightError, one_of
from tilewright.support.locations import blaming

PARALLEL = "sparsecore.parallel"
"""An attribute by which an `scf.for` in a kernel promises that its iterations are independent."""

ATOMIC = "sparsecore.atomic"
"""An attribute for a load or a store that such iterations may share, as they may an add."""

_MESHES = ("scalar", "vector")


def generation_of(op: Operation) -> Generation:
    """The generation that the module records, or the default one if it records none."""
    root = op.get_toplevel_object()
    is_recorded = isinstance(root, Operation) and ARCH_ATTRIBUTE in root.attributes
    return generation_named(architecture_of(op), GENERATIONS) if is_recorded else DEFAULT_GENERATION


def kernel_around(op: Operation) -> "KernelOp | None":
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, KernelOp):
        parent = parent.parent_op()
    return parent


def kernel_of(op: Operation) -> "KernelOp":
    if (kernel := kernel_around(op)) is None:
        raise TilewrightError("is outside a kernel, expected a sparsecore.kernel around it")
    return kernel


def check_on_vector_subcore(op: Operation) -> None:
    if not kernel_of(op).mesh.is_vector:
        raise TilewrightError("is on a scalar subcore, expected a vector kernel")


def check_subscripts(ref: SSAValue, indices: Sequence[SSAValue]) -> None:
    if len(indices) != (rank := len(shape_of(ref))):
        raise TilewrightError(f"has {len(indices)} subscripts for {ref.type}, expected {rank}")


def axis_named(name: str, mesh: Mesh) -> MeshAxis:
    if name not in mesh.axes:
        raise TilewrightError(f"names the axis '{name}', expected {one_of(mesh.axes)} on this mesh")
    return MeshAxis(name)


class ScopeOp(SparseCoreOp, ABC):
    """An op that holds on-chip buffers while its body runs."""

    body = region_def("single_block")

    traits = traits_def(NoTerminator())

    @property
    def buffers(self) -> Sequence[SSAValue]:
        return self.body.block.args

    def own_bytes(self, space: Space) -> int:
        return bytes_in(space, (buffer.type for buffer in self.buffers))

    def check_buffers(self, *spaces: Space) -> None:
        for buffer in self.buffers:
            if isinstance(buffer.type, SemaphoresType):
                continue
            if not isa(buffer.type, MemRefType) or not isinstance(buffer.type.layout, NoneAttr):
                raise TilewrightError(
                    f"declares {buffer.type}, expected semaphores or a memref with no layout"
                )
            static_shape(buffer.type)
            element_type_of(buffer.type.element_type)
            check_space(name_of(buffer), space_of(buffer), *spaces)


def _live_bytes(op: Operation | None, space: Space) -> int:
    """What a memory holds at `op`, or inside it if it is a scope."""
    total = 0
    while op is not None:
        total += op.own_bytes(space) if isinstance(op, ScopeOp) else 0
        op = op.parent_op()
    return total


def live_vmem_bytes(op: Operation) -> int:
    """Of one subcore, with its share of shared VMEM."""
    return _live_bytes(op, Space.VMEM) + share_of(_live_bytes(op, Space.SHARED), generation_of(op))


class ScratchOp(ScopeOp, ABC):
    """A scope written `scratch(%name: type, ...) attributes {...} { body }`."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        scratch = parse_arguments(parser) if parser.parse_optional_keyword("scratch") else []
        entries = parser.parse_optional_attr_dict_with_keyword()
        op = cls.from_dictionary([], entries.data if entries else {})
        op.add_region(parse_block(parser, scratch))
        return op

    def print(self, printer: Printer) -> None:
        if self.buffers:
            printer.print_string(" scratch")
            with printer.in_parens():
                printer.print_list(self.body.block.args, printer.print_block_argument)
        shown = {name: value for name, value in self.properties.items() if name != "subcore_kind"}
        printer.print_op_attributes(shown | self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)


@op_named("sparsecore.kernel")
class KernelOp(ScratchOp):
    """Runs its body on every member of a mesh of `scalar` or `vector` subcores.

    A scalar mesh has one subcore in each core, and the axis `core`. A vector mesh also has the
    axis `subcore`. The mesh is the whole device, unless `num_cores` or `num_subcores` asks for
    less. The body may use the HBM arrays and the scalars around it.

    Each subcore has its own scratch, which starts unwritten; a buffer in `"vmem_shared"` is one
    for each core. Vectors are loaded from and stored to `"vmem"`, and scalars `"smem"`. Only
    copies reach HBM and shared VMEM. A scalar subcore has neither vectors nor VMEM. A vector has
    elements of at most 32 bits, and any shape: it stands for as many registers as it fills.

    ```mlir
    func.func @copy(%x: memref<16xi32>, %y: memref<16xi32>) {
      sparsecore.kernel scalar scratch(%row: memref<16xi32, "smem">) attributes {num_cores = 1} {
        sparsecore.sync_copy %x to %row
        sparsecore.sync_copy %row to %y
      }
      return
    }
    ```
    """

    subcore_kind = prop_def(StringAttr)
    num_cores = opt_prop_def(IntegerAttr)
    num_subcores = opt_prop_def(IntegerAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if (kind := parser.parse_optional_keyword_in(_MESHES)) is None:
            parser.raise_error(f"expected the kind of subcore: {one_of(_MESHES)}")
        op = super().parse(parser)
        op.subcore_kind = StringAttr(kind)
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.subcore_kind.data}")
        super().print(printer)

    @property
    def mesh(self) -> Mesh:
        """The ops inside are verified first and ask for it, so it checks itself."""
        with blaming(self):
            generation, kind = generation_of(self), self.properties.get("subcore_kind")
            if not isinstance(kind, StringAttr) or kind.data not in _MESHES:
                raise TilewrightError(f"has the subcore_kind {kind}, expected {one_of(_MESHES)}")
            cores = self._count("num_cores", generation.cores)
            if kind.data == "vector":
                return Mesh(cores, self._count("num_subcores", generation.subcores))
            if "num_subcores" in self.properties:
                raise TilewrightError("has num_subcores, expected none on a scalar mesh")
            return Mesh(cores, None)

    def _count(self, name: str, most: int) -> int:
        if (given := self.properties.get(name)) is None:
            return most
        found = given.value.data if isa(given, IntegerAttr) else given
        if not isinstance(found, int) or not 1 <= found <= most:
            raise TilewrightError(
                f"has {name} = {found}, expected 1 to {most} on {generation_of(self)}"
            )
        return found

    def check(self) -> None:
        if kernel_around(self) is not None:
            raise TilewrightError("is inside another kernel, expected it in a function")
        self.check_buffers(Space.VMEM, Space.SHARED, Space.SMEM)
        is_vector, generation = self.mesh.is_vector, generation_of(self)
        for op in self.walk():
            with blaming(op):
                if isinstance(op, ScopeOp):
                    _check_scope(op, is_vector, generation)
                if op is not self:
                    check_placement(op, self, is_vector)


def _check_scope(op: ScopeOp, is_vector: bool, generation: Generation) -> None:
    for buffer in op.buffers:
        if not is_vector and isa(buffer.type, MemRefType):
            reason = "a scalar subcore has no other memory"
            check_space(name_of(buffer), space_of(buffer), Space.SMEM, reason=reason)
    share = share_of(_live_bytes(op, Space.SHARED), generation)
    check_vmem_capacity(live_vmem_bytes(op), generation, share)
    check_smem_capacity(_live_bytes(op, Space.SMEM))


@op_named("sparsecore.scoped")
class ScopedOp(ScratchOp):
    """Runs its body with more scratch, which is given back afterwards.

    The scratch starts unwritten each time. Every copy that touches it must be waited for inside.

    ```mlir
    func.func @stage(%x: memref<64xf32>) {
      sparsecore.kernel vector {
        sparsecore.scoped scratch(%staged: memref<64xf32, "vmem">) {
          sparsecore.sync_copy %x to %staged
        }
      }
      return
    }
    ```
    """

    def check(self) -> None:
        kernel_of(self)
        self.check_buffers(Space.VMEM, Space.SMEM)


class AxisOp(SparseCoreOp, ABC):
    axis_name = prop_def(StringAttr)
    result = result_def(IndexType)

    traits = traits_def(Pure())

    @property
    def axis(self) -> MeshAxis:
        return axis_named(self.axis_name.data, kernel_of(self).mesh)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = StringAttr(parser.parse_identifier())
        entries = parser.parse_optional_attr_dict() | {"axis_name": name}
        return cls.from_dictionary([], entries, [IndexType()])

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.axis_name.data}")
        self.print_dictionary(printer, ["axis_name"])

    def check(self) -> None:
        axis_named(self.axis_name.data, kernel_of(self).mesh)


@op_named("sparsecore.axis_index")
class AxisIndexOp(AxisOp):
    """This subcore's place along the mesh axis `core` or `subcore`, as an `index`.

    ```mlir
    sparsecore.kernel vector {
      %subcore = sparsecore.axis_index subcore
    }
    ```
    """


@op_named("sparsecore.axis_size")
class AxisSizeOp(AxisOp):
    """The length of a mesh axis, as an `index`. With it, one kernel serves every generation.

    ```mlir
    sparsecore.kernel scalar {
      %cores = sparsecore.axis_size core
    }
    ```
    """


@op_named("sparsecore.barrier")
class BarrierOp(SparseCoreOp):
    """Waits until every vector subcore of this core has reached a barrier.

    Copies that were waited for before it are then visible to them all. Nothing orders two cores.

    ```mlir
    sparsecore.kernel vector {
      sparsecore.barrier
    }
    ```
    """

    def check(self) -> None:
        check_on_vector_subcore(self)


@op_named("sparsecore.fetch_and_add")
class FetchAndAddOp(SparseCoreOp):
    """Adds to an `i32` in the SMEM of a subcore of this core, at once, and returns the old value.

    `ref` is scratch of the kernel itself, and stands for that subcore's buffer of the same name.

    ```mlir
    sparsecore.kernel vector scratch(%counter: memref<1xi32, "smem">) {
      %c0 = arith.constant 0 : index
      %one = arith.constant 1 : i32
      %ticket = sparsecore.fetch_and_add %one, %counter[%c0] on %c0 -> i32
    }
    ```
    """

    value = operand_def(i32)
    ref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    subcore = operand_def(IndexType)
    result = result_def(i32)

    def check(self) -> None:
        check_on_vector_subcore(self)
        check_space(name_of(self.ref), space_of(self.ref), Space.SMEM)
        check_subscripts(self.ref, self.indices)
        if self.ref not in kernel_of(self).buffers:
            raise TilewrightError(f"adds to {name_of(self.ref)}, expected the kernel's own scratch")
        if (found := memref_type(self.ref).element_type) != i32:
            raise TilewrightError(f"adds to {found}, expected i32")
