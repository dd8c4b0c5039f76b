"""The named `linalg` ops that xDSL lacks. Each is read as the `linalg.generic` that it means.

So nothing after the parser needs to know them, as after MLIR's `linalg-generalize-named-ops`.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self, cast

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    DenseIntElementsAttr,
    MemRefType,
    ShapedType,
    TensorType,
    f64,
    i32,
    i64,
)
from xdsl.dialects.linalg import ops
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.extension import KeywordAttr
from tilewright.dialects.upstream.payloads import Payload, generic, region_of
from tilewright.dialects.upstream.syntax import (
    parse_arguments,
    parse_result_types,
    parse_typed_operands,
)
from tilewright.support.diagnostics import TilewrightError, counted

_Make = Callable[[Sequence[SSAValue], SSAValue, dict[str, Attribute]], ops.GenericOp]

ELEMENTWISE = {
    **dict.fromkeys(("abs", "ceil", "erf", "floor", "negf", "reciprocal", "round"), 1),
    **dict.fromkeys(("rsqrt", "square", "tanh", "exp", "log", "sqrt"), 1),
    **dict.fromkeys(("add", "sub", "mul", "div", "div_unsigned", "powf"), 2),
    **dict.fromkeys(("max_signed", "min_signed", "max_unsigned", "min_unsigned"), 2),
    "select": 3,
}
"""How many inputs each function takes."""
_WINDOWED = """
    conv_1d_ncw_fcw conv_1d_nwc_wcf conv_2d_nchw_fchw_q conv_2d_ngchw_gfchw_q conv_2d_nhwc_fhwc_q
    conv_2d_nhwc_hwcf_q conv_2d_nhwgc_gfhwc_q conv_3d_ncdhw_fcdhw conv_3d_ndhwc_dhwcf
    conv_3d_ndhwc_dhwcf_q depthwise_conv_1d_ncw_cw depthwise_conv_1d_nwc_wc
    depthwise_conv_1d_nwc_wcm depthwise_conv_2d_nchw_chw depthwise_conv_2d_nhwc_hwc
    depthwise_conv_2d_nhwc_hwc_q depthwise_conv_2d_nhwc_hwcm depthwise_conv_2d_nhwc_hwcm_q
    depthwise_conv_3d_ncdhw_cdhw depthwise_conv_3d_ndhwc_dhwc depthwise_conv_3d_ndhwc_dhwcm
    pooling_nchw_sum pooling_ncw_max pooling_ncw_sum pooling_ndhwc_max pooling_ndhwc_min
    pooling_ndhwc_sum pooling_nhwc_max pooling_nhwc_max_unsigned pooling_nhwc_min
    pooling_nhwc_min_unsigned pooling_nhwc_sum pooling_nwc_max pooling_nwc_max_unsigned
    pooling_nwc_min pooling_nwc_min_unsigned pooling_nwc_sum
"""


@irdl_attr_definition
class ElementwiseKindAttr(KeywordAttr):
    name = "linalg.elementwise_kind"


@irdl_attr_definition
class TypeFunctionAttr(KeywordAttr):
    name = "linalg.type_fn"

    def verify(self) -> None:
        if self.data not in ("cast_signed", "cast_unsigned"):
            raise VerifyException(f"found '{self.data}', expected cast_signed or cast_unsigned")


CAST_UNSIGNED = TypeFunctionAttr("cast_unsigned")


def parse_groups(parser: Parser) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
    """Parses `ins(...) outs(...)`."""
    inputs: Sequence[SSAValue] = ()
    if parser.parse_optional_keyword("ins"):
        with parser.in_parens():
            inputs = parse_typed_operands(parser)
    parser.parse_keyword("outs")
    with parser.in_parens():
        return inputs, parse_typed_operands(parser)


def parse_operands(parser: Parser) -> tuple[Sequence[SSAValue], SSAValue]:
    """Those of an op with one output."""
    inputs, outputs = parse_groups(parser)
    return inputs, _only_output(outputs)


def _only_output(outputs: Sequence[SSAValue]) -> SSAValue:
    if len(outputs) != 1 or not isa(outputs[0].type, TensorType | MemRefType):
        raise TilewrightError("expected one output, a tensor or a memref")
    return outputs[0]


def _check_count(inputs: Sequence[SSAValue], count: int) -> None:
    if len(inputs) != count:
        raise TilewrightError(f"found {counted(len(inputs), 'input')}, expected {count}")


def _identities(out: SSAValue, count: int) -> list[AffineMap]:
    assert isinstance(out.type, ShapedType)
    return [AffineMap.identity(out.type.get_num_dims())] * count


def _elementwise(
    function: str, inputs: Sequence[SSAValue], out: SSAValue, attributes: dict[str, Attribute]
) -> ops.GenericOp:
    if function not in ELEMENTWISE:
        raise TilewrightError(f"there is no elementwise function '{function}'")
    _check_count(inputs, ELEMENTWISE[function])
    given, maps = attributes.pop("indexing_maps", None), _identities(out, len(inputs) + 1)
    if isa(given, ArrayAttr[AffineMapAttr]):
        maps = [each.data for each in given]
    return generic(inputs, out, maps, lambda body, *xs: body.apply(function, *xs[:-1]))


def _maps(subscripts: Sequence[str], windows: Mapping[str, tuple[int, int]]) -> list[AffineMap]:
    """A letter is a loop. The first operand slides a capital's window by a stride and dilation."""
    loops = dict.fromkeys(subscripts[-1] + "".join(subscripts))
    dims = {letter: AffineExpr.dimension(at) for at, letter in enumerate(loops)}
    slid = {x: dims[x] * step + dims[x.upper()] * gap for x, (step, gap) in windows.items()}
    return [
        AffineMap(len(dims), 0, tuple((dims if at else dims | slid)[x] for x in letters))
        for at, letters in enumerate(subscripts)
    ]


def multiply_add(body: Payload, *elements: SSAValue, is_unsigned: bool = False) -> SSAValue:
    """With any zero points after the two factors."""
    *given, total = elements
    a, b, *zeros = (body.cast(each, total.type, is_unsigned) for each in given)
    if zeros:
        a, b = body.apply("sub", a, zeros[0]), body.apply("sub", b, zeros[1])
    return body.apply("add", total, body.apply("mul", a, b))


def _windowed(
    name: str, inputs: Sequence[SSAValue], out: SSAValue, attributes: dict[str, Attribute]
) -> ops.GenericOp:
    """A convolution or a pooling, whose name spells the layouts of its input and its filter."""
    image, second = re.findall(r"_(n[a-z]+)_([a-z]+)", name)[0]
    spatial, zeros = [x for x in image if x in "dhw"], [""] * 2 * name.endswith("_q")
    _check_count(inputs, 2 + len(zeros))
    steps, gaps = (
        per_axis(attributes.pop(key, None), key, len(spatial)) for key in ("strides", "dilations")
    )
    windows = dict(zip(spatial, zip(steps, gaps, strict=True), strict=True))
    if name.startswith("pooling"):
        is_unsigned = name.endswith("unsigned")
        function = "add" if second == "sum" else f"{second}_{'un' * is_unsigned}signed"

        def pool(body: Payload, *elements: SSAValue) -> SSAValue:
            x, _, best = elements
            return body.apply(function, best, body.cast(x, best.type, is_unsigned))

        return generic(inputs, out, _maps([image, "".join(spatial).upper(), image], windows), pool)
    result = image.replace("c", "f") if "f" in second else image + "m" * ("m" in second)
    weights = "".join(x.upper() if x in spatial else x for x in second)
    return generic(inputs, out, _maps([image, weights, *zeros, result], windows), multiply_add)


def per_axis(given: Attribute | None, name: str, count: int) -> Sequence[int]:
    """A window's strides or dilations."""
    if given is None:
        return [1] * count
    if not isa(given, DenseIntElementsAttr) or given.get_shape() != (count,):
        raise TilewrightError(f"{name} is {given}, expected {counted(count, 'integer')}")
    if min(values := given.get_values()) <= 0:
        raise TilewrightError(f"{name} is {given}, expected positive integers")
    return values


def _quantized_batch_matmul(
    inputs: Sequence[SSAValue], out: SSAValue, _: dict[str, Attribute]
) -> ops.GenericOp:
    _check_count(inputs, 4)
    return generic(inputs, out, _maps(["bmk", "bkn", "", "", "bmn"], {}), multiply_add)


def _fill_rng(inputs: Sequence[SSAValue], out: SSAValue, _: dict[str, Attribute]) -> ops.GenericOp:
    """Two steps of a linear congruential generator, one for each index, with MLIR's constants."""

    def draw(b: Payload, *elements: SSAValue) -> SSAValue:
        low, high, state, x = elements
        for loop in range(2):
            state = b.apply("add", b.index(loop, i32), state)
            state = b.apply("mul", state, b.constant(1103515245, i32))
            state = b.apply("add", state, b.constant(12345, i32))
        scale = b.apply("mul", b.apply("sub", high, low), b.constant(2.3283064e-10, f64))
        drawn = b.apply("add", b.constant(2**31 - 1, f64), b.cast(state, f64))
        return b.cast(b.apply("add", b.apply("mul", drawn, scale), low), x.type)

    _check_count(inputs, 3)
    return generic(inputs, out, _maps(["", "", "", "mn"], {}), draw)


def _parse_named(make: _Make, parser: Parser) -> ops.GenericOp:
    attributes = parser.parse_optional_attr_dict()
    if parser.parse_optional_keyword("indexing_maps"):
        parser.parse_punctuation("=")
        attributes["indexing_maps"] = parser.parse_attribute()
    inputs, out = parse_operands(parser)
    attributes |= parser.parse_optional_attr_dict()
    return _named(make, inputs, out, attributes, parse_result_types(parser))


def _named(
    make: _Make,
    inputs: Sequence[SSAValue],
    out: SSAValue,
    attributes: dict[str, Attribute],
    results: Sequence[Attribute],
) -> ops.GenericOp:
    attributes.pop("linalg.memoized_indexing_maps", None)
    op = make(inputs, out, attributes)
    if list(results) != list(op.result_types):
        raise TilewrightError(f"expected {'the' if op.results else 'no'} result type {out.type}")
    op.attributes |= attributes
    return op


def _parse_elementwise(parser: Parser) -> ops.GenericOp:
    parser.parse_keyword("kind")
    parser.parse_punctuation("=")
    if not isinstance(kind := parser.parse_attribute(), ElementwiseKindAttr):
        raise TilewrightError(f"the kind is {kind}, expected a #linalg.elementwise_kind")
    return _parse_named(partial(_elementwise, kind.data), parser)


def _parse_short_body(parser: Parser) -> Callable[..., SSAValue] | None:
    """Parses `{ arith.addf }`, and gives what applies that op."""
    if not parser.parse_optional_punctuation("{"):
        return None
    if (kind := parser.ctx.get_optional_op(name := parser.parse_identifier())) is None:
        raise TilewrightError(f"'{name}' is an unknown op")
    properties = parser.parse_optional_attr_dict()
    parser.parse_punctuation("}")

    def apply(body: Payload, *operands: SSAValue) -> SSAValue:
        result = [body.block.args[-1].type]
        return body.emit(kind.create(operands=operands, result_types=result, properties=properties))

    return apply


def _parse_map(parser: Parser) -> ops.GenericOp:
    short, (inputs, out) = _parse_short_body(parser), parse_operands(parser)
    attributes, maps = parser.parse_optional_attr_dict(), _identities(out, len(inputs) + 1)
    if short:
        op = generic(inputs, out, maps, lambda body, *xs: short(body, *xs[:-1]))
    else:
        region = parser.parse_region(given := parse_arguments(parser))
        if len(given) == len(inputs):  # Before MLIR 22, the body was not given the output.
            region.block.insert_arg(Payload([out]).block.args[0].type, len(given))
        op = generic(inputs, out, maps, region)
    op.attributes |= attributes
    return op


class ReduceOp(ops.ReduceOp):
    """With the short form of its body, as in `linalg.reduce { arith.addf } ins(...)`.

    One of several inputs is read as a `linalg.generic`.
    """

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        _kept_by_reduction(self.input, self.dimensions.get_values())
        super().verify_()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        short, attributes = _parse_short_body(parser), parser.parse_optional_attr_dict()
        inputs, outputs = parse_groups(parser)
        _check_count(inputs, 1 if short else len(outputs))
        parser.parse_keyword("dimensions")
        parser.parse_punctuation("=")
        dims = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        attributes |= parser.parse_optional_attr_dict()
        if short:
            region = region_of([*inputs, *outputs], lambda body, *xs: short(body, *xs[::-1]))
        else:
            region = parser.parse_region(parse_arguments(parser))
        if len(outputs) == 1:
            op = cls(inputs[0], outputs[0], DenseArrayBase.from_list(i64, dims), region)
        else:
            whole, kept = _kept_by_reduction(inputs[0], dims)
            op = generic(inputs, outputs, [whole] * len(inputs) + [kept] * len(outputs), region)
        op.attributes |= attributes
        return cast(Self, op)


def _kept_by_reduction(source: SSAValue, dims: Sequence[int]) -> tuple[AffineMap, AffineMap]:
    """The subscripts of an input, and those of an output."""
    whole = AffineMap.identity(rank := memref_type(source).get_num_dims())
    if list(dims) != [dim for dim in range(rank) if dim in dims]:
        raise TilewrightError(f"has the dimensions {list(dims)}, expected some of {rank}, in order")
    return whole, whole.drop_results([dim in dims for dim in range(rank)])


def read_as(
    name: str, parse: Callable[[Parser], Operation], meaning: str, make: _Make | None = None
) -> type[Operation]:
    """An op that exists only as text. With `make`, that text may be its generic form."""

    def create(operands: Sequence[SSAValue], **parts: Any) -> Operation:
        if make is None:
            raise TilewrightError(f"'{name}' is read only in its custom form; write {meaning}")
        attributes = parts.get("attributes", {}) | parts.get("properties", {})
        attributes.pop("operandSegmentSizes", None)
        op = _named(
            make, operands[:-1], _only_output(operands[-1:]), attributes, parts["result_types"]
        )
        op.location = parts.get("location") or op.location
        return op

    members: dict[str, object] = {
        "name": name,
        "__doc__": f"Read as {meaning}.",
        "parse": staticmethod(parse),
        "create": staticmethod(create),
    }
    return cast(type[Operation], type(name, (Operation,), members))


def named_ops() -> Iterator[type[Operation]]:
    stock = ("exp", "log", "sqrt", "add", "sub", "mul", "select")
    makers: dict[str, _Make] = {
        **{
            x: partial(_elementwise, x)
            for x in ELEMENTWISE
            if x not in stock and x[:4] not in ("max_", "min_")
        },
        **{name: partial(_windowed, name) for name in _WINDOWED.split()},
        "quantized_batch_matmul": _quantized_batch_matmul,
        "fill_rng_2d": _fill_rng,
    }
    parsers = {name: partial(_parse_named, make) for name, make in makers.items()}
    for name, parse in (parsers | {"elementwise": _parse_elementwise, "map": _parse_map}).items():
        yield read_as(f"linalg.{name}", parse, "a `linalg.generic`", makers.get(name))
