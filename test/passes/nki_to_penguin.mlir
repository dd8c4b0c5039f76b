// RUN: %opt %s -p convert-nki-to-penguin | filecheck %s

// CHECK-LABEL: @views_fold_into_maps
func.func @views_fold_into_maps(%x: memref<1024x2048xf32>, %tile: memref<128x256xf32, "sbuf">) {
  // CHECK-NEXT: affine.for %[[I:.*]] = 0 to 4
  affine.for %i = 0 to 4 {
    %row = affine.apply affine_map<(i) -> (i * 256)>(%i)
    %band = memref.subview %x[%row, 1024] [256, 1024] [1, 1]
      : memref<1024x2048xf32> to memref<256x1024xf32, strided<[2048, 1], offset: ?>>
    %part = memref.subview %band[1, 8] [128, 256] [2, 3]
      : memref<256x1024xf32, strided<[2048, 1], offset: ?>>
      to memref<128x256xf32, strided<[4096, 3], offset: ?>>
    // CHECK-NEXT: penguin.dma_copy {engine = "dma"} indices(p < 128, f < 256)
    // CHECK-NEXT:   dst(%tile[p, f] :
    // CHECK-NEXT:   src(%x[%[[I]] * 256 + p * 2 + 1, f * 3 + 1032] :
    nki.dma_copy dst(%tile) src(%part)
  }
  return
}

// -----

// The three tiles end up on one list of indices, although each numbers its axes differently.
// CHECK-LABEL: @sparse_tiles_line_up
func.func @sparse_tiles_line_up(
    %sum: memref<64x96xf32, "psum">, %x: memref<128x288xtf32, "sbuf">,
    %w: memref<128x2x32xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  %lanes = nki.ap %x [[288, 128], [1, 3], [3, 96]]
    : memref<128x288xtf32, "sbuf"> to memref<128x3x96xtf32, "sbuf">
  // CHECK-NEXT: penguin.matmul_sparse {compress_ratio = 3 : i64, engine = "tensor", is_lhs_onezero = true}
  // CHECK-NEXT:   contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96) compress_indices(l < 3) tag_indices(t < 16)
  // CHECK-NEXT:   dst(%sum[m, n] :
  // CHECK-NEXT:   lhs(%x[k, l + n * 3] :
  // CHECK-NEXT:   rhs(%w[k, m floordiv 32, m mod 32] :
  // CHECK-NEXT:   tags(%t[k, t] :
  nki.nc_matmul_sparse dst(%sum) moving(%lanes) stationary(%w) tags(%t)
    {compress_ratio = 3, is_moving_onezero = true}
  return
}

// -----

// CHECK-LABEL: @double_row_contracts_two_indices
func.func @double_row_contracts_two_indices(%sum: memref<32x64xf32, "psum">,
    %w: memref<64x2x32xf8E5M2, "sbuf">, %x: memref<64x2x64xf8E5M2, "sbuf">) {
  // CHECK-NEXT: penguin.matmul {engine = "tensor", is_rhs_onezero = true, perf_mode = "double_row", tile_position = array<i64: 64, 0>, tile_size = array<i64: 64, 128>}
  // CHECK-NEXT:   contract_indices(k0 < 64, k1 < 2) rhs_indices(m < 32) lhs_indices(n < 64)
  // CHECK-NEXT:   dst(%sum[m, n] :
  // CHECK-NEXT:   lhs(%x[k0, k1, n] :
  // CHECK-NEXT:   rhs(%w[k0, k1, m] :
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
    {perf_mode = "double_row", is_stationary_onezero = true,
     tile_position = [64, 0], tile_size = [64, 128]}
  return
}

// -----

// CHECK-LABEL: @shapes_differ
func.func @shapes_differ(%x: memref<4x6xf32>, %tile: memref<6x4xf32, "sbuf">) {
  // CHECK-NEXT: penguin.dma_copy {engine = "dma"} indices(p < 24)
  // CHECK-NEXT:   dst(%tile[p floordiv 4, p mod 4] :
  // CHECK-NEXT:   src(%x[p floordiv 6, p mod 6] :
  nki.dma_copy dst(%tile) src(%x)
  return
}

// -----

// CHECK-LABEL: @engines_are_chosen
func.func @engines_are_chosen(%a: memref<8x4xf32, "sbuf">, %p: memref<8x4xf32, "psum">) {
  // CHECK: penguin.memset {engine = "gpsimd"
  nki.memset dst(%a) {value = 0.0}
  // CHECK: penguin.memset {engine = "vector"
  nki.memset dst(%p) {value = 0.0}
  // CHECK: penguin.tensor_copy {engine = "scalar", my.note}
  nki.tensor_copy dst(%a) src(%p) {engine = "scalar", my.note}
  // CHECK: penguin.tensor_tensor {engine = "vector", op = "add"}
  nki.tensor_tensor dst(%a) data1(%a) data2(%p) {op = "add"}
  return
}

// -----

// CHECK-LABEL: @inner_bounds_are_guarded
func.func @inner_bounds_are_guarded(%x: memref<8x64xf32>, %a: memref<8x4xi32, "sbuf">, %j: index) {
  %left = memref.subview %x[0, 0] [8, 32] [1, 1]
    : memref<8x64xf32> to memref<8x32xf32, strided<[64, 1]>>
  %part = memref.subview %left[0, %j] [8, 4] [1, 1]
    : memref<8x32xf32, strided<[64, 1]>> to memref<8x4xf32, strided<[64, 1], offset: ?>>
  %bits = nki.ap %a [[4, 8], [1, 4]] : memref<8x4xi32, "sbuf"> to memref<8x4xf32, "sbuf">
  // CHECK-NEXT: penguin.check_bounds first(%j) {extent = 32 : i64, span = 4 : i64, what = "dimension 1 of %left"}
  // CHECK-NEXT: penguin.dma_copy
  // CHECK-NEXT:   dst(%a[p, f] as f32 :
  // CHECK-NEXT:   src(%x[p, %j + f] :
  nki.dma_copy dst(%bits) src(%part)
  return
}
