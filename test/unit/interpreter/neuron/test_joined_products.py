"""Matmuls that are computed late and together, and bf16 arguments that are widened late."""

import ml_dtypes
import numpy as np
import pytest
from levels import PIPELINES, assert_close, compile_text, normal

import tilewright

K, M, N, TILES = 128, 48, 80, 11
ONE_EACH = f"""
  affine.for %k = 0 to {TILES} {{
    %a_tile = memref.alloc() : !a_tile
    %b_tile = memref.alloc() : !b_tile
    LOAD MULTIPLY
  }}"""
REUSED = f"""
  %a_tile = memref.alloc() : !a_tile
  %b_tile = memref.alloc() : !b_tile
  affine.for %k = 0 to {TILES} {{ LOAD MULTIPLY }}"""
BLOCKS = """
  %a_block = memref.alloc() : !a_block
  %b_block = memref.alloc() : !b_block"""
INTERLEAVED = f"{BLOCKS} affine.for %k = 0 to {TILES} {{ SLICE LOAD MULTIPLY }}"
LOADED_FIRST = f"""{BLOCKS}
  affine.for %k = 0 to {TILES} {{ SLICE LOAD }}
  affine.for %k = 0 to {TILES} {{ SLICE MULTIPLY }}"""


def kernel(loops):
    types, slices, loads = "", "", ""
    for x, width in (("a", M), ("b", N)):
        types += f"""
          !{x} = memref<{TILES * K}x{width}xbf16>
          !{x}_tile = memref<{K}x{width}xbf16, "sbuf">
          !{x}_block = memref<{K}x{TILES * width}xbf16, "sbuf">"""
        slices += f"""
          %{x}_tile = nki.ap %{x}_block [[{TILES * width}, {K}], [1, {width}]] offset(%k * {width})
            : !{x}_block to !{x}_tile"""
        loads += f"""
          %{x}_rows = nki.ap %{x} [[{width}, {K}], [1, {width}]] offset(%k * {K * width})
            : !{x} to memref<{K}x{width}xbf16>
          nki.dma_copy dst(%{x}_tile) src(%{x}_rows)"""
    multiply = "\nnki.nc_matmul dst(%sum) stationary(%a_tile) moving(%b_tile)\n"
    return f"""{types}
    func.func @f(%a: !a, %b: !b, %y: memref<{M}x{N}xf32>) {{
      %sum = memref.alloc() : memref<{M}x{N}xf32, "psum">
      {loops.replace("SLICE", slices).replace("LOAD", loads).replace("MULTIPLY", multiply)}
      %out = memref.alloc() : memref<{M}x{N}xf32, "sbuf">
      nki.tensor_copy dst(%out) src(%sum)
      nki.dma_copy dst(%y) src(%out)
      return
    }}"""


def test_the_bits_depend_on_neither_the_level_nor_the_loads():
    a, b = (normal(TILES * K, width).astype(ml_dtypes.bfloat16) for width in (M, N))
    results = []
    for loops in (ONE_EACH, REUSED, INTERLEAVED, LOADED_FIRST):
        for pipeline in (*PIPELINES, "lower-to-pe"):
            results.append(np.zeros((M, N), np.float32))
            compile_text(kernel(loops), pipeline).run(a, b, results[-1])
    assert_close(results[0], a.astype(np.float64).T @ b.astype(np.float64))
    assert len({result.tobytes() for result in results}) == 1


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32])
def test_a_large_bf16_argument_is_changed_only_by_a_run_that_succeeds(dtype):
    program = compile_text("""
    !x = memref<256x512xbf16>
    func.func @f(%x: !x, %row: index) {
      %tile = memref.alloc() : memref<128x512xbf16, "sbuf">
      %first = nki.ap %x [[512, 128], [1, 512]] offset(0) : !x to memref<128x512xbf16>
      %second = nki.ap %x [[512, 128], [1, 512]] offset(65536) : !x to memref<128x512xbf16>
      %last = nki.ap %x [[512, 128], [1, 512]] offset(%row * 512) : !x to memref<128x512xbf16>
      nki.dma_copy dst(%tile) src(%first)
      nki.dma_copy dst(%second) src(%tile)
      nki.dma_copy dst(%tile) src(%last)
      nki.dma_copy dst(%first) src(%tile)
      return
    }""")
    x = normal(256, 512).astype(dtype)
    before = x.copy()
    with pytest.raises(tilewright.TilewrightError, match="out of bounds"):
        program.run(x, 129)
    np.testing.assert_array_equal(x, before)
    program.run(x, 128)
    np.testing.assert_array_equal(x, np.tile(before[:128].astype(ml_dtypes.bfloat16), (2, 1)))


@pytest.mark.parametrize("pipeline", ["", "lower-to-bir"])
def test_a_narrow_tile_can_be_written_in_part_and_viewed_as_bits(pipeline):
    program = compile_text(
        """
    !x = memref<8x24xbf16>
    !tile = memref<8x24xbf16, "sbuf">
    func.func @f(%x: !x, %y: !x, %bits: memref<8x24xui16>) {
      %tile = memref.alloc() : !tile
      %copy = memref.alloc() : !tile
      nki.dma_copy dst(%tile) src(%x)
      nki.tensor_copy dst(%copy) src(%tile)
      %left = nki.ap %tile [[24, 8], [1, 5]] offset(0) : !tile to memref<8x5xbf16, "sbuf">
      nki.memset dst(%left) {value = 3.0}
      nki.dma_copy dst(%y) src(%tile)
      %raw = nki.ap %copy [[24, 8], [1, 24]] offset(0) : !tile to memref<8x24xui16, "sbuf">
      nki.dma_copy dst(%bits) src(%raw)
      return
    }""",
        pipeline,
    )
    x = normal(8, 24).astype(ml_dtypes.bfloat16)
    before, y, bits = x.copy(), np.zeros_like(x), np.zeros(x.shape, np.uint16)
    program.run(x, y, bits)
    np.testing.assert_array_equal(x, before)
    np.testing.assert_array_equal(y, np.where(np.arange(24) < 5, 3, x.astype(np.float32)))
    np.testing.assert_array_equal(bits, x.view(np.uint16))


def test_results_share_memory_with_nothing():
    program = compile_text("""
    !x = memref<4xf32>
    func.func @f(%x: !x) -> (!x, !x, !x) {
      %y = memref.alloc() : !x
      memref.copy %x, %y : !x to !x
      return %x, %y, %y : !x, !x, !x
    }""")
    arrays = [x := normal(4), *program.run(x)]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
