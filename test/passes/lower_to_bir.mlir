// RUN: %opt %s -p 'lower-to-bir{sparse-weights=any-float}' | filecheck %s
// The pipeline takes any level, its own result included.
// RUN: %opt %s -p 'convert-nki-to-penguin,convert-penguin-to-bir{sparse-weights=any-float},lower-to-bir' | filecheck %s

// CHECK-LABEL: @any_float
func.func @any_float(%sum: memref<64x96xf32, "psum">, %x: memref<128x2x96xbf16, "sbuf">,
                     %a: memref<128x64xbf16, "sbuf">, %b: memref<128x64xf16, "sbuf">,
                     %c: memref<128x64xf8E4M3, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // CHECK-COUNT-3: bir.matmult_sparse
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%a) tags(%t) {compress_ratio = 2}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%b) tags(%t) {compress_ratio = 2}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%c) tags(%t) {compress_ratio = 2}
  return
}

// -----

// Three weights in every four are plainly zero, and the matmul stays dense.
// CHECK-LABEL: @zeros_stay_dense
// CHECK-NOT: matmult_sparse
// CHECK: bir.matmult {
// CHECK-NOT: matmult_sparse
func.func @zeros_stay_dense(%sum: memref<64x96xf32, "psum">, %x: memref<128x96xtf32, "sbuf">) {
  %w = memref.alloc() : memref<128x64xtf32, "sbuf">
  %quarter = nki.ap %w [[64, 32], [1, 64]] : memref<128x64xtf32, "sbuf"> to memref<32x64xtf32, "sbuf">
  nki.memset dst(%w) {value = 0.0}
  nki.memset dst(%quarter) {value = 1.0}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
  return
}
