"""Modelled speed-ups of generated sparse kernels over the generated dense ones, in bf16 on trn2.

Run as a script, it prints the table of docs/sparse.md. With a number, and perhaps a seed, it tries
that many random shapes, patterns, layouts and sides, and sets their times against the dense ones.
"""

import random
import sys
from statistics import geometric_mean
from typing import NamedTuple

from roofline import Shape, profile

from tilewright.hardware.neuron.patterns import PATTERNS
from tilewright.support.diagnostics import handling

SLOWEST = 0.97
TOLERANCE = 1.03


class Layer(NamedTuple):
    m: int
    k: int
    n: int
    is_pytorch: bool = False
    """Weights [M, K], x [N, K] and y [N, M], in place of [K, M], [K, N] and [M, N]."""

    def __str__(self) -> str:
        return f"{self.m}, {self.k}, {self.n}{', PyTorch' * self.is_pytorch}"

    def time_ns(self, pattern: str | None = None) -> float:
        shape = Shape(self.m, self.n, self.k, transposed="BC" if self.is_pytorch else "A")
        return modelled(shape, pattern).running_ns


def modelled(shape: Shape, pattern: str | None = None, is_b: bool = False, sparse: str = "always"):
    text, after = shape.source, ", %c:" if is_b else ", %b:"
    if pattern:
        text = text.replace(after, f' {{tilewright.sparse = "{pattern}"}}{after}', 1)
    with handling(lambda remark: None):
        return profile(text, "trn2", f"lower-to-bir{{sparse={sparse}}}")


GOALS = {
    Layer(4096, 4096, 4096): {"2:4": 1.85, "4:16": 3.3},
    Layer(4096, 14336, 2048): {"2:4": 1.8, "4:16": 3.0},
    Layer(4096, 4096, 16): {"2:4": 1.3, "4:16": 2.0},
    Layer(384, 1536, 4096): {"2:4": SLOWEST, "4:16": SLOWEST},
    Layer(4096, 4096, 4096, True): {"2:4": 1.7, "4:16": 2.8},
    Layer(4096, 14336, 2048, True): {"2:4": 1.7, "4:16": 2.8},
    Layer(14336, 4096, 2048, True): {"2:4": 1.7, "4:16": 2.8},
    Layer(4096, 4096, 16, True): {"2:4": 1.3, "4:16": 2.0},
    Layer(384, 1536, 4096, True): {"2:4": SLOWEST, "4:16": SLOWEST},
}


def print_table() -> None:
    print("| M, K, N | Dense, µs | 2:4 | 4:16 |\n|---|---|---|---|")
    for layer, goals in GOALS.items():
        dense = layer.time_ns()
        gains = {pattern: dense / layer.time_ns(pattern) for pattern in goals}
        cells = (f"{gain:.2f}{' (missed)' * (gain < goals[p])}" for p, gain in gains.items())
        print(f"| {layer} | {dense / 1e3:.1f} | {' | '.join(cells)} |")


def print_random(count: int, seed: int = 0) -> None:
    rng, ratios, dense_runs = random.Random(seed), {"always": [], "auto": []}, 0
    sizes = (64, 128, 256, 384, 512, 768, 1000, 1024, 1536, 2048, 3072, 4096)
    for _ in range(count):
        m, k, n = rng.choice(sizes), rng.choice(sizes), rng.choice((1, 16, *sizes))
        pattern, is_b = rng.choice(list(PATTERNS)), rng.random() < 0.5
        transposed = "".join(name for name in "ABC" if rng.random() < 0.5)
        shape = Shape(*((n, m) if is_b else (m, n)), k, transposed=transposed)
        dense, chosen = modelled(shape), modelled(shape, pattern, is_b, "auto")
        is_dense = not any(line["op"].endswith("_sparse") for line in chosen.figures["lines"])
        found = {"always": modelled(shape, pattern, is_b) if is_dense else chosen, "auto": chosen}
        for sparse, each in found.items():
            ratios[sparse].append(
                (each.time_ns / dense.time_ns, each.running_ns / dense.running_ns)
            )
        dense_runs += is_dense
        if is_dense or ratios["always"][-1][1] > TOLERANCE:
            print(
                f"{shape}, {'AB'[is_b]} {pattern}: {dense.time_ns / 1e3:.1f} µs dense, "
                f"{found['always'].time_ns / 1e3:.1f} sparse{', runs dense' * is_dense}"
            )
    print(f"\nBy default, {dense_runs} of {count} run dense.\n")
    print("| `sparse` | Time | Over 3% slower | Worst | Geometric mean |\n|---|---|---|---|---|")
    for sparse, pairs in ratios.items():
        for title, each in zip(
            ("Whole", "Fixed cost aside"), zip(*pairs, strict=True), strict=True
        ):
            losses, mean = sum(ratio > TOLERANCE for ratio in each), geometric_mean(each)
            print(f"| `{sparse}` | {title} | {losses} | {max(each):.2f} | {mean:.2f} |")


if __name__ == "__main__":
    print_random(*map(int, sys.argv[1:])) if sys.argv[1:] else print_table()
