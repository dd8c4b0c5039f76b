"""The `memref` dialect, with MLIR's syntax and the ops that xDSL lacks."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    AffineMapAttr,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
    UnrankedMemRefType,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    RangeOf,
    RangeVarConstraint,
    VarConstraint,
    base,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, NoMemoryEffect
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from tilewright.dialects.checked_op import op_named
from tilewright.dialects.upstream.dense import print_elements
from tilewright.dialects.upstream.dma import MemRefDmaStartOp, MemRefDmaWaitOp
from tilewright.dialects.upstream.extension import amended, extended, subclass, with_syntax
from tilewright.dialects.upstream.syntax import (
    OptionalOutputShape,
    parse_attributes_and_type,
    parse_conversion,
    parse_indices,
    print_conversion,
    print_parts,
)
from tilewright.support.diagnostics import one_of

ATOMIC_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
"""In the order of their numbers in MLIR 22's generic form."""

ANY_MEMREF = MemRefType | UnrankedMemRefType
_OLD_ATOMIC_KINDS = {"maxf": "maximumf", "minf": "minimumf"}


def parse_atomic_kind(parser: Parser) -> IntegerAttr:
    position, name = parser.pos, parser.parse_identifier_or_str_literal()
    if (name := _OLD_ATOMIC_KINDS.get(name, name)) not in ATOMIC_KINDS:
        parser.raise_error(f"found '{name}', expected {one_of(ATOMIC_KINDS)}", position)
    return IntegerAttr(ATOMIC_KINDS.index(name), i64)


def _parse_element(parser: Parser) -> tuple[UnresolvedOperand, list[SSAValue]]:
    """Parses `%memref[%i, %j]`."""
    return parser.parse_unresolved_operand(), parse_indices(parser, parser.Delimiter.SQUARE)


class AtomicRMWOp(memref.AtomicRMWOp):
    def verify_(self) -> None:
        super().verify_()
        if self.kind.value.data not in range(len(ATOMIC_KINDS)):
            raise VerifyException(f"has the unknown kind {self.kind.value.data}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind, value = parse_atomic_kind(parser), parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        array, indices = _parse_element(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        position, signature = parser.pos, parser.parse_function_type()
        operands = parser.resolve_operands([value, array], signature.inputs.data, position)
        return cls.create(
            operands=[*operands, *indices],
            result_types=signature.outputs.data,
            properties={"kind": kind},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        print_parts(printer, f" {ATOMIC_KINDS[self.kind.value.data]} ", self.value, ", ")
        print_parts(printer, self.memref, "[", self.indices, "]", self.attributes, " : ")
        printer.print_function_type([self.value.type, self.memref.type], self.result_types)


def _parse_initial_value(parser: Parser, tensor: TensorType) -> Attribute:
    match parser.parse_keyword_in(("dense", "dense_resource", "uninitialized")):
        case "dense":
            return DenseIntOrFPElementsAttr.parse_with_type(parser, tensor)
        case "dense_resource":
            resources = parser.ctx.get_dialect("builtin").get_interface(OpAsmDialectInterface)
            assert resources is not None
            with parser.in_angle_brackets():
                handle = parser._parse_dialect_resource_handle("builtin", resources)  # pyright: ignore[reportPrivateUsage]
            return DenseResourceAttr.from_params(handle, tensor)
        case _:
            return UnitAttr()


class GlobalOp(memref.GlobalOp):
    """The stock op needs a visibility and an initial value, which MLIR does not."""

    def verify_(self) -> None:
        given = self.properties
        self.properties = {
            "sym_visibility": StringAttr("public"),
            "initial_value": UnitAttr(),
        } | given
        if isinstance(given.get("initial_value"), DenseResourceAttr):
            self.properties["initial_value"] = UnitAttr()
        try:
            super().verify_()
        finally:
            self.properties = given

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if (visibility := parser.parse_optional_str_literal()) is not None:
            properties["sym_visibility"] = StringAttr(visibility)
        if parser.parse_optional_keyword("constant"):
            properties["constant"] = UnitAttr()
        properties["sym_name"] = parser.parse_symbol_name()
        parser.parse_punctuation(":")
        position, declared = parser.pos, parser.parse_type()
        if not isa(declared, MemRefType) or not declared.has_static_shape():
            parser.raise_error(f"found {declared}, expected a memref of static shape", position)
        properties["type"] = declared
        if parser.parse_optional_punctuation("="):
            tensor = TensorType(declared.element_type, declared.shape)
            properties["initial_value"] = _parse_initial_value(parser, tensor)
        attributes = parser.parse_optional_attr_dict()
        if "alignment" in attributes:
            properties["alignment"] = attributes.pop("alignment")
        return cls.create(properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        if "sym_visibility" in self.properties:
            printer.print_string(f" {self.sym_visibility}")
        printer.print_string(" " if self.constant is None else " constant ")
        printer.print_symbol_name(self.sym_name)
        printer.print_string(f" : {self.type}")
        if isa(value := self.properties.get("initial_value"), DenseIntOrFPElementsAttr):
            printer.print_string(" = ")
            print_elements(printer, value)
        elif isinstance(value, DenseResourceAttr):
            printer.print_string(" = ")
            value.print_without_type(printer)
        elif value is not None:
            printer.print_string(" = uninitialized")
        alignment = {} if self.alignment is None else {"alignment": self.alignment}
        printer.print_op_attributes(alignment | self.attributes)


class PrefetchBase(IRDLOperation, ABC):
    """The part after the subscripts: `, read, locality<3>, data : memref<...>`."""

    isWrite = prop_def(BoolAttr)
    localityHint = prop_def(IntegerAttr)
    isDataCache = prop_def(BoolAttr)

    def verify_(self) -> None:
        if (locality := self.localityHint.value.data) not in range(4):
            raise VerifyException(f"has the locality {locality}, expected 0 to 3")

    @classmethod
    def parse_hints(
        cls, parser: Parser, array: UnresolvedOperand, indices: Sequence[SSAValue]
    ) -> Self:
        parser.parse_punctuation(",")
        is_write = parser.parse_keyword_in(("read", "write")) == "write"
        parser.parse_punctuation(",")
        parser.parse_keyword("locality")
        with parser.in_angle_brackets():
            locality = parser.parse_integer()
        parser.parse_punctuation(",")
        is_data = parser.parse_keyword_in(("data", "instr")) == "data"
        attributes, array_type = parse_attributes_and_type(parser)
        return cls.create(
            operands=[parser.resolve_operand(array, array_type), *indices],
            properties={
                "isWrite": BoolAttr.from_bool(is_write),
                "localityHint": IntegerAttr(locality, i32),
                "isDataCache": BoolAttr.from_bool(is_data),
            },
            attributes=attributes,
        )

    def print_hints(self, printer: Printer) -> None:
        access, cache = "write" if self.isWrite else "read", "data" if self.isDataCache else "instr"
        printer.print_string(f", {access}, locality<{self.localityHint.value.data}>, {cache}")
        print_parts(printer, self.attributes, " : ", self.operands[0].type)


@op_named("memref.prefetch")
class PrefetchOp(PrefetchBase):
    """Hints that an element will be needed. It changes no value.

    ```mlir
    func.func @hint(%a: memref<8xf32>, %i: index) {
      memref.prefetch %a[%i], write, locality<1>, data : memref<8xf32>
      return
    }
    ```
    """

    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_hints(parser, *_parse_element(parser))

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.memref, "[", self.indices, "]")
        self.print_hints(printer)


@op_named("memref.transpose")
class TransposeOp(IRDLOperation):
    """A view with its dimensions permuted. It moves no data.

    ```mlir
    func.func @flip(%a: memref<4x8xf32>) {
      %t = memref.transpose %a (i, j) -> (j, i)
        : memref<4x8xf32> to memref<8x4xf32, strided<[1, 8]>>
      return
    }
    ```
    """

    source = operand_def(MemRefType)
    result = result_def(MemRefType)
    permutation = prop_def(AffineMapAttr)

    traits = traits_def(NoMemoryEffect())

    def verify_(self) -> None:
        order, rank = self.permutation.data, self.result.type.get_num_dims()
        if not order.is_projected_permutation() or {order.num_dims, len(order.results)} != {rank}:
            raise VerifyException(f"has the map {order}, expected a permutation of {rank}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, permutation = parser.parse_unresolved_operand(), parser.parse_affine_map()
        return parse_conversion(cls, parser, source, {"permutation": AffineMapAttr(permutation)})

    def print(self, printer: Printer) -> None:
        print_conversion(printer, self, f" {self.permutation.data}")


@op_named("memref.reshape")
class ReshapeOp(IRDLOperation):
    """A view of contiguous memory, with the shape that a second memref holds.

    ```mlir
    func.func @flatten(%a: memref<4x8xf32>, %shape: memref<1xindex>) {
      %flat = memref.reshape %a(%shape) : (memref<4x8xf32>, memref<1xindex>) -> memref<32xf32>
      return
    }
    ```
    """

    source = operand_def(ANY_MEMREF)
    shape = operand_def(MemRefType)
    result = result_def(ANY_MEMREF)

    assembly_format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"


@op_named("memref.realloc")
class ReallocOp(IRDLOperation):
    """Resizes an allocation of one dimension, keeping its elements. It is read, but does not run.

    ```mlir
    func.func @grow(%a: memref<4xf32>, %n: index) -> memref<?xf32> {
      %b = memref.realloc %a(%n) : memref<4xf32> to memref<?xf32>
      return %b : memref<?xf32>
    }
    ```
    """

    source = operand_def(MemRefType)
    size = opt_operand_def(IndexType)
    result = result_def(MemRefType)
    alignment = opt_prop_def(IntegerAttr)

    irdl_options = (ParsePropInAttrDict(),)

    assembly_format = "$source (`(` $size^ `)`)? attr-dict `:` type($source) `to` type($result)"


@op_named("memref.distinct_objects")
class DistinctObjectsOp(IRDLOperation):
    """Its operands, with the promise that they do not overlap. It is read, but does not run.

    ```mlir
    func.func @apart(%a: memref<4xf32>, %b: memref<4xf32>) {
      %x, %y = memref.distinct_objects %a, %b : memref<4xf32>, memref<4xf32>
      return
    }
    ```
    """

    TYPES: ClassVar = RangeVarConstraint("TYPES", RangeOf(base(MemRefType)))

    sources = var_operand_def(TYPES)
    views = var_result_def(TYPES)

    assembly_format = "$sources attr-dict `:` type($sources)"


@op_named("memref.generic_atomic_rmw")
class GenericAtomicRMWOp(IRDLOperation):
    """Replaces an element by what its body makes of it. It is read, but does not run.

    ```mlir
    func.func @negate(%a: memref<8xf32>, %i: index) {
      %r = memref.generic_atomic_rmw %a[%i] : memref<8xf32> {
      ^bb0(%old: f32):
        %new = arith.negf %old : f32
        memref.atomic_yield %new : f32
      }
      return
    }
    ```
    """

    ELEMENT: ClassVar = VarConstraint("ELEMENT", AnyAttr())

    memref = operand_def(MemRefType.constr(ELEMENT))
    indices = var_operand_def(IndexType)
    result = result_def(ELEMENT)
    body = region_def("single_block")

    assembly_format = "$memref `[` $indices `]` `:` type($memref) $body attr-dict"


@op_named("memref.atomic_yield")
class AtomicYieldOp(IRDLOperation):
    """Ends the body of a `memref.generic_atomic_rmw` with the element's new value."""

    value = operand_def()

    traits = traits_def(IsTerminator(), HasParent(GenericAtomicRMWOp))

    assembly_format = "$value attr-dict `:` type($value)"


_CAST = "$source attr-dict `:` type($source) `to` type($dest)"
_COPY = "$source `,` $destination attr-dict `:` type($source) `to` type($destination)"
_POINTER = "$source `:` type($source) `->` type($aligned_pointer) attr-dict"

DIALECT = extended(
    memref.MemRef,
    [
        with_syntax(memref.CastOp, _CAST),
        amended(memref.MemorySpaceCastOp, syntax=_CAST),
        with_syntax(memref.DimOp, "attr-dict $source `,` $index `:` type($source)"),
        amended(memref.RankOp, syntax="$source attr-dict `:` type($source)", source=ANY_MEMREF),
        with_syntax(memref.ExtractAlignedPointerAsIndexOp, _POINTER),
        subclass(memref.ExpandShapeOp, {}, OptionalOutputShape),
        amended(memref.CopyOp, syntax=_COPY, source=ANY_MEMREF, destination=ANY_MEMREF),
        amended(memref.ReinterpretCastOp, source=ANY_MEMREF),
        *(AtomicRMWOp, AtomicYieldOp, DistinctObjectsOp, GenericAtomicRMWOp, GlobalOp),
        *(MemRefDmaStartOp, MemRefDmaWaitOp, PrefetchOp, ReallocOp, ReshapeOp, TransposeOp),
    ],
)
