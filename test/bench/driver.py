"""`tilewright-opt` against stock xDSL: start-up, and parsing with locations."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Row, medians
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.parser import Parser

from tilewright.dialects.parser import parse_module
from tilewright.support.sources import Source
from tilewright.tools.driver.registry import Registry

STEP = """
      %a{n} = affine.load %a[%i, %k + {n}] : memref<64x4096xf32>
      %b{n} = affine.load %b[%k + {n}, %i] : memref<4096x64xf32>
      %p{n} = arith.mulf %a{n}, %b{n} : f32
      %s{n} = arith.addf %p{n}, %a{n} : f32
      affine.store %s{n}, %a[%i, %k] : memref<64x4096xf32>"""


def program(steps: int) -> str:
    body = "".join(STEP.format(n=n) for n in range(steps))
    return f"""func.func @f(%a: memref<64x4096xf32>, %b: memref<4096x64xf32>) {{
  affine.for %i = 0 to 64 {{
    affine.for %k = 0 to 64 {{{body}
    }}
  }}
  return
}}"""


def rows() -> Iterator[Row]:
    yield start_up()
    yield parsing()


def start_up() -> Row:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tiny.mlir")
        path.write_text(program(1))
        calls = [
            [Path(sys.executable).parent / f"{tool}-opt", path] for tool in ("tilewright", "xdsl")
        ]
        jobs = (partial(subprocess.run, call, check=True, capture_output=True) for call in calls)
        return Row("tilewright-opt on a tiny file", "xdsl-opt", *medians(*jobs, rounds=11), bar=1)


def parsing() -> Row:
    text, ours, stock = program(1000), Registry().context(), Context()
    for name, factory in get_all_dialects().items():
        stock.register_dialect(name, factory)
    times = medians(
        lambda: parse_module(ours, Source("large.mlir", text)),
        lambda: Parser(stock, text).parse_module(),
        rounds=3,
    )
    return Row("Parsing 5,000 ops, with locations", "xDSL's parser", *times, bar=1.15)
