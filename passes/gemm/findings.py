"""Runs the recogniser for the tools, which must outlive any fault in it."""

from collections.abc import Iterator

from xdsl.ir import Operation

from tilewright.analysis.gemm import Finding, analyze
from tilewright.support.diagnostics import warn
from tilewright.support.exceptions import describe_exception
from tilewright.support.locations import location_of


def findings_of(function: Operation) -> Iterator[Finding]:
    try:
        yield from analyze(function)
    except Exception as error:
        message = f"this function could not be analysed for GEMMs: {describe_exception(error)}"
        warn(message, location_of(function))
