"""The rules that several instructions have."""

from collections.abc import Iterator, Sequence

from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.tiles import GPSIMD_PARTITIONS, Memory, Tile
from tilewright.support.diagnostics import TilewrightError, one_of


def only_from(first: Generation, generation: Generation, subject: str) -> Iterator[str]:
    """An objection, unless the generation is `first` or a later one."""
    if generation.core_version < first.core_version:
        yield f"has {subject}, which {generation} lacks, expected {first} or later"


def check_from(first: Generation, generation: Generation) -> None:
    """For an instruction that earlier generations lack."""
    if generation.core_version < first.core_version:
        raise TilewrightError(f"needs {first} or later, but the architecture is {generation}")


def type_objections(tile: Tile, *barred: str) -> Iterator[str]:
    if tile.element_type.name in barred:
        yield f"has {tile.name} as {tile.element_type}, which it does not take"


def transpose_objections(dst: Tile, generation: Generation, step: int | None) -> Iterator[str]:
    """For the Tensor engine, which moves each byte of an exact transpose to a 16-bit slot."""
    is_packed = dst.element_type.size == 1 and dst.free_size > 1 and step not in (2, None)
    if is_packed and generation.has_exact_transpose:
        yield f"writes {dst.element_type} to PSUM with a step of {step}, expected 2"


def check_type(tile: Tile, allowed: Sequence[ElementType], generation: Generation) -> None:
    if tile.element_type not in allowed:
        raise TilewrightError(
            f"{tile.name} is {tile.element_type}, expected {one_of(allowed)} on {generation}"
        )


def check_same_type(dst: Tile, source: Tile) -> None:
    if dst.element_type is not source.element_type:
        raise TilewrightError(
            f"dst is {dst.element_type}, expected {source.element_type} as in {source.name}"
        )


def check_float32(operand: Tile | float) -> None:
    if isinstance(operand, Tile) and operand.element_type is not F32:
        raise TilewrightError(f"{operand.name} is {operand.element_type}, expected f32")


def check_integer(tile: Tile) -> None:
    if not tile.element_type.name.lstrip("us").startswith("i") or tile.element_type.size > F32.size:
        raise TilewrightError(
            f"{tile.name} is {tile.element_type}, expected integers of up to 32 bits"
        )


def check_scalar(tile: Tile, *memories: Memory) -> None:
    """Checks that it is one integer, in one of `memories`."""
    tile.check(*memories)
    check_integer(tile)
    if tile.size != 1:
        raise TilewrightError(f"{tile.name} has shape {list(tile.shape)}, expected one element")


def check_free_size(tile: Tile, least: int, most: int | None = None) -> None:
    if not least <= tile.free_size <= (most or least):
        expected = f"{least} to {most}" if most else least
        raise TilewrightError(f"{tile.name} has free size {tile.free_size}, expected {expected}")


def check_same_partitions(tile: Tile, other: Tile, reason: str = "") -> None:
    if tile.partitions != other.partitions:
        raise TilewrightError(
            f"{tile.name} has {tile.partitions} partitions, "
            f"expected {other.partitions} as in {other.name}{reason}"
        )


def check_same_free_size(tile: Tile, other: Tile) -> None:
    if tile.free_size != other.free_size:
        raise TilewrightError(
            f"{tile.name} has free size {tile.free_size}, "
            f"expected {other.free_size} as in {other.name}"
        )


def check_shape(tile: Tile, partitions: int, free_size: int, reason: str = "") -> None:
    """With its free axes flattened."""
    if (tile.partitions, tile.free_size) != (partitions, free_size):
        raise TilewrightError(
            f"{tile.name} has shape {list(tile.shape)}, "
            f"expected [{partitions}, {free_size}]{reason}"
        )


def check_gpsimd_groups(tile: Tile) -> None:
    if tile.partitions % GPSIMD_PARTITIONS:
        raise TilewrightError(
            f"{tile.name} has {tile.partitions} partitions, "
            f"expected a multiple of {GPSIMD_PARTITIONS}"
        )


def check_one_input_in_psum(first: Tile, second: Tile) -> None:
    if first.memory is second.memory is Memory.PSUM:
        raise TilewrightError("has both inputs in PSUM, expected at most one")


def check_integer_value(name: str, value: float, element_type: ElementType) -> None:
    count = 256**element_type.size
    low = 0 if element_type.storage.startswith("u") else -count // 2
    if not low <= value < low + count or value % 1:
        raise TilewrightError(
            f"{name} is {value}, expected an integer from {low} to {low + count - 1} "
            f"for {element_type}"
        )
