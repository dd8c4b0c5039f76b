"""The Tensor engine's dense and sparse matmuls, and their rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

from tilewright.hardware.element_types import (
    F8E4M3,
    F8E4M3FN,
    F32,
    FP8_TYPES,
    TF32,
    UI16,
    ElementType,
)
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction
from tilewright.hardware.neuron.parameters import Choice, In, InOut, Integers, Parameter, Role
from tilewright.hardware.neuron.rules import (
    check_same_partitions,
    check_shape,
    check_type,
    transpose_objections,
)
from tilewright.hardware.neuron.speeds import LEAST_CYCLES
from tilewright.hardware.neuron.tiles import PARTITIONS, PSUM_BANK_BYTES, Memory, Tile
from tilewright.support.diagnostics import TilewrightError, check_choice, one_of

PE_ROWS = PARTITIONS
PE_COLUMNS = 128
FLOAT32_PENALTY = 4
"""A float32 matmul's cycles over any other's. It has nothing to do with the compression ratio."""

PERF_MODES = ("none", "double_row")
COMPRESS_RATIOS = (2, 3, 4)
TAGS_PER_WORD = 4
TAG_TYPE = UI16

WIDE_TYPES = (F32, TF32)


@dataclass(frozen=True)
class MatmulMode:
    """How the array is set up. A load and the multiplies that use it must agree in this."""

    is_transpose: bool = False
    double_row: bool = False
    tile_position: tuple[int, ...] = (0, 0)
    tile_size: tuple[int, ...] = (PE_ROWS, PE_COLUMNS)

    @property
    def rows(self) -> range:
        """The rows of the array that it uses."""
        return range(self.tile_position[0], self.tile_position[0] + self.tile_size[0])

    @property
    def columns(self) -> range:
        return range(self.tile_position[1], self.tile_position[1] + self.tile_size[1])

    def meets(self, other: "MatmulMode") -> bool:
        """Whether the two have cells of the array in common."""
        pairs = (self.rows, other.rows), (self.columns, other.columns)
        return all(a.start < b.stop and b.start < a.stop for a, b in pairs)

    def check_pe_tile(self, loaded: Tile, generation: Generation) -> None:
        position, size = self.tile_position, self.tile_size
        for name, value in (("tile_position", position), ("tile_size", size)):
            if len(value) != 2:
                raise TilewrightError(f"{name} is {list(value)}, expected [row, column]")
        for axis, start, length in zip(("row", "column"), position, size, strict=True):
            if length not in generation.array_tile_sizes:
                raise TilewrightError(
                    f"tile_size has {length} {axis}s, "
                    f"expected {one_of(generation.array_tile_sizes)} on {generation}"
                )
            if start not in (starts := range(0, PE_ROWS, length)):
                raise TilewrightError(
                    f"tile_position is at {axis} {start}, "
                    f"expected {one_of(starts)} for {length} {axis}s"
                )
        if loaded.partitions > size[0]:
            raise TilewrightError(
                f"{loaded.name} has {loaded.partitions} partitions, "
                f"expected at most the {size[0]} rows of tile_size"
            )
        if self.double_row:
            self.refuse_column_tiling("with double_row")
        if loaded.free_size > size[1] < PE_COLUMNS:
            raise TilewrightError(
                f"{loaded.name} has free size {loaded.free_size}, "
                f"expected at most the {size[1]} columns of tile_size"
            )

    def refuse_column_tiling(self, reason: str) -> None:
        found = (*self.tile_position[1:], *self.tile_size[1:])
        if len(found) == 2 and found != (0, PE_COLUMNS):
            raise TilewrightError(
                f"does not take column tiling {reason}: it has {found[1]} columns at column "
                f"{found[0]}, expected {PE_COLUMNS} at 0"
            )


def matmul_cycles(m: int, n: int, element_type: ElementType, has_shortcut: bool = False) -> float:
    """For an `[m, n]` result. K, the compression ratio and double_row do not change them.

    With a shortcut, one side has only zeros and ones, which halves the penalty of float32.
    """
    penalty = FLOAT32_PENALTY / (1 + has_shortcut) if element_type is F32 else 1
    return max(min(LEAST_CYCLES, m), n) * penalty


@dataclass(frozen=True, kw_only=True)
class Matmul(Instruction):
    """dst[M, N] = stationary[K, M].T @ moving[K, N]. Each level writes out its own op."""

    NAME, BIR_NAME = "nc_matmul", "matmult"
    ENGINES = (Engine.TENSOR,)

    dst: InOut
    stationary: In
    moving: In
    is_stationary_onezero: bool = False
    is_moving_onezero: bool = False
    is_transpose: bool = False
    accumulate: bool | None = None
    """In BIR, a flag that may differ between executions says this instead."""
    tile_position: Integers | None = None
    tile_size: Integers | None = None
    perf_mode: Choice = PERF_MODES[0]
    replication: tuple[int, ...] = (0, 0, 0)
    """Below the nki level: resolution, shift amount and number of rows."""

    def role(self, parameter: Parameter) -> Role:
        overwrites = parameter.name == "dst" and self.accumulate is False
        return Role.OUT if overwrites else super().role(parameter)

    @cached_property
    def mode(self) -> MatmulMode:
        if bool(self.tile_position) != bool(self.tile_size):
            raise TilewrightError(
                "has one of tile_position and tile_size, expected both or neither"
            )
        return MatmulMode(
            self.is_transpose,
            is_double_row(self.perf_mode),
            self.tile_position or MatmulMode.tile_position,
            self.tile_size or MatmulMode.tile_size,
        )

    @property
    def stationary_contraction_rank(self) -> int:
        """How many leading axes of the stationary tile are summed over."""
        return 2 if self.mode.double_row else 1

    @property
    def moving_contraction_rank(self) -> int:
        return self.stationary_contraction_rank

    @cached_property
    def m(self) -> int:
        return prod(self.stationary.shape[self.stationary_contraction_rank :])

    @cached_property
    def n(self) -> int:
        return prod(self.moving.shape[self.moving_contraction_rank :])

    @property
    def flops(self) -> int:
        """Those of the dense product that it stands for."""
        return 2 * self.m * self.moving.size

    @property
    def working_type(self) -> ElementType:
        """The input type that sets its speed: float32 if either input is."""
        return F32 if self.stationary.element_type is F32 else self.moving.element_type

    def cycles(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        is_exact = self.is_transpose and generation.has_exact_transpose
        has_shortcut = is_exact or self.is_stationary_onezero or self.is_moving_onezero
        return matmul_cycles(self.m, self.n, self.working_type, has_shortcut)

    def check(self, generation: Generation) -> None:
        for tile in self.inputs:
            tile.check(Memory.SBUF)
        self.dst.check(Memory.PSUM)
        self.check_types(generation)
        check_contraction(self.inputs)
        self.check_mode(generation)
        self.check_sizes(generation)

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        return transpose_objections(self.dst, generation, dst_step)

    def check_types(self, generation: Generation) -> None:
        check_type(self.moving, generation.matmul_input_types, generation)
        check_type(self.stationary, generation.matmul_input_types, generation)
        stationary, moving = self.stationary.element_type, self.moving.element_type
        pair = f"{self.stationary.name} is {stationary} and {self.moving.name} is {moving}"
        if (stationary in WIDE_TYPES) != (moving in WIDE_TYPES):
            raise TilewrightError(f"{pair}, expected both or neither to be f32 or tf32")
        if {stationary, moving} == {F8E4M3, F8E4M3FN}:
            raise TilewrightError(f"{pair}, expected one kind of E4M3")
        results = generation.matmul_result_types
        if self.is_transpose and generation.has_exact_transpose:
            results = tuple(dict.fromkeys((*results, stationary)))
        check_type(self.dst, results, generation)

    def check_mode(self, generation: Generation) -> None:
        if self.mode.double_row:
            self._check_double_row(generation)
        self.mode.check_pe_tile(self.stationary, generation)
        if min(self.replication) < 0:
            raise TilewrightError(
                f"has replication fields {list(self.replication)}, expected none below 0"
            )

    def check_sizes(self, generation: Generation) -> None:
        max_n = generation.matmul_result_banks * PSUM_BANK_BYTES // self.dst.element_type.size
        if self.m > PE_COLUMNS:
            swapped = self.n <= PE_COLUMNS and self.m <= max_n
            raise TilewrightError(
                f"{self.stationary.name} has free size {self.m}, expected at most {PE_COLUMNS}"
                + (f"; is it swapped with {self.moving.name}?" if swapped else "")
            )
        if self.n > max_n:
            raise TilewrightError(
                f"{self.moving.name} has free size {self.n}, "
                f"expected at most {max_n} on {generation}"
            )
        reason = f": the free sizes of {self.stationary.name} and {self.moving.name}"
        check_shape(self.dst, self.m, self.n, reason)
        k = self.moving.partitions
        if self.is_transpose and self.moving_contraction_rank == 1 and self.n != k:
            raise TilewrightError(
                f"{self.moving.name} has shape {list(self.moving.shape)}, "
                f"expected [{k}, {k}], the identity matrix, for is_transpose"
            )

    def _check_double_row(self, generation: Generation) -> None:
        generation.require("double_row", lambda each: each.has_double_row)
        if self.is_transpose:
            raise TilewrightError("cannot combine double_row with is_transpose")
        for tile in self.inputs:
            if tile.element_type not in FP8_TYPES:
                raise TilewrightError(
                    f"{tile.name} is {tile.element_type}, expected an fp8 type for double_row"
                )
            if len(tile.shape) < 3 or tile.shape[1] != 2:
                raise TilewrightError(
                    f"{tile.name} has shape {list(tile.shape)}, "
                    "expected [partitions, 2, free] for double_row"
                )


@dataclass(frozen=True, kw_only=True)
class SparseMatmul(Matmul):
    """A matmul in which each stationary element's tag picks the moving element that it meets."""

    NAME, BIR_NAME = "nc_matmul_sparse", "matmult_sparse"

    tags: In
    compress_ratio: int

    @property
    def moving_contraction_rank(self) -> int:
        return 2

    def check(self, generation: Generation) -> None:
        check_has_sparse_matmul(generation)
        super().check(generation)

    def check_types(self, generation: Generation) -> None:
        super().check_types(generation)
        check_type(self.tags, (TAG_TYPE,), generation)

    def check_mode(self, generation: Generation) -> None:
        if self.mode.double_row:
            raise TilewrightError("cannot combine double_row with sparsity")
        self.mode.refuse_column_tiling("with sparsity")
        super().check_mode(generation)

    def check_sizes(self, generation: Generation) -> None:
        ratio, moving = self.compress_ratio, self.moving
        check_compress_ratio(ratio)
        if len(moving.shape) < 3:
            raise TilewrightError(
                f"{moving.name} has shape {list(moving.shape)}, "
                f"expected [partitions, {ratio}, free] for compress_ratio {ratio}"
            )
        if moving.shape[1] != ratio:
            raise TilewrightError(
                f"{moving.name} has {moving.shape[1]} lanes (shape {list(moving.shape)}), "
                f"expected {ratio} for compress_ratio {ratio}"
            )
        super().check_sizes(generation)
        check_tag_count(self.stationary, self.tags)

    def check_even_result(self) -> None:
        """A rule of BIR. The levels above it give an odd size its plain meaning."""
        if self.dst.free_size % 2:
            raise TilewrightError(f"dst has free size {self.dst.free_size}, expected an even one")


def is_double_row(perf_mode: str, spellings: Sequence[str] = PERF_MODES) -> bool:
    """Reads `perf_mode`, given a level's names for the plain and the double-row mode."""
    if perf_mode not in spellings:
        raise TilewrightError(f'perf_mode is "{perf_mode}", expected {one_of(spellings)}')
    return perf_mode == spellings[1]


def check_has_sparse_matmul(generation: Generation) -> None:
    generation.require("is a sparse matmul, which", lambda each: each.has_sparse_matmul)


def check_compress_ratio(ratio: int) -> None:
    check_choice("compress_ratio", ratio, COMPRESS_RATIOS)


def check_contraction(inputs: Sequence[Tile]) -> None:
    """Checks that a matmul's inputs agree on the contraction dimension, their partition axis."""
    first, *others = inputs
    for tile in others:
        check_same_partitions(tile, first, ": they share the contraction dimension")


def check_tag_count(stationary: Tile, tags: Tile) -> None:
    words, spare = divmod(stationary.free_size, TAGS_PER_WORD)
    if spare:
        raise TilewrightError(
            f"{stationary.name} has free size {stationary.free_size}, "
            f"expected a multiple of {TAGS_PER_WORD}, the tags in one word"
        )
    if tags.free_size != words:
        raise TilewrightError(
            f"tags has shape {list(tags.shape)}, expected [{stationary.partitions}, {words}]: "
            f"one word for every {TAGS_PER_WORD} of {stationary.name}'s "
            f"{stationary.free_size} columns"
        )
