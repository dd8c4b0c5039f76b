// Every error points at the line that the user wrote, whichever level finds it.
// RUN: %opt %s -p lower-to-bir --verify-diagnostics

func.func @narrow_weights(%sum: memref<64x96xf32, "psum">, %x: memref<128x2x96xbf16, "sbuf">,
                          %w: memref<128x64xbf16, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{has bf16 weights, expected float32r (tf32); the option sparse-weights=any-float admits them}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 2}
  return
}

// -----

func.func @odd_free_size(%sum: memref<64x95xf32, "psum">, %x: memref<128x2x95xtf32, "sbuf">,
                         %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{dst has free size 95, expected an even one}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 2}
  return
}

// -----

func.func @start_partition(%sum: memref<128x96xf32, "psum">, %x: memref<128x2x96xtf32, "sbuf">,
                           %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  affine.for %q = 0 to 2 {
    %rows = nki.ap %sum [[96, 64], [1, 96]] offset(%q * 32 * 96)
      : memref<128x96xf32, "psum"> to memref<64x96xf32, "psum">
    // expected-error @+1 {{dst has start partition 32, expected 0 or 64 for a tile of 64 partitions (at %q = 1)}}
    nki.nc_matmul_sparse dst(%rows) moving(%x) stationary(%w) tags(%t) {compress_ratio = 2}
  }
  return
}

// -----

func.func @two_banks(%sum: memref<64x1024xf32, "psum">, %x: memref<128x512xbf16, "sbuf">,
                     %w: memref<128x64xbf16, "sbuf">) {
  %middle = nki.ap %sum [[1024, 64], [1, 512]] offset(256)
    : memref<64x1024xf32, "psum"> to memref<64x512xf32, "psum">
  // expected-error @+1 {{dst spans 2 PSUM banks of 2048 bytes, expected at most 1 on trn2}}
  nki.nc_matmul dst(%middle) stationary(%w) moving(%x)
  return
}

// -----

func.func @runs_into_the_next_row(%x: memref<300x300xf32>, %a: memref<8x128xf32, "sbuf">) {
  affine.for %i = 0 to 2 {
    affine.for %j = 0 to 300 step 128 {
      %part = memref.subview %x[%i, %j] [8, 128] [1, 1]
        : memref<300x300xf32> to memref<8x128xf32, strided<[300, 1], offset: ?>>
      // expected-error @+1 {{dimension 1 of %x: it reaches [256, 384), expected a range within [0, 300) (at %i = 0, %j = 256)}}
      nki.dma_copy dst(%a) src(%part)
    }
  }
  return
}

// -----

// Only BIR's verifier knows what a descriptor can hold.
func.func @verifier_after_lowering(%a: memref<8x1024xf32, "sbuf">) {
  %scattered = nki.ap %a [[1024, 8], [256, 2], [64, 2], [16, 2], [4, 2], [1, 2]]
    : memref<8x1024xf32, "sbuf"> to memref<8x2x2x2x2x2xf32, "sbuf">
  // expected-error @+1 {{'bir.memset' op dst has 5 free dimensions, expected at most 4}}
  nki.memset dst(%scattered) {value = 0.0}
  return
}

// -----

func.func @not_strided(%a: memref<8x64xf32, "sbuf">) {
  // expected-error @+1 {{dst is not strided: it divides an index of extent 10 by 4}}
  penguin.memset {engine = "vector", value = 0.0} indices(p < 8, f < 10) dst(%a[p, f mod 4])
  return
}

// -----

func.func @first_write_depends_on_data(%w: memref<8x8xbf16, "sbuf">, %skip: i1) {
  %sum = memref.alloc() : memref<8x8xf32, "psum">
  scf.if %skip {
    // expected-error @+1 {{cannot tell its first writes from later ones, because an index or a condition is known only at run time}}
    nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  }
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  return
}

// -----

// A start would clear the first rows' sums, and nothing else clears the other rows.
func.func @result_grows_taller(%w: memref<8x32xbf16, "sbuf">, %v: memref<8x64xbf16, "sbuf">) {
  %sum = memref.alloc() : memref<64x32xf32, "psum">
  %top = nki.ap %sum [[32, 32], [1, 32]] : memref<64x32xf32, "psum"> to memref<32x32xf32, "psum">
  nki.nc_matmul dst(%top) stationary(%w) moving(%w)
  // expected-error @+1 {{adds onto part of dst and overwrites the rest}}
  nki.nc_matmul dst(%sum) stationary(%v) moving(%w)
  return
}
