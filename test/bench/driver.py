"""`tilewright-opt` against stock xDSL's, on a file that leaves only start-up to time."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Row, medians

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
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tiny.mlir")
        path.write_text(program(1))
        calls = [
            [Path(sys.executable).parent / f"{tool}-opt", path] for tool in ("tilewright", "xdsl")
        ]
        jobs = (partial(subprocess.run, call, check=True, capture_output=True) for call in calls)
        times = medians(*jobs, rounds=11)
    yield Row("`tilewright-opt` on a tiny file", "`xdsl-opt`", *times, bar=1)
