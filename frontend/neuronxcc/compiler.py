"""`neuronxcc.nki.compiler`: direct allocation, and directives that only guide AWS's compiler."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from math import prod
from typing import Any, Self

from tilewright.frontend.neuronxcc.allocation import Allocator
from tilewright.frontend.nki import language as current
from tilewright.frontend.nki.constants import MemoryRegion
from tilewright.frontend.nki.missing import module_getattr
from tilewright.hardware.neuron.tiles import PSUM_BANK_BYTES, start_partitions
from tilewright.hardware.tiling import round_up
from tilewright.support.diagnostics import TilewrightError

__all__ = [
    "allocation_scope", "enable_stack_allocator", "force_auto_alloc", "multi_buffer", "no_reorder",
    "psum", "sbuf", "skip_middle_end_transformations",
]  # fmt: skip

__getattr__ = module_getattr("neuronxcc.nki.compiler", __all__)

_ALLOCATOR_PARAMETERS = ("idx", "pdim_size", "fdim_size")
FORCES_AUTO_ALLOC, SKIPS_REWRITES = "_forces_auto_alloc", "_skips_rewrites"
"""Attributes that mark a kernel's function."""


def _slot(index: Sequence[int], counts: Sequence[int], name: str) -> int:
    """The row-major position of the block, with each index taken modulo its count."""
    if counts and index and len(counts) != len(index):
        raise TilewrightError(
            f"{name} is {tuple(counts)}, expected a count for each of the tensor's {len(index)} "
            "block dimensions"
        )
    pairs = enumerate(zip(index, counts, strict=False))
    return sum(at % count * prod(counts[dim + 1 :]) for dim, (at, count) in pairs)


def _positional(func: Callable[..., Any]) -> Callable[..., Any]:
    """AWS passes an allocator's arguments by name, and its kernels' `partial`s count on that."""
    if not set(_ALLOCATOR_PARAMETERS) <= set(inspect.signature(func).parameters):
        return func

    def place(*arguments: object) -> Any:
        return func(**dict(zip(_ALLOCATOR_PARAMETERS, arguments, strict=True)))

    return place


class _Sbuf:
    allocator = Allocator(MemoryRegion.sbuf)

    def auto_alloc(self) -> Allocator:
        return self.allocator

    def alloc(self, func: Callable[..., tuple[int, int]]) -> Allocator:
        return Allocator(MemoryRegion.sbuf, _positional(func))

    def mod_alloc(
        self,
        *,
        base_addr: int,
        base_partition: int = 0,
        num_par_tiles: Sequence[int] = (),
        num_free_tiles: Sequence[int] = (),
    ) -> Allocator:
        def place(index: tuple[int, ...], partitions: int, size: int) -> tuple[int, int]:
            height = start_partitions(partitions).step
            return (
                base_partition + _slot(index, num_par_tiles, "num_par_tiles") * height,
                base_addr + _slot(index, num_free_tiles, "num_free_tiles") * size,
            )

        return self.alloc(place)


class _Psum:
    allocator = Allocator(MemoryRegion.psum)

    def auto_alloc(self) -> Allocator:
        return self.allocator

    def alloc(self, func: Callable[..., tuple[int, int, int]]) -> Allocator:
        func = _positional(func)

        def place(index: tuple[int, ...], partitions: int, size: int) -> tuple[int, int]:
            bank, partition, byte = func(index, partitions, size)
            return partition, bank * PSUM_BANK_BYTES + byte

        return Allocator(MemoryRegion.psum, place)

    def mod_alloc(
        self, *, base_bank: int, base_addr: int = 0, num_bank_tiles: Sequence[int] = (), **rest: Any
    ) -> Allocator:
        within = sbuf.mod_alloc(base_addr=base_addr, **rest).place
        assert within is not None

        def place(index: tuple[int, ...], partitions: int, size: int) -> tuple[int, int, int]:
            banks = round_up(size, PSUM_BANK_BYTES) // PSUM_BANK_BYTES
            bank = base_bank + _slot(index, num_bank_tiles, "num_bank_tiles") * banks
            return bank, *within(index, partitions, size)

        return self.alloc(place)


sbuf, psum = _Sbuf(), _Psum()


def skip_middle_end_transformations(func: Any = None, **_: Any) -> Any:
    """No load is dropped, and no instruction changes its engine."""
    if func is None:
        return skip_middle_end_transformations
    setattr(getattr(func, "function", func), SKIPS_REWRITES, True)
    return func


def enable_stack_allocator(func: Any = None, **_: Any) -> Any:
    return enable_stack_allocator if func is None else func


def force_auto_alloc(func: Any = None) -> Any:
    """The kernel's allocators are ignored."""
    if func is None:
        return force_auto_alloc
    setattr(getattr(func, "function", func), FORCES_AUTO_ALLOC, True)
    return func


class NoReorder(ExitStack):
    """For a `with`, or as one of a range's `directives`."""

    def __enter__(self) -> Self:
        self.enter_context(current.no_reorder())
        return self


no_reorder, allocation_scope = NoReorder, nullcontext


def multi_buffer(factor: int = 2) -> object:
    return nullcontext()
