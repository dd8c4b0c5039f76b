"""Writes random 4:16 weights, activations and their dense product for sparse_layer.mlir.

Usage: python examples/sparse_layer_data.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np

K, M, N = 2048, 384, 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    rng = np.random.default_rng(0)
    # tf32 holds every float16 exactly, so the product needs no model of the kernel's rounding.
    w = rng.standard_normal((K, M)).astype(np.float16).astype(np.float32)
    x = rng.standard_normal((K, N)).astype(np.float16).astype(np.float32)
    kept = rng.random((K // 16, 16, M)).argsort(axis=1) < 4
    w = np.where(kept.reshape(K, M), w, 0)

    np.save(folder / "w.npy", w)
    np.save(folder / "x.npy", x)
    np.save(folder / "dense_product.npy", w.astype(np.float64).T @ x)


if __name__ == "__main__":
    main()
