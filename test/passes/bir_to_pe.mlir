// RUN: %opt %s -p lower-to-pe | filecheck %s
// RUN: %generic %s -p lower-to-pe | %opt -p lower-to-pe,canonicalize,cse | filecheck %s

// CHECK-LABEL: @sparse
// CHECK-NEXT:  pe.load_tags
// CHECK-NEXT:    tags(%t[0] {{\[\[}}16, 128], [1, 16]]
// CHECK-NEXT:  pe.load_weights
// CHECK-NEXT:    weights(%w[0] {{\[\[}}64, 128], [1, 64]]
// CHECK-NEXT:  pe.matmult_sparse {accumulation_flag = 3 : i64, compress_ratio = 3 : i64, engine = "PE", psum_zero_region = 0 : i64, weights_type = tf32}
// CHECK-NEXT:    ifmap(%x[0] {{\[\[}}288, 128], [96, 3], [1, 96]]
// CHECK-NEXT:    dst(%sum[0]
// CHECK-NEXT:  return
func.func @sparse(%sum: memref<64x96xf32, "psum">, %x: memref<128x3x96xtf32, "sbuf">,
                  %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 3}
  return
}

// -----

// Only the first pair starts the group, and only the second stops it. No load is dropped.
// CHECK-LABEL: @float32
// CHECK-NEXT:  affine.for
// CHECK-NEXT:    pe.load_weights
// CHECK:         pe.matmult {{.*}}float32_pass = 1
// CHECK-NEXT:      accumulation_flag(start: %k == 0)
// CHECK:         pe.load_weights
// CHECK:         pe.matmult {{.*}}float32_pass = 2
// CHECK-NEXT:      accumulation_flag(stop: %k == 3)
func.func @float32(%sum: memref<64x96xf32, "psum">, %x: memref<128x96xf32, "sbuf">,
                   %w: memref<128x64xf32, "sbuf">) {
  affine.for %k = 0 to 4 {
    nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
  }
  return
}

// -----

// CHECK-LABEL: @reuse
func.func @reuse(%sum: memref<64x96xf32, "psum">, %x: memref<128x96xbf16, "sbuf">,
                 %all: memref<128x256xbf16, "sbuf">) {
  // CHECK-NEXT: affine.for %m
  affine.for %m = 0 to 4 {
    %w = nki.ap %all [[256, 128], [1, 64]] offset(%m * 64)
      : memref<128x256xbf16, "sbuf"> to memref<128x64xbf16, "sbuf">
    // CHECK-NEXT: pe.load_weights
    // CHECK-NEXT:   weights(%all[%m * 64]
    // CHECK-NEXT: affine.for %i
    // CHECK-NOT: pe.load_weights
    affine.for %i = 0 to 2 {
      affine.for %j = 0 to 3 {
        nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
      }
    }
    nki.memset dst(%x) {value = 1.0}
    nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
    // The array has a copy, which this write leaves behind.
    // CHECK: bir.memset {{.*}}value = 2.0
    // CHECK: pe.load_weights
    nki.memset dst(%w) {value = 2.0}
    nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
  }
  return
}

// -----

// Each row tile holds weights of its own, until a load of the whole array replaces both.
// CHECK-LABEL: @row_tiles
// CHECK: weights(%a
// CHECK: weights(%b
// CHECK-NOT: pe.load_weights
// CHECK-COUNT-2: pe.matmult
// CHECK: weights(%b
// CHECK: weights(%a
func.func @row_tiles(%sum: memref<64x96xf32, "psum">, %x: memref<64x96xbf16, "sbuf">,
                     %a: memref<64x64xbf16, "sbuf">, %b: memref<64x64xbf16, "sbuf">) {
  nki.nc_matmul dst(%sum) stationary(%a) moving(%x) {tile_position = [0, 0], tile_size = [64, 128]}
  nki.nc_matmul dst(%sum) stationary(%b) moving(%x) {tile_position = [64, 0], tile_size = [64, 128]}
  nki.nc_matmul dst(%sum) stationary(%a) moving(%x) {tile_position = [0, 0], tile_size = [64, 128]}
  nki.nc_matmul dst(%sum) stationary(%b) moving(%x)
  nki.nc_matmul dst(%sum) stationary(%a) moving(%x) {tile_position = [0, 0], tile_size = [64, 128]}
  return
}

// -----

// CHECK-LABEL: @transposes
// CHECK-NEXT: pe.load_weights {engine = "PE", is_transpose = true}
// CHECK: pe.transpose
// CHECK: bir.transpose {engine = "DVE"}
func.func @transposes(%x: memref<128x64xf32, "sbuf">, %y: memref<64x128xf32, "psum">,
                      %small: memref<32x32xf32, "sbuf">, %flipped: memref<32x32xf32, "sbuf">) {
  nki.nc_transpose dst(%y) data(%x)
  nki.nc_transpose dst(%flipped) data(%small)
  return
}
