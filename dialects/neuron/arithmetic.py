"""The kinds of op that compute on the Vector, Scalar and GpSimd engines.

An operand that may be a constant is then a property of the same name.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar, cast

from xdsl.dialects.builtin import ArrayAttr, BoolAttr, IntegerAttr, MemRefType, StringAttr
from xdsl.irdl import AttrSizedOperandSegments, operand_def, opt_operand_def, opt_prop_def, prop_def

from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.properties import FALSE, ZERO, Integers, Number, pairs
from tilewright.hardware.neuron.arithmetic import (
    REDUCE_COMMANDS,
    Activation,
    AffineSelect,
    Iota,
    Reciprocal,
    Scalar,
    ScalarTensorTensor,
    Stage,
    TensorReduce,
    TensorScalar,
    TensorTensorScan,
)
from tilewright.hardware.neuron.instructions import TensorTensor
from tilewright.hardware.strides import Pair
from tilewright.support.diagnostics import TilewrightError


class TensorTensorKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    data1 = operand_def(MemRefType)
    data2 = operand_def(MemRefType)
    op = prop_def(StringAttr)

    def instruction(self) -> TensorTensor:
        return TensorTensor(self.tile("dst"), self.tile("data1"), self.tile("data2"), self.op.data)


class ScalarsKind(TileOp, ABC):
    """An op with operands that are each a column or a constant."""

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def optional_scalar(self, name: str) -> Scalar | None:
        constant = self.properties.get(name)
        if name not in self.operand_names():
            return None if constant is None else cast(Number, constant).value.data
        if constant is not None:
            raise TilewrightError(f"has {name} as a tile and as a constant, expected one of them")
        return self.tile(name)

    def scalar(self, name: str) -> Scalar:
        if (found := self.optional_scalar(name)) is None:
            raise TilewrightError(f"has no {name}, expected a tile or a constant")
        return found


class TwoOperatorsKind(ScalarsKind, ABC):
    op0 = prop_def(StringAttr)
    reverse0 = prop_def(BoolAttr, default_value=FALSE)
    reverse1 = prop_def(BoolAttr, default_value=FALSE)


class TensorScalarKind(TwoOperatorsKind, ABC):
    COLUMNS: ClassVar[Collection[str]] = ("operand0", "operand1")

    dst = operand_def(MemRefType)
    data = operand_def(MemRefType)
    operand0 = opt_operand_def(MemRefType)
    operand1 = opt_operand_def(MemRefType)
    constant0 = opt_prop_def(Number, prop_name="operand0")
    constant1 = opt_prop_def(Number, prop_name="operand1")
    op1 = opt_prop_def(StringAttr)

    def instruction(self) -> TensorScalar:
        stages = [Stage(self.op0.data, self.scalar("operand0"), bool(self.reverse0))]
        if self.op1 is not None:
            stages.append(Stage(self.op1.data, self.scalar("operand1"), bool(self.reverse1)))
        elif self.optional_scalar("operand1") is not None:
            raise TilewrightError("has operand1 but no op1, expected both or neither")
        return TensorScalar(self.tile("dst"), self.tile("data"), tuple(stages))


class ScalarTensorTensorKind(TwoOperatorsKind, ABC):
    COLUMNS: ClassVar[Collection[str]] = ("operand0",)

    dst = operand_def(MemRefType)
    data = operand_def(MemRefType)
    operand0 = opt_operand_def(MemRefType)
    operand1 = operand_def(MemRefType)
    constant0 = opt_prop_def(Number, prop_name="operand0")
    op1 = prop_def(StringAttr)

    def instruction(self) -> ScalarTensorTensor:
        first = Stage(self.op0.data, self.scalar("operand0"), bool(self.reverse0))
        second = Stage(self.op1.data, self.tile("operand1"), bool(self.reverse1))
        return ScalarTensorTensor(self.tile("dst"), self.tile("data"), (first, second))


class TensorTensorScanKind(TwoOperatorsKind, ABC):
    COLUMNS: ClassVar[Collection[str]] = ("initial",)

    dst = operand_def(MemRefType)
    data0 = operand_def(MemRefType)
    data1 = operand_def(MemRefType)
    initial = opt_operand_def(MemRefType)
    constant_initial = opt_prop_def(Number, prop_name="initial")
    op1 = prop_def(StringAttr)

    def instruction(self) -> TensorTensorScan:
        dst, data0, data1 = map(self.tile, ("dst", "data0", "data1"))
        operators = (self.op0.data, self.op1.data)
        reversals = (bool(self.reverse0), bool(self.reverse1))
        return TensorTensorScan(dst, data0, data1, self.scalar("initial"), operators, reversals)


class ActivationKind(ScalarsKind, ABC):
    OUTPUTS: ClassVar[Collection[str]] = ("dst", "reduce_res")
    COLUMNS: ClassVar[Collection[str]] = ("bias", "scale", "reduce_res")

    dst = operand_def(MemRefType)
    data = operand_def(MemRefType)
    bias = opt_operand_def(MemRefType)
    scale = opt_operand_def(MemRefType)
    reduce_res = opt_operand_def(MemRefType)
    op = prop_def(StringAttr)
    constant_bias = opt_prop_def(Number, prop_name="bias")
    constant_scale = opt_prop_def(Number, prop_name="scale")
    reduce_op = opt_prop_def(StringAttr)
    reduce_cmd = prop_def(StringAttr, default_value=StringAttr(REDUCE_COMMANDS[0]))

    def instruction(self) -> Activation:
        scale = self.optional_scalar("scale")
        return Activation(
            self.tile("dst"),
            self.tile("data"),
            self.op.data,
            self.optional_scalar("bias"),
            1 if scale is None else scale,
            None if self.reduce_op is None else self.reduce_op.data,
            self.reduce_cmd.data,
            None if self.reduce_res is None else self.tile("reduce_res"),
        )


class ReciprocalKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    data = operand_def(MemRefType)

    def instruction(self) -> Reciprocal:
        return Reciprocal(self.tile("dst"), self.tile("data"))


class TensorReduceKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    data = operand_def(MemRefType)
    op = prop_def(StringAttr)
    negate = prop_def(BoolAttr, default_value=FALSE)

    @abstractmethod
    def reduced_rank(self) -> int:
        """How many of the last axes of `data` are reduced."""

    def instruction(self) -> TensorReduce:
        dst, data = self.tile("dst"), self.tile("data")
        return TensorReduce(dst, data, self.op.data, self.reduced_rank(), bool(self.negate))


class CountingKind(TileOp, ABC):
    """An op that works out an integer for each element."""

    value_pattern = prop_def(ArrayAttr[Integers], prop_name="pattern")
    offset = prop_def(IntegerAttr, default_value=ZERO)
    channel_multiplier = prop_def(IntegerAttr, default_value=ZERO)

    def counting(self) -> tuple[tuple[Pair, ...], int, int]:
        return pairs(self.value_pattern), self.offset.value.data, self.channel_multiplier.value.data


class IotaKind(CountingKind, ABC):
    dst = operand_def(MemRefType)

    def instruction(self) -> Iota:
        return Iota(self.tile("dst"), *self.counting())


class AffineSelectKind(CountingKind, ABC):
    dst = operand_def(MemRefType)
    on_true_tile = operand_def(MemRefType)
    on_false_value = prop_def(Number)
    cmp_op = prop_def(StringAttr, default_value=StringAttr("equal"))

    def instruction(self) -> AffineSelect:
        choices = (self.tile("on_true_tile"), self.on_false_value.value.data)
        return AffineSelect(self.tile("dst"), *self.counting(), *choices, self.cmp_op.data)
