"""Prints docs/xdna.md's table: the cycles and the size of generated kernels."""

import numpy as np

import tilewright
from tilewright.support.sources import Source

SHAPES = [(16, 16, 64), (16, 16, 1016), (32, 32, 32), (64, 64, 64), (64, 64, 96), (96, 112, 104)]
VARIANTS = {
    "`C = AB`": ("bf16", "bf16", False),
    "`C += AB`": ("bf16", "bf16", True),
    "f32 out": ("bf16", "f32", False),
    "f32 `+=`": ("bf16", "f32", True),
    "bfp16 in": ("bfp16", "bf16", False),
    "bfp16 in, f32 `+=`": ("bfp16", "f32", True),
}


def figures(m: int, n: int, k: int, operands: str, out: str, accumulates: bool) -> dict[str, float]:
    a, b, c = f"memref<{m}x{k}xbf16>", f"memref<{k}x{n}xbf16>", f"memref<{m}x{n}x{out}>"
    fill = "" if accumulates else f"linalg.fill ins(%zero : {out}) outs(%c : {c})"
    text = f"""func.func @matmul(%a: {a}, %b: {b}, %c: {c}) {{
      %zero = arith.constant 0.0 : {out}
      {fill}
      linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})
      return
    }}"""
    pipeline = f"lower-to-xdna{{operands={operands}}}"
    program = tilewright.compile(Source("matmul.mlir", text), pipeline)
    return dict(program.profile(np.ones((m, k)), np.ones((k, n)), np.ones((m, n))).figures)


def cell(shape: tuple[int, int, int], variant: tuple[str, str, bool]) -> str:
    try:
        found = figures(*shape, *variant)
    except tilewright.TilewrightError as error:
        if "bytes of L1" not in str(error):
            raise
        return "Exceeds L1"
    size = found["program_bytes"] / 1024
    return f"{found['cycles']:,}; {found['share_of_peak']:.1%}; {size:.1f}"


if __name__ == "__main__":
    print(f"| M x N x K | {' | '.join(VARIANTS)} |\n|---|{'---|' * len(VARIANTS)}")
    for shape in SHAPES:
        cells = (cell(shape, variant) for variant in VARIANTS.values())
        print(f"| {' x '.join(map(str, shape))} | {' | '.join(cells)} |", flush=True)
