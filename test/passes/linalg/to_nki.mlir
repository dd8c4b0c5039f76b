// RUN: %opt %s -p 'convert-linalg-to-nki{block-m=256 block-n=1024 block-k=256 order=nkm}' --arch trn1 | filecheck %s

// CHECK-LABEL: @a_zero_fill_is_the_first_write
// CHECK-NOT:   linalg
// CHECK:       %[[B:b_tiles]] = memref.alloc() : memref<128x512xbf16, "sbuf">
// CHECK-NEXT:  nki.dma_copy dst(%[[B]]) src(%b)
// CHECK-NEXT:  %[[A:a_tiles]] = memref.alloc() : memref<128x64xbf16, "sbuf">
// CHECK-NEXT:  nki.dma_copy dst(%[[A]]) src(%a)
// CHECK-NEXT:  %[[OUT:c_out]] = memref.alloc() : memref<64x512xbf16, "sbuf">
// CHECK-NEXT:  %[[SUMS:sums]] = memref.alloc() : memref<64x512xf32, "psum">
// CHECK-NEXT:  nki.nc_matmul dst(%[[SUMS]]) stationary(%[[A]]) moving(%[[B]])
// CHECK-NEXT:  nki.tensor_copy dst(%[[OUT]]) src(%[[SUMS]])
// CHECK-NEXT:  nki.dma_copy dst(%c) src(%[[OUT]])
// CHECK-NEXT:  func.return
func.func @a_zero_fill_is_the_first_write(%a: memref<128x64xbf16>, %b: memref<128x512xbf16>, %c: memref<64x512xbf16>) {
  %zero = arith.constant 0.0 : bf16
  linalg.fill ins(%zero : bf16) outs(%c : memref<64x512xbf16>)
  linalg.matmul_transpose_a ins(%a, %b : memref<128x64xbf16>, memref<128x512xbf16>) outs(%c : memref<64x512xbf16>)
  return
}

// -----

// CHECK-LABEL: @loops_stay_rolled
// CHECK-NEXT:  affine.for %m_block = 0 to 400 {
// CHECK-NEXT:    affine.for %n_block = 0 to 100 {
// CHECK-NEXT:      %partials = memref.alloc() : memref<128x2x1024xf32, "sbuf">
// CHECK-NEXT:      affine.for %k_block = 0 to 391 {
// The last block of K has a whole tile and 32 rows.
// CHECK:             affine.if affine_set<()[s0] : ((s0 + -390) == 0)>()[%k_block] {
// CHECK:               memref.subview %b[99968, %{{.*}}] [32, 1024] [1, 1]
// CHECK:               nki.nc_matmul {{.*}} memref<32x128xbf16, {{.*}} memref<32x512xbf16,
func.func @loops_stay_rolled(%a: memref<100000x102400xbf16>, %b: memref<100000x102400xbf16>, %c: memref<102400x102400xf32>) {
  linalg.matmul_transpose_a ins(%a, %b : memref<100000x102400xbf16>, memref<100000x102400xbf16>) outs(%c : memref<102400x102400xf32>)
  return
}

// -----

// CHECK-LABEL: @the_epilogue_reads_psum
// CHECK-NOT:   memref<64x512xf32>{{$}}
// CHECK:       nki.nc_transpose
// CHECK:       nki.nc_matmul dst(%[[SUMS:\w+]])
// CHECK-NEXT:  nki.activation dst(%[[OUT:\w+]]) data(%[[SUMS]]) bias(%bias_in) {op = "tanh", scale = 5.000000e-01
// CHECK-NEXT:  nki.dma_copy dst(%c) src(%[[OUT]])
// CHECK-NEXT:  func.return
func.func @the_epilogue_reads_psum(%a: memref<64x128xf32>, %b: memref<128x512xf32>, %bias: memref<64xf32>, %c: memref<64x512xf16>) {
  %zero = arith.constant 0.0 : f32
  %half = arith.constant 0.5 : f32
  %t = memref.alloc() : memref<64x512xf32>
  linalg.fill ins(%zero : f32) outs(%t : memref<64x512xf32>)
  linalg.matmul ins(%a, %b : memref<64x128xf32>, memref<128x512xf32>) outs(%t : memref<64x512xf32>)
  linalg.generic {indexing_maps = [affine_map<(j, i) -> (i, j)>, affine_map<(j, i) -> (i)>, affine_map<(j, i) -> (i, j)>],
                  iterator_types = ["parallel", "parallel"]}
      ins(%t, %bias : memref<64x512xf32>, memref<64xf32>) outs(%c : memref<64x512xf16>) {
  ^bb0(%sum: f32, %shift: f32, %old: f16):
    %shifted = math.fma %sum, %half, %shift : f32
    %squashed = math.tanh %shifted : f32
    %narrow = arith.truncf %squashed : f32 to f16
    linalg.yield %narrow : f16
  }
  memref.dealloc %t : memref<64x512xf32>
  return
}

// -----

// Rows of a pointer from C, and a result that is stored by columns.
// CHECK-LABEL: @operands_swap_for_the_result
// CHECK:       %[[A:\w+]] = memref.reinterpret_cast %a to offset: [0], sizes: [128, 256], strides: [256, 1]
// CHECK:       nki.dma_copy dst(%a_tiles) src(%[[A]])
// CHECK:       nki.nc_matmul dst(%{{\w+}}) stationary(%b_tiles) moving(%a_tiles)
func.func @operands_swap_for_the_result(%a: memref<?x256xbf16>, %b: memref<128x64xbf16>, %c: memref<64x256xf32>) {
  %rows = memref.subview %a[0, 0] [128, 256] [1, 1] : memref<?x256xbf16> to memref<128x256xbf16, strided<[256, 1]>>
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (n, m)>]
    ins(%rows, %b : memref<128x256xbf16, strided<[256, 1]>>, memref<128x64xbf16>) outs(%c : memref<64x256xf32>)
  return
}
