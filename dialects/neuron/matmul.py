"""The kinds of matmul."""

from abc import ABC, abstractmethod

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, StringAttr
from xdsl.irdl import prop_def

from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.properties import (
    FALSE,
    ZERO,
    Integers,
    integers,
    integers_attribute,
)
from tilewright.hardware.neuron.matmul import Matmul, MatmulMode
from tilewright.support.diagnostics import TilewrightError, one_of


class MatmulKind(TileOp, ABC):
    """A dense or sparse matmul."""

    is_transpose = prop_def(BoolAttr, default_value=FALSE)

    @abstractmethod
    def instruction(self) -> Matmul: ...


class PlacedMatmulKind(MatmulKind, ABC):
    """A matmul below the nki level, where its place in the array is always explicit."""

    tile_position = prop_def(Integers, default_value=integers_attribute(MatmulMode.tile_position))
    tile_size = prop_def(Integers, default_value=integers_attribute(MatmulMode.tile_size))
    replication_resolution = prop_def(IntegerAttr, default_value=ZERO)
    replication_shift_amnt = prop_def(IntegerAttr, default_value=ZERO)
    replication_num_rows = prop_def(IntegerAttr, default_value=ZERO)

    def placed_mode(self, stationary: BoolAttr, moving: BoolAttr, double_row: bool) -> MatmulMode:
        """The mode, given the two onezero flags and the part that each level spells its own way."""
        return MatmulMode(
            is_transpose=bool(self.is_transpose),
            is_stationary_onezero=bool(stationary),
            is_moving_onezero=bool(moving),
            double_row=double_row,
            tile_position=integers(self.tile_position),
            tile_size=integers(self.tile_size),
            replication=(
                self.replication_resolution.value.data,
                self.replication_shift_amnt.value.data,
                self.replication_num_rows.value.data,
            ),
        )


def is_double_row(perf_mode: StringAttr, spellings: tuple[str, str]) -> bool:
    """Reads `perf_mode`, given a level's names for the plain and the double-row mode."""
    if perf_mode.data not in spellings:
        raise TilewrightError(f"perf_mode is {perf_mode}, expected {one_of(spellings)}")
    return perf_mode.data == spellings[1]
