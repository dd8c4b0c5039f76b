"""The recogniser's time for one function of 1,000 nests, against one of 100."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Row, medians

import tilewright
from tilewright.analysis.gemm import recognise

EXAMPLE = Path(__file__).parents[2] / "examples/polybench/2mm.mlir"


def function_of(count: int):
    """Copies of 2mm's two nests. They share their arrays, which is the harder case."""
    (function,) = tilewright.compile(EXAMPLE).module.ops
    block = function.body.block
    nests = [op for op in block.ops if op.regions]
    for _ in range(count // len(nests) - 1):
        block.insert_ops_before([nest.clone() for nest in nests], block.last_op)
    assert len(recognise(function)) == count
    return function


def rows() -> Iterator[Row]:
    large, small = medians(*(partial(recognise, function_of(n)) for n in (1000, 100)), rounds=3)
    yield Row("Recognising 1,000 nests", "100 nests", large, small, 13)
