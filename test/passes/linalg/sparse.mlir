// RUN: tilewright-opt %s -p lower-to-nki --split-input-file --verify-diagnostics | tilewright-opt --split-input-file | filecheck %s

// CHECK-LABEL: func.func @pruned(
// CHECK-SAME:    %w: memref<1024x128xbf16> {tilewright.sparse = "4:16"}
// CHECK-SAME:    %w_values: memref<256x128xbf16> {tilewright.packed = {argument = 0
// CHECK-SAME:    %w_tags: memref<256x32xui16> {tilewright.packed = "tags"}
// CHECK:         nki.nc_matmul_sparse {{.*}} {compress_ratio = 4
// CHECK-NOT:     linalg
func.func @pruned(%w: memref<1024x128xbf16> {tilewright.sparse = "4:16"}, %x: memref<1024x512xbf16>, %y: memref<128x512xf32>) {
  // expected-remark @+1 {{sparse weights reach the Tensor engine as bf16: AWS's guides allow that}}
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>] ins(%w, %x : memref<1024x128xbf16>, memref<1024x512xbf16>) outs(%y : memref<128x512xf32>)
  return
}

// -----

// CHECK-LABEL: func.func @two_cores(
// CHECK:         affine.for %core = 0 to 2
// CHECK:           nki.nc_matmul
// CHECK:         tilewright.cores
module attributes {tilewright.num_cores = 2} {
  func.func @two_cores(%a: memref<256x128xf32>, %b: memref<128x512xf32>, %c: memref<256x512xf32>) {
    linalg.matmul ins(%a, %b : memref<256x128xf32>, memref<128x512xf32>) outs(%c : memref<256x512xf32>)
    return
  }
}

// -----

// CHECK-LABEL: func.func @shallow(
// CHECK-SAME:    tilewright.unpacked = [{argument = 1
// CHECK-NOT:     nki.nc_matmul_sparse
func.func @shallow(%x: memref<1024x16xtf32>, %w: memref<16x128xtf32> {tilewright.sparse = "4:16"}, %y: memref<1024x128xf32>) {
  // expected-remark @+1 {{this product runs dense, in a modelled}}
  linalg.matmul ins(%x, %w : memref<1024x16xtf32>, memref<16x128xtf32>) outs(%y : memref<1024x128xf32>)
  return
}

// -----

// expected-error @+1 {{gives %w the pattern "3:4", expected 1:4}}
func.func @unknown_pattern(%w: memref<8x8xf32> {tilewright.sparse = "3:4"}) {
  return
}

// -----

// expected-error @+1 {{expected that for a memref in HBM}}
func.func @scalar(%w: f32 {tilewright.sparse = "2:4"}) {
  return
}

// -----

// expected-error @+1 {{%w is stated to be 2:4, expected it to be an operand of a product}}
func.func @no_product(%w: memref<8x8xf32> {tilewright.sparse = "2:4"}) {
  return
}

// -----

// expected-error @+1 {{has a tilewright.packed on %values that does not match}}
func.func @beyond_the_weights(%w: memref<8x8xf32> {tilewright.sparse = "2:4"}, %values: memref<128x8xf32> {tilewright.packed = {argument = 0, offset = 1, sizes = array<i64: 8, 8>, strides = array<i64: 8, 1>}}, %tags: memref<128x2xui16> {tilewright.packed = "tags"}) {
  return
}

// -----

// expected-error @+1 {{has a tilewright.unpacked that does not match}}
func.func @dense_beyond_the_weights(%w: memref<8x8xf32> {tilewright.sparse = "2:4", tilewright.unpacked = [{argument = 0, offset = 1, sizes = array<i64: 8, 8>, strides = array<i64: 8, 1>}]}) {
  return
}

// -----

!m = memref<8x8xf32>
func.func @written(%w: !m {tilewright.sparse = "2:4"}, %x: !m, %y: !m) {
  // expected-note @+1 {{this may write them}}
  linalg.matmul ins(%x, %x : !m, !m) outs(%w : !m)
  // expected-error @+1 {{expected nothing in it to write them}}
  linalg.matmul ins(%w, %x : !m, !m) outs(%y : !m)
  return
}

// -----

!m = memref<8x8xf32>
!part = memref<8x8xf32, strided<[8, 1], offset: ?>>
func.func @sliced_at_run_time(%w: memref<64x8xf32> {tilewright.sparse = "2:4"}, %x: !m, %y: !m, %row: index) {
  %part = memref.subview %w[%row, 0] [8, 8] [1, 1] : memref<64x8xf32> to !part
  // expected-error @+1 {{takes a part of %w that only the run knows}}
  linalg.matmul ins(%part, %x : !part, !m) outs(%y : !m)
  return
}
