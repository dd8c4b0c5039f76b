"""mlir-opt is the independent check of what we read and print."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from levels import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-22-tools")

GENERIC = ("--mlir-print-op-generic", "--mlir-print-local-scope")

LINALG = """
func.func @layer(%a: memref<2x20x?xbf16>, %b: memref<2x?x12xbf16>, %c: memref<2x20x12xf32>,
                 %w: memref<20x9xf32>, %x: memref<9x12xf32>, %y: memref<20x12xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%y : memref<20x12xf32>)
  linalg.matmul ins(%w, %x : memref<20x9xf32>, memref<9x12xf32>) outs(%y : memref<20x12xf32>)
  linalg.batch_matmul ins(%a, %b : memref<2x20x?xbf16>, memref<2x?x12xbf16>)
                      outs(%c : memref<2x20x12xf32>)
  return
}
func.func @dot(%p: memref<30xf32>, %zero: f32) -> f32 {
  %r = affine.for %i = 0 to 30 iter_args(%sum = %zero) -> f32 {
    %v = affine.load %p[%i] : memref<30xf32>
    %next = arith.addf %sum, %v : f32
    affine.yield %next : f32
  }
  return %r : f32
}
"""

AFFINE = "convert-linalg-to-affine-loops"
PIPELINES = [
    "canonicalize",
    "linalg-generalize-named-ops",
    "convert-linalg-to-loops",
    "convert-linalg-to-loops,scf-for-loop-peeling,convert-scf-to-cf",
    "convert-linalg-to-parallel-loops,scf-parallel-loop-tiling{parallel-loop-tile-sizes=8,5}",
    "convert-linalg-to-parallel-loops,gpu-map-parallel-loops,convert-parallel-loops-to-gpu",
    f"{AFFINE},affine-loop-tile{{tile-size=8}}",
    f"{AFFINE},affine-loop-tile{{tile-size=8 separate}}",
    f"{AFFINE},affine-loop-unroll{{unroll-factor=4}},affine-scalrep",
    f"{AFFINE},affine-loop-unroll-jam{{unroll-jam-factor=3}}",
    f"{AFFINE},affine-loop-coalescing",
    f"{AFFINE},affine-data-copy-generate{{generate-dma=false fast-mem-space=0}}",
    f"{AFFINE},affine-super-vectorize{{virtual-vector-size=4}}",
    f"{AFFINE},affine-loop-tile{{tile-size=8}},affine-parallelize{{parallel-reductions}}",
    f"{AFFINE},affine-parallelize{{parallel-reductions}},lower-affine",
]


def mlir_opt(text, *flags):
    call = ["mlir-opt-22", "--allow-unregistered-dialect", "--split-input-file", *flags]
    done = subprocess.run(call, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def meaning(text):
    """As mlir-opt sees it, without the cache that it keeps on linalg ops."""
    generic = mlir_opt(text, *GENERIC)
    return re.sub(r" \{linalg.memoized_indexing_maps[^}]*\}", "", generic).splitlines()


@pytest.fixture
def opt(command):
    def call(text, *flags):
        Path("a.mlir").write_text(text)
        status, out, err = command("opt", "a.mlir", "--split-input-file", *flags)
        assert status == 0, err
        return out

    return call


def assert_meaning_is_kept(opt, texts):
    """They go as one file, since each call of mlir-opt costs more than its work."""
    text = "\n// -----\n".join(texts)
    expected = meaning(text)
    assert meaning(opt(text)) == expected
    assert meaning(opt(mlir_opt(text, "--mlir-print-debuginfo"), "--print-op-generic")) == expected
    assert meaning(opt(mlir_opt(text, *GENERIC), "--mlir-print-debuginfo")) == expected


def test_upstream_syntax(opt):
    names = ("affine", "constants", "gpu", "linalg", "memref", "scalars", "scf", "tensor")
    paths = (ROOT / f"test/dialects/upstream/{name}.mlir" for name in names)
    assert_meaning_is_kept(opt, map(Path.read_text, paths))


@pytest.mark.slow
def test_what_mlir_opt_makes_of_a_matmul(opt):
    flags = (f"--pass-pipeline=builtin.module(func.func({pipeline}))" for pipeline in PIPELINES)
    assert_meaning_is_kept(opt, [mlir_opt(LINALG, flag) for flag in flags])


@pytest.mark.parametrize(
    ("path", "pipeline"),
    [
        *((f"test/dialects/{name}_syntax.mlir", "") for name in ("nki", "penguin", "bir")),
        ("examples/sparse_layer.mlir", "convert-nki-to-penguin"),
        ("examples/sparse_layer.mlir", "lower-to-bir"),
    ],
)
def test_our_dialects_pass_through_mlir_opt_in_generic_form(opt, path, pipeline):
    generic = opt((ROOT / path).read_text(), "-p", pipeline, "--print-op-generic")
    assert meaning(opt(mlir_opt(generic), "--print-op-generic")) == meaning(generic)
