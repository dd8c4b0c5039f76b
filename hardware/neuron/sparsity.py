"""Tags, and the product that they define (reconstructed; see docs/sparse.md).

The 128 rows of the array form 32 groups: group g is rows g, 32 + g, 64 + g and 96 + g. A tag's
upper two bits pick one of its group's rows, and its lower two bits a lane of that row.
"""

import numpy as np

from tilewright.hardware.neuron.matmul import PE_ROWS, TAGS_PER_WORD
from tilewright.hardware.neuron.patterns import GROUPS, QUADRANTS
from tilewright.hardware.numerics import Array
from tilewright.support.diagnostics import TilewrightError

LANE_BITS = 2
LANE_MASK = 2**LANE_BITS - 1

_TAG_BITS = 4
_SHIFTS = _TAG_BITS * np.arange(TAGS_PER_WORD, dtype=np.uint16)
_PIECE_ELEMENTS = 2**15
_EACH_TAG = 0x1111
_GROUP_OF_ROW = (np.arange(PE_ROWS, dtype=np.uint16) % GROUPS)[:, None]


def pack_tags(tags: Array) -> Array:
    """Packs one instruction's `[rows, M]` tags into words, last column first, low nibble first."""
    nibbles = tags[:, ::-1].astype(np.uint16).reshape(len(tags), -1, TAGS_PER_WORD)
    return np.bitwise_or.reduce(nibbles << _SHIFTS, axis=2)


def unpack_tags(words: Array) -> Array:
    """The inverse of `pack_tags`."""
    octets = np.ascontiguousarray(words, dtype="<u2").view(np.uint8)
    tags = np.empty((len(words), 2 * octets.shape[1]), np.uint8)
    tags[:, ::-2] = octets & (2**_TAG_BITS - 1)
    tags[:, -2::-2] = octets >> _TAG_BITS
    return tags


def tags_for(positions: Array, ratio: int) -> Array:
    """The tags that pick these positions of a group, which run quadrant by quadrant."""
    return (positions // ratio << LANE_BITS) + positions % ratio


def random_tag_words(shape: tuple[int, ...], ratio: int, generator: np.random.Generator) -> Array:
    """Words whose tags are any that `ratio` allows."""
    picked = generator.integers(QUADRANTS * ratio, size=(*shape, TAGS_PER_WORD), dtype=np.uint16)
    return np.asarray(np.bitwise_or.reduce(tags_for(picked, ratio) << _SHIFTS, axis=-1))


def are_lanes_fed(words: Array, ratio: int) -> bool:
    """Whether their tags would pass `check_lanes`."""
    # Adding this to a lane carries into its tag's third bit if the lane is too high.
    lift = _EACH_TAG * (LANE_MASK + 1 - ratio)
    return not (lift and ((words & _EACH_TAG * LANE_MASK) + lift & _EACH_TAG << LANE_BITS).any())


def check_lanes(tags: Array, ratio: int) -> None:
    """Checks that no tag points at a lane that is not fed, which the hardware leaves undefined."""
    lanes = tags & LANE_MASK
    if lanes.max() >= ratio:
        row, column = np.argwhere(lanes >= ratio)[0]
        raise TilewrightError(
            f"has a tag that points at a lane not fed: tag {tags[row, column]} at row "
            f"{row}, column {column} names lane {lanes[row, column]}, "
            f"expected a lane below the compress_ratio of {ratio}"
        )


def expand(stationary: Array, tags: Array, ratio: int) -> Array:
    """The dense `[128 * count * ratio, M]` weights of `[128, count, M]` ones with these tags.

    That is for `count` matmuls. Weights that pick the same element add up.
    """
    count, columns = map(int, stationary.shape[1:])
    dense, tag = np.zeros(stationary.size * ratio, stationary.dtype), np.arange(2**_TAG_BITS)
    of_tag = ((tag >> LANE_BITS) * GROUPS * count * ratio + (tag & LANE_MASK)) * columns
    in_row = np.arange(count)[:, None] * ratio * columns + np.arange(columns)
    # A few groups at a time, so that what is scattered to stays in the cache.
    step = max(1, _PIECE_ELEMENTS // (QUADRANTS * count * columns))
    quadrants = [each.reshape(QUADRANTS, GROUPS, count, columns) for each in (stationary, tags)]
    for first in range(0, GROUPS, step):
        weights, picks = (each[:, first : first + step] for each in quadrants)
        positions = of_tag.take(picks)
        positions += in_row
        positions += np.arange(GROUPS)[first : first + step, None, None] * (count * ratio * columns)
        np.add.at(dense, positions.ravel(), weights.ravel())
    return dense.reshape(-1, columns)


def picked_product(stationary: Array, tags: Array, moving: Array) -> Array:
    """`Y[m, n] = sum over p of stationary[p, m] * moving[row and lane of tag (p, m), n]`."""
    _, ratio, free = moving.shape
    rows = ((tags >> LANE_BITS) * GROUPS + _GROUP_OF_ROW) * ratio + (tags & LANE_MASK)
    fed = moving.reshape(PE_ROWS * ratio, free)
    return np.stack([stationary[:, m] @ fed[rows[:, m]] for m in range(stationary.shape[1])])
