"""The forms in which an operand lies in HBM, and how each gets into quantised tiles."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

from tilewright.frontend.nki import isa as nisa
from tilewright.frontend.nki import language as nl
from tilewright.frontend.nki.constants import DTYPE_NAMES, dtype_name
from tilewright.frontend.nki.tensor import Tensor, in_full
from tilewright.hardware.mx.formats import BLOCK_PARTITIONS, MX_FORMATS, MX_LANES, MXFP8_FORMATS
from tilewright.hardware.mx.layout import (
    PACKED_TILES,
    QUADRANT_SCALES,
    SCALE_OFFSETS,
    Chunk,
    ScaleLayout,
    chunks_of,
    even,
    scale_count,
    scale_partitions,
    whole_quadrants,
)
from tilewright.hardware.neuron.blocking import schedule
from tilewright.hardware.neuron.mx import QUANTIZED_TYPES, SCALE_TYPES
from tilewright.hardware.neuron.tiles import PARTITIONS, QUADRANT_PARTITIONS, start_partitions
from tilewright.hardware.tiling import as_slice, ceil_divide, split
from tilewright.support.diagnostics import TilewrightError, check_choice, one_of


def padded(columns: range) -> range:
    return range(columns.start, columns.start + even(len(columns)))


class MxTiles:
    """Some columns of an operand, for each tile of K. Their rows and columns are padded."""

    def __init__(
        self, k_tiles: Sequence[range], columns: range, dtype: str, scale_dtype: str, packs: bool
    ) -> None:
        self.k_tiles, self.columns = k_tiles, columns
        self._sharing = min(PACKED_TILES, len(k_tiles)) if packs else 1
        height, width = whole_quadrants(len(k_tiles[0])), even(len(columns))
        data = nl.ndarray((height, len(k_tiles), width), dtype)
        scale_height = scale_partitions(height) + SCALE_OFFSETS[self._sharing - 1]
        slots = ceil_divide(len(k_tiles), self._sharing)
        scales = nl.ndarray((scale_height, slots, width), scale_dtype)
        self._data, self._scales = data, scales

    def data(self, number: int, columns: range) -> Tensor:
        height = whole_quadrants(len(self.k_tiles[number]))
        return self._data[:height, number, as_slice(columns, self.columns.start)]

    def scales(self, number: int, columns: range) -> Tensor:
        slot, first = self.place_of_scales(number)
        height = scale_partitions(whole_quadrants(len(self.k_tiles[number])))
        return self.all_scales(columns)[nl.ds(first, height), slot]

    def all_scales(self, columns: range) -> Tensor:
        return self._scales[:, :, as_slice(columns, self.columns.start)]

    def place_of_scales(self, number: int) -> tuple[int, int]:
        """Which of the tiles of scales a tile of K uses, and from which partition."""
        slot, turn = divmod(number, self._sharing)
        return slot, SCALE_OFFSETS[turn]


@dataclass(frozen=True)
class MxOperand(ABC):
    tensor: Tensor
    """Its first two axes are the rows, of four elements of K each, and the columns."""
    dtype: str
    """Of its quantised tiles."""

    @property
    def rows(self) -> int:
        return self.tensor.shape[0]

    @property
    def width(self) -> int:
        return self.tensor.shape[1]

    @property
    def scale_dtype(self) -> str:
        return nl.float8_e8m0fnu

    def part(self, columns: slice) -> Self:
        return replace(self, tensor=self.tensor[:, columns])

    def for_search(self) -> schedule.GemmOperand:
        found = self.tensor.element_type
        matrix = schedule.HbmLayout(found, self.tensor.strides[0], 1)
        return schedule.GemmOperand(matrix, self.width, found, is_swizzled=True)

    @abstractmethod
    def load(self, tiles: MxTiles, columns: range) -> None:
        """Fills these columns of the tiles, and any padding."""


class Swizzled(MxOperand):
    """`tensor` is `[rows, F, 4]`."""

    def load(self, tiles: MxTiles, columns: range) -> None:
        for number, rows in enumerate(tiles.k_tiles):
            source = self._stage(rows, columns)
            part = padded(columns)
            nisa.quantize_mx(tiles.data(number, part), source, tiles.scales(number, part))

    def _stage(self, rows: range, columns: range) -> Tensor:
        shape = (whole_quadrants(len(rows)), even(len(columns)), MX_LANES)
        staged = nl.ndarray(shape, self.tensor.dtype)
        if shape[:2] != (len(rows), len(columns)):
            nisa.memset(staged, 0)
        source = self.tensor[as_slice(rows), as_slice(columns)]
        nisa.dma_copy(staged[: len(rows), : len(columns)], source, dge_mode=nisa.dge_mode.none)
        return staged


class Swizzling(NamedTuple):
    """How an unswizzled operand lies, and how it is brought into the array's layout."""

    is_f_by_k: bool
    is_consecutive: bool
    """Whether a block is 32 consecutive elements of K, and not four runs of 8."""
    uses_array: bool
    """Whether the Tensor engine transposes it, and not a DMA."""
    depth_step: int
    """What K must be a multiple of."""


@dataclass(frozen=True)
class Unswizzled(Swizzled):
    """`tensor` is `[K, F]`, with either side by side."""

    swizzling: Swizzling

    @property
    def rows(self) -> int:
        return len(self.tensor) // MX_LANES

    @cached_property
    def _chunks(self) -> list[Chunk]:
        return chunks_of(len(self.tensor))

    def for_search(self) -> schedule.GemmOperand:
        found = self.tensor.element_type
        return schedule.GemmOperand(
            schedule.HbmLayout(found, *self.tensor.strides), self.width, found
        )

    def _stage(self, rows: range, columns: range) -> Tensor:
        shape = (whole_quadrants(len(rows)), MX_LANES, even(len(columns)))
        staged = nl.ndarray(shape, self.tensor.dtype)
        if shape[::2] != (len(rows), len(columns)):
            nisa.memset(staged, 0)
        for part, lanes in self._lanes(rows, self.tensor[:, as_slice(columns)]):
            target = staged[as_slice(part, rows.start), :, : len(columns)]
            if not self.swizzling.is_f_by_k:
                nisa.dma_copy(target, lanes, dge_mode=nisa.dge_mode.none)
            elif self.swizzling.uses_array or self.swizzling.is_consecutive:
                _transpose_on_array(staged, part.start - rows.start, lanes)
            else:
                nisa.dma_transpose(target, lanes.permute((2, 1, 0)), dge_mode=nisa.dge_mode.none)
        return staged.permute((0, 2, 1))

    def _lanes(self, rows: range, matrix: Tensor) -> Iterator[tuple[range, Tensor]]:
        """Parts of these rows, each with its elements as `[rows, 4, F]`."""
        if self.swizzling.is_consecutive:
            yield rows, matrix.reshape_dim(0, (-1, MX_LANES))[as_slice(rows)]
            return
        # These rows lie in at most three chunks, from the whole one that the first is in.
        first = rows.start // PARTITIONS
        for chunk in self._chunks[first : first + 3]:
            shared = range(max(rows.start, chunk.rows.start), min(rows.stop, chunk.rows.stop))
            if shared:
                lanes = matrix[nl.ds(*chunk)].reshape_dim(0, (MX_LANES, -1))
                yield shared, lanes[:, as_slice(shared, chunk.rows.start)].permute((1, 0, 2))


def _transpose_on_array(staged: Tensor, first_row: int, lanes: Tensor) -> None:
    """Loads `lanes` as it lies, with K side by side, and transposes each lane into its place."""
    height, _, width = lanes.shape
    is_interleaved = lanes.strides[1] == 1
    for columns in map(as_slice, split(range(width), PARTITIONS)):
        source = lanes[:, :, columns].permute((2, 0, 1) if is_interleaved else (2, 1, 0))
        loaded = nl.load(source)
        flipped = nl.ndarray((height, MX_LANES, len(loaded)), lanes.dtype, nl.psum)
        for lane in range(MX_LANES):
            nisa.nc_transpose(
                flipped[:, lane], loaded[:, :, lane] if is_interleaved else loaded[:, lane]
            )
        target = staged[nl.ds(first_row, height), :, columns]
        if first_row in start_partitions(height):
            nisa.tensor_copy(target, flipped, nisa.scalar_engine)
        else:
            nisa.dma_copy(target, nl.copy(flipped), dge_mode=nisa.dge_mode.none)


@dataclass(frozen=True)
class Quantised(MxOperand):
    scales: Tensor
    layout: ScaleLayout

    @property
    def scale_dtype(self) -> str:
        return self.scales.dtype

    @staticmethod
    def scratch_for(operand: MxOperand, layout: ScaleLayout) -> "Quantised":
        """Room for an operand's quantised tiles, with their padding, that only this core sees."""
        rows, width = whole_quadrants(operand.rows), even(operand.width)
        spilled = nl.ndarray((rows, width), operand.dtype, nl.private_hbm)
        shape = (layout.height(rows), width)
        spilled_scales = nl.ndarray(shape, operand.scale_dtype, nl.private_hbm)
        return Quantised(spilled, operand.dtype, spilled_scales, layout)

    def part(self, columns: slice) -> Self:
        return replace(super().part(columns), scales=self.scales[:, columns])

    def load(self, tiles: MxTiles, columns: range) -> None:
        part = padded(columns)
        is_narrow = part.stop > self.width
        if is_narrow or whole_quadrants(tiles.k_tiles[-1].stop) > self.rows:
            nisa.memset(tiles.all_scales(part), 0)
        for number, rows in enumerate(tiles.k_tiles):
            if is_narrow or whole_quadrants(rows.stop) > self.rows:
                nisa.memset(tiles.data(number, part), 0)
        for tile, stored in self._parts(tiles, part):
            nisa.dma_copy(tile, stored, dge_mode=nisa.dge_mode.none)

    def store(self, tiles: MxTiles, columns: range) -> None:
        for tile, stored in self._parts(tiles, padded(columns)):
            nisa.dma_copy(stored, tile, dge_mode=nisa.dge_mode.none)

    def _stored(self, rows: range) -> range:
        """Those of a tile's rows and its padding that the tensor has."""
        return range(rows.start, min(whole_quadrants(rows.stop), self.rows))

    def _parts(self, tiles: MxTiles, columns: range) -> Iterator[tuple[Tensor, Tensor]]:
        """What each DMA moves, in SBUF and in HBM: the scales, and then the data."""
        columns = columns[: self.width - columns.start]
        yield from self._scale_parts(tiles, columns)
        for number, rows in enumerate(map(self._stored, tiles.k_tiles)):
            tile = tiles.data(number, columns)[: len(rows)]
            yield tile, self.tensor[as_slice(rows), as_slice(columns)]

    def _scale_parts(self, tiles: MxTiles, columns: range) -> Iterator[tuple[Tensor, Tensor]]:
        """Runs of rows, which leave out the gaps. Packed scales have longer ones."""
        runs: dict[tuple[int, int], range] = {}  # Rows in HBM, by where they end in SBUF.
        for number, rows in enumerate(map(self._stored, tiles.k_tiles)):
            slot, offset = tiles.place_of_scales(number)
            for start in range(0, len(rows), QUADRANT_PARTITIONS):
                first = self.layout.row_of(rows[start] // BLOCK_PARTITIONS)
                count = min(scale_count(len(rows) - start), QUADRANT_SCALES)
                end = first + count
                if (before := runs.get(place := (slot, start + offset))) and before.stop == first:
                    first = runs.pop(place).start
                runs[slot, start + offset + count] = range(first, end)
        on_chip = tiles.all_scales(columns)
        for (slot, end), rows in runs.items():
            yield (
                on_chip[end - len(rows) : end, slot],
                self.scales[as_slice(rows), as_slice(columns)],
            )


def dtype_among(parameter: str, given: Any, names: Sequence[str]) -> str:
    check_choice(parameter, name := dtype_name(given), names)
    return name


def operand_of(
    side: str, given: object, scales: object, swizzling: Swizzling | None, element: str, packs: bool
) -> MxOperand:
    """`element` is the type to quantise to, and that of packed words which do not say theirs.

    `swizzling` is None for an operand that is swizzled already.
    """
    if isinstance(given, tuple | list) and len(pair := cast(Sequence[object], given)) == 2:
        if scales is not None:
            raise TilewrightError(
                f"{side} is (data, scales) and {side}_scales is given too, expected one of them"
            )
        given, scales = pair
    tensor = _matrix(side, cast(object, given))
    if scales is not None:
        return _quantised(side, tensor, _matrix(f"{side}_scales", scales), element, packs)
    if tensor.element_type not in QUANTIZED_TYPES:
        raise TilewrightError(
            f"{side} is {tensor.dtype}, expected bfloat16 or float16, or quantised data with "
            f"{side}_scales"
        )
    shape = list(tensor.shape)
    if swizzling is None:
        if not shape[1] % MX_LANES:
            return Swizzled(tensor.reshape_dim(1, (-1, MX_LANES)), f"{element}_x4")
        form = "[K / 4, 4 * F]"
    else:
        matrix = tensor.permute((1, 0)) if swizzling.is_f_by_k else tensor
        if not len(matrix) % swizzling.depth_step:
            return Unswizzled(matrix, f"{element}_x4", swizzling)
        axes = "[F, K]" if swizzling.is_f_by_k else "[K, F]"
        form = f"{axes} with K a multiple of {swizzling.depth_step}"
    raise TilewrightError(
        f"{side} has shape {shape}, expected {form} for {side}_is_swizzled={swizzling is None}"
    )


def _matrix(name: str, given: object) -> Tensor:
    if not isinstance(given, Tensor) or given.ndim != 2 or given.memory.is_on_chip:
        raise TilewrightError(f"{name} is {in_full(given)}, expected a matrix in HBM")
    return given


def _quantised(side: str, data: Tensor, scales: Tensor, element: str, packs: bool) -> Quantised:
    words = _as_words(side, data, element)
    if scales.element_type not in SCALE_TYPES:
        expected = one_of(DTYPE_NAMES[found] for found in SCALE_TYPES)
        raise TilewrightError(f"the scales of {side} are {scales.dtype}, expected {expected}")
    rows, width = words.shape
    fitting = [layout for layout in ScaleLayout if scales.shape == (layout.height(rows), width)]
    allowed = [layout for layout in ScaleLayout if (layout is ScaleLayout.PACKED) == bool(packs)]
    # Where two layouts have one shape, they also have the same rows.
    if (layout := next((found for found in allowed if found in fitting), None)) is None:
        shapes = one_of(f"[{found.height(rows)}, {width}] ({found})" for found in allowed)
        raise TilewrightError(
            f"the scales of {side} have shape {list(scales.shape)}"
            + "".join(f" ({found})" for found in fitting[:1])
            + f", expected {shapes} for use_scale_packing={bool(packs)}"
        )
    return Quantised(words, words.dtype, scales, layout)


def _as_words(side: str, data: Tensor, element: str) -> Tensor:
    if data.element_type in MX_FORMATS:
        return data
    plain, raw = [found.name for found in MXFP8_FORMATS], [nl.uint8, nl.uint32, nl.int32]
    if data.dtype not in (*plain, *raw):
        expected = one_of(["an x4 type", *plain, *raw])
        raise TilewrightError(f"{side} has scales and is {data.dtype}, expected {expected}")
    if data.shape[1] * data.element_type.size % MX_LANES:
        raise TilewrightError(
            f"{side} has shape {list(data.shape)} of {data.dtype}, expected [K / 4, 4 * F]"
        )
    return data.view(f"{data.dtype if data.dtype in plain else element}_x4")
