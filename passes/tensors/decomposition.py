"""Replaces StableHLO, and linalg's composite ops, by `linalg` and `tensor` ops.

It is applied as a file is read, so nothing else knows those ops. Shapes must be static. Each op
gets an empty tensor of its own to write into, as in torch-mlir's exports.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from math import inf, prod
from typing import Any, cast

from xdsl.dialects import arith, memref, tensor
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    TensorType,
    f32,
    i1,
    i32,
    i64,
)
from xdsl.dialects.linalg import ops
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import memref_type, static_shape
from tilewright.dialects.upstream.arith import is_number
from tilewright.dialects.upstream.composites import CompositeOp
from tilewright.dialects.upstream.linalg import CONTRACTIONS
from tilewright.dialects.upstream.linalg_composites import Decomposable, Winograd
from tilewright.dialects.upstream.math import ErfcOp
from tilewright.dialects.upstream.payloads import Body, Payload, constant_op, generic
from tilewright.passes.builder import Builder, named
from tilewright.passes.tensors.winograd import TRANSFORMS, Matrix, Transforms
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.locations import blaming
from tilewright.support.value_names import record_names, written_name

_Composite = CompositeOp | Decomposable
_FUNCTIONS = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "remainder": "rem",
    "maximum": "max_signed",
    "minimum": "min_signed",
    "power": "powf",
    "negate": "negf",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "sine": "sin",
    "cosine": "cos",
    "round_nearest_afz": "round",
    "round_nearest_even": "roundeven",
}
"""Those that `Payload.apply` has under another name."""


def decompose(module: ModuleOp) -> None:
    found = [op for op in module.walk() if isinstance(op, _Composite) and op.clauses is not None]
    for op in [op for op in found if not isinstance(op.parent_op(), CompositeOp)]:
        with blaming(op):
            try:
                result = _Decomposer(op).result()
            except (LookupError, TypeError, ValueError):
                raise TilewrightError("has clauses that do not suit its operands") from None
            if op.results and result.type != op.results[0].type:
                raise TilewrightError(f"gives {op.results[0].type}, expected {result.type}")
        if op.results and result not in op.operands:
            record_names(
                written_name(op.results[0]) or "", [named(result, op.results[0].name_hint)]
            )
        Rewriter.replace_op(op, [], [result][: len(op.results)])


def _shape(value: SSAValue) -> tuple[int, ...]:
    return static_shape(memref_type(value))


def _element(value: SSAValue) -> Attribute:
    return memref_type(value).element_type


def _map(rank: int, subscripts: Sequence[int | None]) -> AffineMap:
    """Each is a loop, or None for the constant 0."""
    zero = AffineExpr.constant(0)
    return AffineMap(
        rank, 0, tuple(zero if d is None else AffineExpr.dimension(d) for d in subscripts)
    )


def _scalar(body: Payload, op: _Composite, name: str, *xs: SSAValue) -> SSAValue:
    """What an elementwise op does to one element of each operand."""
    x, like = xs[0], xs[-1].type
    match name:
        case "convert" if _element(op.results[0]) == i1 != like:
            return _compare(body, "NE", x, body.constant(0, like))
        case "convert":
            return body.cast(x, _element(op.results[0]), is_unsigned=like == i1)
        case "compare" if op.clauses and "TOTALORDER" not in op.clauses["words"]:
            return _compare(body, op.clauses["words"][0], *xs)
        case "clamp":
            return body.apply("min_signed", body.apply("max_signed", xs[1], x), xs[2])
        case "logistic":
            decay = body.apply("exp", body.apply("negf", x))
            return body.apply("reciprocal", body.apply("add", decay, body.constant(1, like)))
        case "not":
            return body.apply("xor", x, body.constant(-1, like))
        case "is_finite":
            return _compare(body, "LT", body.apply("abs", x), body.constant(inf, like))
        case "sign":
            zero = body.constant(0, like)
            rest = body.apply("select", _compare(body, "LT", x, zero), body.constant(-1, like), x)
            return body.apply("select", _compare(body, "GT", x, zero), body.constant(1, like), rest)
        case "erfc":
            return body.emit(ErfcOp(x))
        case _:
            return body.apply(_FUNCTIONS.get(name, name), *xs)


def _copy(_: Payload, *elements: SSAValue) -> SSAValue:
    return elements[0]


def _compare(body: Payload, direction: str, a: SSAValue, b: SSAValue) -> SSAValue:
    name = direction.lower()
    if isinstance(a.type, AnyFloat):
        return body.emit(arith.CmpfOp(a, b, "une" if name == "ne" else f"o{name}"))
    sign = "" if name in ("eq", "ne") else "u" if a.type == i1 else "s"
    return body.emit(arith.CmpiOp(a, b, sign + name))


class _Decomposer:
    """Has a method for each op that is not elementwise, which takes its operands."""

    def __init__(self, op: _Composite) -> None:
        self._op, self._b, self._clauses = op, Builder(op), op.clauses or {}
        self._like = op.results[0] if op.results else op.operands[-1]
        self._shape, self._element = _shape(self._like), _element(self._like)
        self._rank = len(self._shape)

    def result(self) -> SSAValue:
        for value in (*self._op.operands, *self._op.results):
            found = _element(value) if isinstance(value.type, TensorType) else None
            if found is not None and (not is_number(found) or isinstance(found, IndexType)):
                raise TilewrightError(f"works on {found}, expected floats or signless integers")
        name = self._op.name.partition(".")[2]
        method = getattr(self, name, None) or partial(self._elementwise, name)
        return method(*self._op.operands)

    def _empty(self, shape: Sequence[int], element: Attribute | None = None) -> SSAValue:
        if isinstance(self._like.type, MemRefType):
            return self._b.emit(memref.AllocOp([], [], MemRefType(self._element, shape)))
        return self._b.emit(tensor.EmptyOp([], TensorType(element or self._element, shape)))

    def _generic(
        self,
        inputs: Sequence[SSAValue],
        maps: Sequence[AffineMap],
        body: Body,
        out: SSAValue | None = None,
    ) -> SSAValue:
        """With one map fewer than operands, the output has every loop."""
        out = out or self._empty(self._shape)
        maps = [*maps, AffineMap.identity(len(_shape(out)))][: len(inputs) + 1]
        op = self._b.insert(generic(inputs, out, maps, body))
        return op.results[0] if op.results else out

    def _filled(self, value: SSAValue | float, out: SSAValue) -> SSAValue:
        if not isinstance(value, SSAValue):
            value = self._b.emit(constant_op(value, _element(out)))
        op = self._b.insert(ops.FillOp([value], [out], [out.type] * isa(out.type, TensorType)))
        return op.results[0] if op.results else out

    def _only_element(self, value: SSAValue) -> SSAValue:
        """Of a tensor of rank 0, as a scalar: a constant if it is one."""
        if isinstance(maker := value.owner, ops.FillOp):
            return maker.inputs[0]
        return self._b.emit(tensor.ExtractOp(value, [], _element(value)))

    def _elementwise(self, name: str, *inputs: SSAValue) -> SSAValue:
        if name == "convert" and inputs[0].type == self._like.type:
            return inputs[0]
        for each in (each for each in inputs if _shape(each) not in (self._shape, ())):
            raise TilewrightError(f"has {each.type}, expected the shape of {self._like.type}")
        maps = [_map(self._rank, range(len(_shape(each)))) for each in inputs]
        return self._generic(inputs, maps, lambda b, *xs: _scalar(b, self._op, name, *xs[:-1]))

    def constant(self) -> SSAValue:
        value = self._clauses["value"]
        if isa(value, DenseIntOrFPElementsAttr) and not self._shape:
            return self._filled(cast(float, value.get_values()[0]), self._empty(()))
        is_index = self._rank == 1 and self._element == i32 and isa(value, DenseIntOrFPElementsAttr)
        if is_index and list(value.get_values()) == [*range(self._shape[0])]:
            # JAX makes a sliding window's mask from these.
            return self._generic([], [], lambda b, *_: b.index(0, i32))
        return self._b.emit(arith.ConstantOp(value))

    def iota(self) -> SSAValue:
        return self._generic([], [], lambda b, *_: b.index(self._clauses["dim"], self._element))

    def broadcast_in_dim(self, x: SSAValue) -> SSAValue:
        if isinstance(x.owner, ops.FillOp):
            return self._filled(x.owner.inputs[0], self._empty(self._shape))
        pairs = zip(self._clauses["dims"], _shape(x), strict=True)
        subscripts = [None if size == 1 != self._shape[dim] else dim for dim, size in pairs]
        return self._generic([x], [_map(self._rank, subscripts)], _copy)

    def transpose(self, x: SSAValue) -> SSAValue:
        order = DenseArrayBase.from_list(i64, self._clauses["dims"])
        return self._b.emit(ops.TransposeOp(x, self._empty(self._shape), order))

    def reshape(self, x: SSAValue, shape: Sequence[int] | None = None) -> SSAValue:
        """Through one dimension. Bufferized, the two steps are views."""
        shape = self._shape if shape is None else shape
        if prod(shape) != prod(_shape(x)):
            raise TilewrightError(f"gives {prod(shape)} elements, expected {prod(_shape(x))}")
        for target in ([prod(shape)], list(shape)):
            before, declared = len(_shape(x)), TensorType(_element(x), target)
            if before != len(target):
                dims = ArrayAttr(IntegerAttr(dim, i64) for dim in range(max(before, len(target))))
                groups: Any = ArrayAttr([dims] * min(before, len(target)))
                x = self._b.emit(
                    tensor.CollapseShapeOp.create(
                        operands=[x], result_types=[declared], properties={"reassociation": groups}
                    )
                    if len(target) < before
                    else tensor.ExpandShapeOp(x, [], groups, target, declared)
                )
        return x

    def slice(self, x: SSAValue, bounds: Sequence[range] | None = None) -> SSAValue:
        given: Sequence[range] = self._clauses["bounds"] if bounds is None else bounds
        parts = ([r.start for r in given], [len(r) for r in given], [r.step for r in given])
        return self._b.emit(tensor.ExtractSliceOp.from_static_parameters(x, *parts))

    def concatenate(self, *inputs: SSAValue) -> SSAValue:
        dim = IntegerAttr(self._clauses["dim"], i64)
        return self._b.emit(
            tensor.ConcatOp.create(
                operands=inputs, result_types=[self._like.type], properties={"dim": dim}
            )
        )

    def pad(self, x: SSAValue, value: SSAValue) -> SSAValue:
        low, high, gaps = (self._clauses[name] for name in ("low", "high", "interior"))
        if min([*low, *high], default=0) < 0:
            raise TilewrightError("has negative padding, expected none")
        return self._padded(x, self._only_element(value), self._shape, low, [n + 1 for n in gaps])

    def _padded(
        self,
        x: SSAValue,
        value: SSAValue,
        shape: Sequence[int],
        low: Sequence[int],
        steps: Sequence[int],
    ) -> SSAValue:
        whole = self._filled(value, self._empty(shape))
        return self._b.emit(
            tensor.InsertSliceOp.from_static_parameters(x, whole, low, _shape(x), steps)
        )

    def dot_general(self, a: SSAValue, b: SSAValue) -> SSAValue:
        """Floats are summed in at least f32, as XLA does, and then rounded."""
        batch, summed = (
            self._clauses.get(f"{x}_dims", ([], [])) for x in ("batching", "contracting")
        )
        for side, operand in (("lhs", a), ("rhs", b)):
            held = memref_type(operand).element_type
            used = self._clauses.get("algorithm", {}).get(f"{side}_precision_type", held)
            if used not in (held, f32):
                raise TilewrightError(
                    f"has an algorithm that takes {held} as {used}, expected operands of that type"
                )
        if len(summed[0]) > 1:
            summed = [*zip(*sorted(zip(*summed, strict=True)), strict=True)]
            (a, b), batch, summed = zip(
                *map(self._summed_as_one, (a, b), batch, summed), strict=True
            )
        free, maps, rank = len(batch[0]), list[AffineMap](), self._rank + len(summed[0])
        for side, operand in enumerate((a, b)):
            loops = dict(zip(batch[side], range(rank), strict=False))
            loops |= dict(zip(summed[side], range(self._rank, rank), strict=True))
            for dim in (dim for dim in range(len(_shape(operand))) if dim not in loops):
                loops[dim], free = free, free + 1
            maps.append(_map(rank, [loops[dim] for dim in sorted(loops)]))
        given = ArrayAttr(map(AffineMapAttr, [*maps, _map(rank, range(self._rank))]))
        usual = (
            kind
            for kind in CONTRACTIONS.values()
            if given == kind.DEFAULT_MAPS and "conv" not in kind.name
        )
        kind = next(usual, CONTRACTIONS["contract"])
        is_narrow = isinstance(self._element, AnyFloat) and self._element.bitwidth < f32.bitwidth
        out = self._filled(0, self._empty(self._shape, f32 if is_narrow else None))
        has_maps = "indexing_maps" in kind.get_irdl_definition().properties
        total = self._b.emit(kind.of([a, b], out, given if has_maps else None, False))
        return self._elementwise("convert", total)

    def _summed_as_one(
        self, x: SSAValue, batch: Sequence[int], summed: Sequence[int]
    ) -> tuple[SSAValue, Sequence[int], Sequence[int]]:
        """A product's operand with its summed dimensions merged, and where its dimensions went."""
        shape, at = _shape(x), min(summed)
        kept = [dim for dim in range(len(shape)) if dim not in summed]
        order = [*kept[:at], *summed, *kept[at:]]
        if order != sorted(order):
            out = self._empty([shape[dim] for dim in order], _element(x))
            x = self._b.emit(ops.TransposeOp(x, out, DenseArrayBase.from_list(i64, order)))
        sizes = [shape[dim] for dim in kept]
        sizes.insert(at, prod(shape[dim] for dim in summed))
        return self.reshape(x, sizes), [kept.index(dim) + (dim > at) for dim in batch], [at]

    def reduce(self, x: SSAValue, start: SSAValue) -> SSAValue:
        if self._op.regions:
            body, end = self._op.regions[0].block, self._op.regions[0].block.last_op
            inner = body.first_op
            if not (
                inner
                and end
                and {*inner.operands} == {*body.args}
                and tuple(end.operands) == inner.results
            ):
                raise TilewrightError("has a body that is not one op on its two arguments")
            name = inner.name
        else:
            name = self._clauses["words"][self._clauses["words"].index("applies") + 1]
        out = self._filled(self._only_element(start), self._empty(self._shape))
        return self._reduced(
            x,
            self._clauses["dimensions"],
            _FUNCTIONS.get(name := name.partition(".")[2], name),
            out,
        )

    def _reduced(self, x: SSAValue, dims: Sequence[int], function: str, out: SSAValue) -> SSAValue:
        rank = len(_shape(x))
        maps = [AffineMap.identity(rank), _map(rank, [d for d in range(rank) if d not in dims])]
        return self._generic([x], maps, lambda b, *xs: b.apply(function, *xs[::-1]), out)

    def softmax(self, x: SSAValue, out: SSAValue) -> SSAValue:
        dim = range(self._rank)[int(self._clauses["dimension"])]
        kept = [each for each in range(self._rank) if each != dim]
        maps, rows = (
            [AffineMap.identity(self._rank), _map(self._rank, kept)],
            [self._shape[d] for d in kept],
        )
        peak = self._reduced(x, [dim], "max_signed", self._filled(-inf, self._empty(rows)))
        weights = self._generic(
            [x, peak], maps, lambda b, *xs: b.apply("exp", b.apply("sub", *xs[:2]))
        )
        total = self._reduced(weights, [dim], "add", self._filled(0, self._empty(rows)))
        return self._generic([weights, total], maps, lambda b, *xs: b.apply("div", *xs[:2]), out)

    def _tiling(self, packed: Sequence[int]) -> tuple[list[int], list[int]]:
        """The packed dimensions in the order of the plain tensor's, and that tensor's shape."""
        tiled = self._clauses["inner_dims_pos"]
        rank = len(packed) - len(tiled)
        outer = self._clauses.get("outer_dims_perm") or range(rank)
        groups = [
            [outer.index(d), *([rank + tiled.index(d)] if d in tiled else [])] for d in range(rank)
        ]
        return [d for group in groups for d in group], [prod(packed[d] for d in g) for g in groups]

    def pack(self, x: SSAValue, _: SSAValue, *padding: SSAValue) -> SSAValue:
        order, whole = self._tiling(self._shape)
        if tuple(whole) != _shape(x):
            x = self._padded(x, padding[0], whole, [0] * len(whole), [1] * len(whole))
        x = self.reshape(x, [self._shape[d] for d in order])
        return self._generic([x], [_map(self._rank, order)], _copy)

    def unpack(self, x: SSAValue, _: SSAValue) -> SSAValue:
        order, whole = self._tiling(packed := _shape(x))
        inverse = _map(len(order), [order.index(d) for d in range(len(order))])
        x = self._generic([x], [inverse], _copy, self._empty([packed[d] for d in order]))
        return self.slice(self.reshape(x, whole), [*map(range, self._shape)])

    def _winograd(self) -> Transforms:
        if not isa(self._like.type, TensorType[AnyFloat]):
            raise TilewrightError(f"gives {self._like.type}, expected a tensor of floats")
        return TRANSFORMS[Winograd.FMRS[self._clauses["fmr"]]]

    def _transformed(self, x: SSAValue, matrix: Matrix) -> SSAValue:
        """Along each of its first two dimensions, but for one of size 1."""
        declared = TensorType(cast(AnyFloat, self._element), [len(matrix), len(matrix[0])])
        entries = DenseIntOrFPElementsAttr.from_list(declared, [*chain(*matrix)])
        factor, loops = self._b.emit(arith.ConstantOp(entries)), range(rank := len(_shape(x)))
        for dim in (dim for dim in (0, 1) if _shape(x)[dim] != 1):
            if (size := _shape(x)[dim]) != len(matrix[0]):
                raise TilewrightError(f"has tiles of {size}, expected 1 or {len(matrix[0])}")
            shape = [len(matrix) if d == dim else n for d, n in enumerate(_shape(x))]
            subscripts = ([dim, rank], [rank if d == dim else d for d in loops], loops)
            maps = ArrayAttr(AffineMapAttr(_map(rank + 1, each)) for each in subscripts)
            out = self._filled(0, self._empty(shape))
            x = self._b.emit(CONTRACTIONS["contract"].of([factor, x], out, maps, False))
        return x

    def winograd_filter_transform(self, x: SSAValue, _: SSAValue) -> SSAValue:
        matrix, (filters, *rest) = self._winograd().filter, _shape(x)
        x = self._generic([x], [_map(4, [3, 0, 1, 2])], _copy, self._empty([*rest, filters]))
        return self._transformed(x, matrix)

    def winograd_input_transform(self, x: SSAValue, _: SSAValue) -> SSAValue:
        transforms, (*tile, high, wide, batch, channels) = self._winograd(), self._shape
        down, across = (1 if size == 1 else len(transforms.output) for size in tile)
        whole = (batch, (high - 1) * down + tile[0], (wide - 1) * across + tile[1], channels)
        if _shape(x) != whole:
            raise TilewrightError(f"takes the shape {list(_shape(x))}, expected {list(whole)}")
        i, j, h, w, n, c = map(AffineExpr.dimension, range(6))
        tiles = AffineMap(6, 0, (n, h * down + i, w * across + j, c))
        return self._transformed(self._generic([x], [tiles], _copy), transforms.input)

    def winograd_output_transform(self, x: SSAValue, out: SSAValue) -> SSAValue:
        x = self._transformed(x, self._winograd().output)
        down, across, high, wide, batch, filters = _shape(x)
        if self._shape != (whole := (batch, high * down, wide * across, filters)):
            raise TilewrightError(f"gives the shape {list(self._shape)}, expected {list(whole)}")
        tiles = self._empty([batch, high, down, wide, across, filters])
        x = self._generic([x], [_map(6, [2, 4, 1, 3, 0, 5])], _copy, tiles)
        return self._elementwise("add", self.reshape(x), out)
