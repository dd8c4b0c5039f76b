"""What differs between Trainium's generations."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tilewright.hardware.element_types import (
    BF16,
    F8E4M3,
    F8E4M3FN,
    F8E5M2,
    F16,
    F32,
    TF32,
    ElementType,
)
from tilewright.hardware.neuron.tiles import LAUNCH_CORES
from tilewright.support.diagnostics import TilewrightError, one_of


@dataclass(frozen=True, eq=False)
class Generation:
    name: str
    core_version: int
    """2 for NeuronCore-v2, which AWS also calls gen2."""
    matmul_input_types: tuple[ElementType, ...]
    matmul_result_types: tuple[ElementType, ...]
    matmul_result_banks: int
    """The PSUM banks that one matmul may write."""
    array_tile_sizes: tuple[int, ...]
    """The rows, and the columns, of the parts into which the array can be cut."""
    has_sparse_matmul: bool
    has_double_row: bool
    has_exact_transpose: bool
    """Whether transpose mode moves bits. Otherwise it is a product, and NaN and Inf spread."""
    has_scalar_engine_copy: bool
    accumulates_onto_fill: bool
    """Whether a matmul may add onto what a memset or a copy put in PSUM."""
    has_constant_bias: bool
    """Whether an activation's bias may be a constant."""
    sbuf_partition_bytes: int
    sbuf_reserved_bytes: int
    """What AWS's compiler keeps for itself in each partition (reported)."""
    launch_cores: int
    """The most cores that one kernel runs on."""
    has_mx: bool = False

    def __str__(self) -> str:
        return self.name

    def require(self, subject: str, is_able: "Callable[[Generation], bool]") -> None:
        if not is_able(self):
            able = one_of(filter(is_able, GENERATIONS.values()))
            raise TilewrightError(f"{subject} needs {able}, but the architecture is {self}")


_INPUT_TYPES = (F32, TF32, BF16, F16, F8E4M3, F8E5M2)

TRN1 = Generation(
    name="trn1",
    core_version=2,
    matmul_input_types=_INPUT_TYPES,
    matmul_result_types=(F32,),
    matmul_result_banks=1,
    array_tile_sizes=(64, 128),
    has_sparse_matmul=False,
    has_double_row=False,
    has_exact_transpose=False,
    has_scalar_engine_copy=False,
    accumulates_onto_fill=False,
    has_constant_bias=False,
    sbuf_partition_bytes=192 * 1024,
    sbuf_reserved_bytes=16384,
    launch_cores=1,
)
TRN2 = Generation(
    name="trn2",
    core_version=3,
    matmul_input_types=_INPUT_TYPES,
    matmul_result_types=(F32,),
    matmul_result_banks=1,
    array_tile_sizes=(32, 64, 128),
    has_sparse_matmul=True,
    has_double_row=True,
    has_exact_transpose=True,
    has_scalar_engine_copy=True,
    accumulates_onto_fill=False,
    has_constant_bias=True,
    sbuf_partition_bytes=224 * 1024,
    sbuf_reserved_bytes=16392,
    launch_cores=LAUNCH_CORES,
)
TRN3 = replace(
    TRN2,
    name="trn3",
    core_version=4,
    matmul_input_types=(*_INPUT_TYPES, F8E4M3FN),
    matmul_result_types=(F32, BF16),
    matmul_result_banks=8,
    accumulates_onto_fill=True,
    sbuf_partition_bytes=256 * 1024,
    has_mx=True,
)

GENERATIONS = {generation.name: generation for generation in (TRN1, TRN2, TRN3)}
