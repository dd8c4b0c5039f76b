"""The ops that hold a kernel: on values, or in bundles."""

from abc import ABC
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import IsolatedFromAbove, NoTerminator

from tilewright.dialects.architecture import ARCH_ATTRIBUTE
from tilewright.dialects.checked_op import CheckedOp, op_named
from tilewright.dialects.memrefs import attribute_of, element_type_of, memref_type
from tilewright.dialects.xdna.base import RegisterType, ValueOp
from tilewright.dialects.xdna.bundles import check_children, check_code
from tilewright.hardware.element_types import ElementType
from tilewright.hardware.xdna.buffers import (
    Bindings,
    bind_product,
    buffers_of,
    check_bindings,
    format_bindings,
    parse_bindings,
)
from tilewright.hardware.xdna.core import ARCHITECTURE, INPUT_TYPE, OUTPUT_TYPES
from tilewright.hardware.xdna.registers import ARGUMENTS
from tilewright.support.diagnostics import TilewrightError, one_of

OVERWRITES = {name: f"xdna.overwrites_{name}" for name in ("in0", "in1")}
"""The attributes that mark a kernel which uses an input's place in L1 for something else."""

ARGUMENT_TYPES = tuple(RegisterType(register.kind) for register in ARGUMENTS)


def check_architecture(op: Operation) -> None:
    """A module that has no record of its architecture may be for any."""
    top = op.get_toplevel_object()
    record = top.attributes.get(ARCH_ATTRIBUTE) if isinstance(top, ModuleOp) else None
    if isinstance(record, StringAttr) and record.data != ARCHITECTURE:
        raise TilewrightError(f"is in a module for {record.data}, expected {ARCHITECTURE}")


def check_matrices(types: Sequence[MemRefType], bindings: Bindings) -> None:
    """Checks in0, in1 and out, so far as their sizes are static."""
    for name, found, allowed in zip(
        ("in0", "in1", "out"), types, ([INPUT_TYPE], [INPUT_TYPE], OUTPUT_TYPES), strict=True
    ):
        if found.get_num_dims() != 2 or str(found.element_type) not in map(str, allowed):
            raise TilewrightError(f"has {found} as {name}, expected a matrix of {one_of(allowed)}")
    sizes = product_sizes(*(found.get_shape() for found in types))
    if DYNAMIC_INDEX not in sizes:
        bind_product(*sizes, element_type_of(types[2].element_type), bindings)


def product_sizes(*shapes: Sequence[int]) -> tuple[int, int, int]:
    """M, N and K, from the shapes of in0, in1 and out."""
    (m, k), (other_k, n), (other_m, other_n) = shapes
    pairs = {"M": (m, other_m), "N": (n, other_n), "K": (k, other_k)}
    for name, pair in pairs.items():
        if len(set(pair) - {DYNAMIC_INDEX}) > 1:
            raise TilewrightError(
                f"has both {pair[0]} and {pair[1]} for {name}, "
                "expected in0 as [M, K], in1 as [K, N] and out as [M, N]"
            )
    m, n, k = (pair[pair[0] == DYNAMIC_INDEX] for pair in pairs.values())
    return m, n, k


class CoreOp(CheckedOp, ABC):
    """Runs its body on one core, with buffers in L1."""

    bind = opt_prop_def(ArrayAttr[StringAttr])
    body = region_def("single_block")

    traits = traits_def(NoTerminator(), IsolatedFromAbove())

    @property
    def bindings(self) -> Bindings:
        return parse_bindings(text.data for text in self.bind or ())


def _bind_property(bindings: Bindings | None) -> dict[str, Attribute]:
    return {"bind": ArrayAttr(map(StringAttr, format_bindings(bindings)))} if bindings else {}


class LaunchOp(CoreOp, ABC):
    """Moves three matrices into L1, runs its body, and moves the third back."""

    in0 = operand_def(MemRefType)
    in1 = operand_def(MemRefType)
    out = opt_operand_def(MemRefType)
    result = opt_result_def(MemRefType)
    zeroed = opt_prop_def(UnitAttr)

    assembly_format = (
        "`ins` `(` $in0 `,` $in1 `:` type($in0) `,` type($in1) `)` "
        "(`outs` `(` $out^ `:` type($out) `)`)? (`zeroed` $zeroed^)? "
        "(`->` type($result)^)? (`bind` $bind^)? attr-dict-with-keyword $body"
    )

    @classmethod
    def of(
        cls,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        body: Block,
        is_zeroed: bool = False,
        bindings: Bindings | None = None,
    ) -> Self:
        zeroed = {"zeroed": UnitAttr()} if is_zeroed and not result_types else {}
        return cls.create(
            operands=operands,
            result_types=result_types,
            properties=_bind_property(bindings) | zeroed,
            regions=[Region(body)],
        )

    @property
    def starts_at_zero(self) -> bool:
        return self.out is None or self.zeroed is not None

    @property
    def sizes(self) -> tuple[int, int, int]:
        """M, N and K, any of which may be dynamic."""
        return product_sizes(*(found.get_shape() for found in self.matrix_types))

    @property
    def matrix_types(self) -> list[MemRefType]:
        return [memref_type(value) for value in (*self.operands, *self.results)]

    @property
    def output_type(self) -> ElementType:
        return element_type_of(self.matrix_types[2].element_type)

    def check(self) -> None:
        check_architecture(self)
        if (self.out is None) == (self.result is None):
            raise TilewrightError("expected either outs or a result")
        check_matrices(self.matrix_types, self.bindings)


@op_named("xdna.kernel")
class KernelOp(LaunchOp):
    """Runs ops on values, in order, on matrices that it moves into L1.

    in0 is `[M, K]` and in1 `[K, N]`, both bf16; out is `[M, N]`, bf16 or f32. They lie in L1 as
    row-major grids of row-major 8x8 tiles, padded with zeros, and must fit its 64 KiB together.
    The block's arguments point to them. The matrix in `outs` is moved in and back. With `zeroed`,
    or with a result in its place, out starts as zeros. `bind` gives them
    [other types and layouts](../xdna.md#buffers) in L1, as in `bind ["p0=bfp16@row-panels-2"]`.

    ```mlir
    func.func @copy(%a: memref<4x8xbf16>, %b: memref<8x8xbf16>, %c: memref<4x8xbf16>) {
      xdna.kernel ins(%a, %b : memref<4x8xbf16>, memref<8x8xbf16>) outs(%c : memref<4x8xbf16>) {
      ^bb0(%in0: !xdna.reg<p>, %in1: !xdna.reg<p>, %out: !xdna.reg<p>):
        %rows = xdna.vld [%in0] : x
        xdna.vst %rows, [%out]
      }
      return
    }
    ```
    """

    def check(self) -> None:
        super().check()
        if tuple(self.body.block.arg_types) != ARGUMENT_TYPES:
            raise TilewrightError(f"expected three block arguments of {ARGUMENT_TYPES[0]}")
        check_children(self, ValueOp, "the xdna ops on values")


@op_named("xdna.program")
class ProgramOp(LaunchOp):
    """Runs one bundle a cycle, until five bundles after its `ret`.

    Its matrices are those of `xdna.kernel`, and their addresses arrive in `p0`, `p1` and `p2`.
    There are no interlocks: a read that comes before a result has landed sees the old value.

    ```mlir
    func.func @zeros(%a: memref<?x?xbf16>, %b: memref<?x?xbf16>) -> memref<?x?xbf16> {
      %c = xdna.program ins(%a, %b : memref<?x?xbf16>, memref<?x?xbf16>) -> memref<?x?xbf16> {
        xdna.bundle { xdna.issue "ret lr" }
        xdna.bundle {}
        xdna.bundle {}
        xdna.bundle {}
        xdna.bundle {}
        xdna.bundle {}
      }
      return %c : memref<?x?xbf16>
    }
    ```
    """

    def check(self) -> None:
        super().check()
        check_code(self)


@op_named("xdna.routine")
class RoutineOp(CoreOp):
    """Runs bundles as `xdna.program` does, on any buffers, and is not taken for a product.

    `bind` says [what each argument register holds](../xdna.md#buffers). There is an operand for
    each buffer, in the order of the pointers. All move into L1, and those that are stored to move
    back.

    ```mlir
    func.func @nothing(%x: memref<64xbf16>) {
      xdna.routine(%x : memref<64xbf16>) bind ["p0=64xbf16", "r0=2"] {
        xdna.bundle { xdna.issue "ret lr" }
        xdna.bundle {}
        xdna.bundle {}
        xdna.bundle {}
        xdna.bundle {}
        xdna.bundle {}
      }
      return
    }
    ```
    """

    buffers = var_operand_def(MemRefType)

    assembly_format = (
        "`(` ($buffers^ `:` type($buffers))? `)` (`bind` $bind^)? attr-dict-with-keyword $body"
    )

    @classmethod
    def of(cls, operands: Sequence[SSAValue], body: Block, bindings: Bindings) -> Self:
        return cls.create(
            operands=operands, properties=_bind_property(bindings), regions=[Region(body)]
        )

    def check(self) -> None:
        check_architecture(self)
        check_bindings(bindings := self.bindings)
        expected = ", ".join(map(str, buffer_types(bindings)))
        if (found := ", ".join(map(str, self.operand_types))) != expected:
            raise TilewrightError(f"has operands of ({found}), expected ({expected}) as it binds")
        check_code(self)


def buffer_types(bindings: Bindings) -> list[MemRefType]:
    buffers = buffers_of(bindings).values()
    return [MemRefType(attribute_of(found.element_type), found.shape) for found in buffers]
