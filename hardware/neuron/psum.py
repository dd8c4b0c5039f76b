"""PSUM banks and accumulation groups (reconstructed).

Each PSUM element has a mark. A matmul adds onto marked elements, overwrites the others, and
marks all that it writes. Starting a group clears the marks of whole banks, in the partitions
that the matmul writes. A tile starts at the start of a bank.
"""

from enum import IntFlag

from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.tiles import PSUM_BANK_BYTES
from tilewright.support.diagnostics import TilewrightError, check_choice, one_of


class AccumulationFlag(IntFlag):
    """BIR's `accumulation_flag`. With no bit set, a matmul continues the open group."""

    START = 1
    STOP = 2
    RESUME = 4
    """Opens a group on top of the data that dst holds."""


_LEGAL_FLAGS = (0, 1, 2, 3, 4, 6)


def check_accumulation_flag(flag: int) -> None:
    check_choice("accumulation_flag", flag, _LEGAL_FLAGS)


def banks_of(first_byte: int, span_bytes: int) -> range:
    """The banks that a run of bytes within one partition lies in."""
    last_byte = first_byte + span_bytes - 1
    return range(first_byte // PSUM_BANK_BYTES, last_byte // PSUM_BANK_BYTES + 1)


def check_result_banks(banks: range, generation: Generation) -> None:
    if len(banks) > generation.matmul_result_banks:
        raise TilewrightError(
            f"dst spans {len(banks)} PSUM banks of {PSUM_BANK_BYTES} bytes, "
            f"expected at most {generation.matmul_result_banks} on {generation}"
        )


def zero_region_for(bank_count: int) -> int:
    """The least `psum_zero_region` whose start clears `bank_count` banks."""
    return (bank_count - 1).bit_length()


def cleared_banks(banks: range, zero_region: int) -> range:
    """The banks that a start clears, for a result in `banks`."""
    return range(banks.start, banks.start + 2**zero_region)


def check_zero_region(zero_region: int, generation: Generation) -> None:
    legal = range(zero_region_for(generation.matmul_result_banks) + 1)
    if zero_region not in legal:
        raise TilewrightError(
            f"psum_zero_region is {zero_region}, expected {one_of(legal)} on {generation}"
        )
