"""The language's element types, operators, buffers and enumerations."""

from collections.abc import Mapping
from enum import Enum, IntEnum, StrEnum
from typing import Any, cast

from tilewright.hardware.element_types import E8M0, ELEMENT_TYPES, TF32, ElementType
from tilewright.hardware.mx.formats import MX_FORMATS
from tilewright.hardware.neuron.tiles import Memory
from tilewright.support.diagnostics import TilewrightError, one_of

DTYPE_NAMES = {
    **{element_type: element_type.storage for element_type in ELEMENT_TYPES.values()},
    **{packed: f"{found.name}_x4" for packed, found in MX_FORMATS.items()},
    TF32: "tfloat32",
    E8M0: "float8_e8m0fnu",
}
"""How the language spells each element type. A dtype is such a string."""

DTYPES = {
    **{name: t for t, name in reversed(DTYPE_NAMES.items()) if t.size <= 4},
    "bool": ELEMENT_TYPES["ui8"],
}


def dtype_name(dtype: Any) -> str:
    """Takes the language's names, and the types and dtypes of NumPy, JAX and PyTorch."""
    if type(dtype) is str:
        return dtype
    return getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")


def element_type_named(dtype: Any) -> ElementType:
    if (found := DTYPES.get(name := dtype_name(dtype))) is None:
        raise TilewrightError(
            f"the dtype {name} is not supported, expected {one_of(sorted(DTYPES))}"
        )
    return found


_OPERATOR_NAMES = {
    **{"amax": "maximum", "max": "maximum", "amin": "minimum", "min": "minimum"},
    **{"sum": "add", "prod": "multiply", "all": "logical_and", "any": "logical_or"},
    **{"absolute": "abs", "fabs": "abs", "true_divide": "divide", "pow": "power"},
    "remainder": "mod",
}


def operator_name(function: object) -> str:
    """The operator that one of the language's functions, or of NumPy's, stands for."""
    name = getattr(function, "__name__", "")
    return _OPERATOR_NAMES.get(name, name)


class MemoryRegion(StrEnum):
    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"


class _ArgumentRegion:
    """Equal to both kinds of HBM: AWS's kernels test their arguments against either."""

    def __eq__(self, other: object) -> bool:
        return other is self or other in (MemoryRegion.private_hbm, MemoryRegion.shared_hbm)

    def __hash__(self) -> int:
        return hash(MemoryRegion.shared_hbm)

    def __repr__(self) -> str:
        return MemoryRegion.shared_hbm.value


ARGUMENT_REGION = cast(MemoryRegion, _ArgumentRegion())

MEMORIES = {
    MemoryRegion.sbuf: Memory.SBUF,
    MemoryRegion.psum: Memory.PSUM,
    MemoryRegion.private_hbm: Memory.HBM,
    MemoryRegion.shared_hbm: Memory.HBM,
}
REGIONS = {memory: region for region, memory in MEMORIES.items()}

engine = Enum("engine", "unknown tensor scalar gpsimd dma vector sync", start=0)
reduce_cmd = Enum("reduce_cmd", "idle reset reduce reset_reduce load_reduce", start=0)
dge_mode = Enum("dge_mode", "unknown swdge hwdge none", start=0)
oob_mode = Enum("oob_mode", "error skip", start=0)
matmul_perf_mode = StrEnum("matmul_perf_mode", "none double_row")
dma_engine = Enum("dma_engine", "dma gpsimd_dma")
nc_version = IntEnum("nc_version", "gen2 gen3 gen4", start=2)

ENUMERATIONS: Mapping[str, type[Enum]] = {
    "perf_mode": matmul_perf_mode,
    **{kind.__name__: kind for kind in (engine, reduce_cmd, dge_mode, oob_mode, dma_engine)},
}
"""By the name of the parameter that takes a member."""
