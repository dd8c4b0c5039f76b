"""Prints docs/xdna.md's table: the cycles of generated kernels beside their lower bounds."""

import numpy as np

import tilewright
from tilewright.support.sources import Source

SHAPES = [
    *((16, 16, k) for k in (8, 32, 64, 256, 1016)),
    *((32, 32, 32), (64, 64, 64), (96, 112, 104)),
]


def figures(m: int, n: int, k: int, accumulates: bool) -> dict[str, float]:
    a, b, c = (f"memref<{rows}x{columns}xbf16>" for rows, columns in ((m, k), (k, n), (m, n)))
    fill = "" if accumulates else f"linalg.fill ins(%zero : bf16) outs(%c : {c})"
    text = f"""func.func @matmul(%a: {a}, %b: {b}, %c: {c}) {{
      %zero = arith.constant 0.0 : bf16
      {fill}
      linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})
      return
    }}"""
    program = tilewright.compile(Source("matmul.mlir", text), "lower-to-xdna")
    return dict(program.profile(np.ones((m, k)), np.ones((k, n)), np.ones((m, n))).figures)


def bounds(m: int, n: int, k: int) -> tuple[int, int]:
    """With the best mix of ways to widen in1, and with all of it widened in V.

    A step is four `vmac.f` on two tiles of each operand. The last `vmac.f` needs 8 more bundles.
    """
    blocks, depth = m * n // 256, k // 8
    steps = blocks * depth

    def stores(first_mac: int) -> int:
        """Slot S from the first conversion on, and from the first finished tile on."""
        return 8 * blocks + max(8 + 4 * steps, first_mac + 3 * (depth - 1) + 6)

    # The cycle of the last vmac.f if slot V is never idle, and if slot M is not.
    mixes = (max(9 + 4 * steps + v, 13 + 8 * steps - 2 * v) for v in range(2 * steps + 1))
    # Only five vmul.f fit before the first vmac.f, which is then in cycle 20.
    all_in_v = 20 + 4 * steps + max(2 * steps - 5, 0) - 1
    return max(min(mixes) + 8, stores(16)), max(all_in_v + 8, stores(20))


if __name__ == "__main__":
    print("| M x N x K | `C = AB` | Share of peak | `C += AB` | Bound, any mix | Bound, all in V |")
    print("|---|---|---|---|---|---|")
    for shape in SHAPES:
        plain, added = figures(*shape, False), figures(*shape, True)
        row = [" x ".join(map(str, shape)), f"{plain['cycles']:,}", f"{plain['share_of_peak']:.0%}"]
        row += [f"{cycles:,}" for cycles in (added["cycles"], *bounds(*shape))]
        print(f"| {' | '.join(row)} |")
