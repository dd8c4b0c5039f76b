// RUN: %opt %s | %generic | tee %t | %opt | filecheck %s
// RUN: filecheck %s --check-prefix=GENERIC < %t

// CHECK-LABEL: @copies
func.func @copies(%x: memref<128x64xf32>, %tile: memref<128x64xbf16, "sbuf">,
                  %sum: memref<128x64xf32, "psum">) {
  // CHECK-NEXT: nki.dma_copy dst(%tile) src(%x) : memref<128x64xbf16, "sbuf">, memref<128x64xf32>
  nki.dma_copy dst(%tile) src(%x)
  // CHECK-NEXT: nki.tensor_copy dst(%tile) src(%sum) {engine = "scalar", my.note = 1 : i64} :
  nki.tensor_copy dst(%tile) src(%sum) {engine = "scalar", my.note = 1}
    : memref<128x64xbf16, "sbuf">, memref<128x64xf32, "psum">
  // CHECK-NEXT: nki.memset dst(%tile) {value = 1.500000e+00 : f32} :
  nki.memset dst(%tile) {value = 1.5 : f32}
  // CHECK-NEXT: nki.tensor_tensor dst(%tile) data1(%tile) data2(%sum) {op = "maximum"} :
  nki.tensor_tensor dst(%tile) data1(%tile) data2(%sum) {op = "maximum"}
  return
}

// CHECK-LABEL: @dense
func.func @dense(%sum: memref<32x64xf32, "psum">, %w: memref<64x2x32xf8E5M2, "sbuf">,
                 %x: memref<64x2x64xf8E4M3, "sbuf">) {
  // CHECK-NEXT: nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {accumulate = false, is_moving_onezero = true, perf_mode = "double_row", tile_position = [64 : i64, 0 : i64], tile_size = array<i64: 64, 128>} :
  // GENERIC: "nki.nc_matmul"(%sum, %w, %x)
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
    {perf_mode = "double_row", accumulate = false, is_moving_onezero = true,
     tile_position = [64, 0], tile_size = array<i64: 64, 128>}
  return
}

// CHECK-LABEL: @sparse
func.func @sparse(%sum: memref<64x96xf32, "psum">, %x: memref<128x3x96xtf32, "sbuf">,
                  %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // CHECK-NEXT: nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 3 : i64} :
  // GENERIC: "nki.nc_matmul_sparse"(%sum, %x, %w, %t) <{compress_ratio = 3 : i64
  "nki.nc_matmul_sparse"(%sum, %x, %w, %t) <{compress_ratio = 3 : i64}>
    : (memref<64x96xf32, "psum">, memref<128x3x96xtf32, "sbuf">, memref<128x64xtf32, "sbuf">,
       memref<128x16xui16, "sbuf">) -> ()
  return
}

// CHECK-LABEL: @patterns
func.func @patterns(%tile: memref<128x64xf32, "sbuf">, %i: index, %j: index) {
  // CHECK-NEXT: nki.ap %tile {{\[\[}}64, 128], [1, 16]] offset(8) : memref<128x64xf32, "sbuf"> to memref<128x16xf32, "sbuf">
  %a = nki.ap %tile [[64, 128], [1, 16]] offset(8)
    : memref<128x64xf32, "sbuf"> to memref<128x16xf32, "sbuf">
  // CHECK-NEXT: nki.ap %tile {{\[\[}}128, 32], [-1, 4]] offset((%i + 1) mod 4 * 8 - %j + 3) :
  // GENERIC: "nki.ap"(%tile, %i, %j) <{pattern = [array<i64: 128, 32>, array<i64: -1, 4>], offset = affine_map<()[s0, s1]
  %b = nki.ap %tile [[128, 32], [-1, 4]] offset(8 * ((%i + 1) mod 4) - %j + 3)
    : memref<128x64xf32, "sbuf"> to memref<32x4xbf16, "sbuf">
  return
}
