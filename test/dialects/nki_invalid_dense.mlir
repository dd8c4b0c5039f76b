// RUN: %opt %s --verify-diagnostics

func.func @swapped(%sum: memref<64x512xf32, "psum">, %w: memref<128x512xbf16, "sbuf">,
    %x: memref<128x64xbf16, "sbuf">) {
  // expected-error @+1 {{stationary has free size 512, expected at most 128; is it swapped with moving?}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
  return
}

// -----

func.func @moving_too_wide(%sum: memref<64x1024xf32, "psum">, %w: memref<128x64xbf16, "sbuf">,
    %x: memref<128x1024xbf16, "sbuf">) {
  // expected-error @+1 {{moving has free size 1024, expected at most 512 on trn2}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
  return
}

// -----

func.func @contraction_differs(%sum: memref<64x512xf32, "psum">, %w: memref<128x64xbf16, "sbuf">,
    %x: memref<64x512xbf16, "sbuf">) {
  // expected-error @+1 {{moving has 64 partitions, expected 128 as in stationary}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
  return
}

// -----

func.func @wrong_result_shape(%sum: memref<128x512xf32, "psum">, %w: memref<128x64xbf16, "sbuf">,
    %x: memref<128x512xbf16, "sbuf">) {
  // expected-error @+1 {{dst has shape [128, 512], expected [64, 512]}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
  return
}

// -----

func.func @input_in_psum(%sum: memref<64x512xf32, "psum">, %w: memref<128x64xbf16, "sbuf">,
    %x: memref<128x512xbf16, "psum">) {
  // expected-error @+1 {{moving is in PSUM, expected SBUF}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
  return
}

// -----

func.func @integers(%sum: memref<64x512xf32, "psum">, %w: memref<128x64xbf16, "sbuf">,
    %x: memref<128x512xi8, "sbuf">) {
  // expected-error @+1 {{moving is i8, expected f32, tf32, bf16, f16, f8E4M3 or f8E5M2 on trn2}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
  return
}

// -----

func.func @wide_with_narrow(%sum: memref<64x512xf32, "psum">, %w: memref<128x64xf32, "sbuf">,
    %x: memref<128x512xbf16, "sbuf">) {
  // expected-error @+1 {{stationary is f32 and moving is bf16, expected both or neither}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
  return
}

// -----

module attributes {tilewright.arch = "trn3"} {
  func.func @two_kinds_of_e4m3(%sum: memref<64x512xf32, "psum">, %w: memref<128x64xf8E4M3, "sbuf">,
      %x: memref<128x512xf8E4M3FN, "sbuf">) {
    // expected-error @+1 {{expected one kind of E4M3}}
    nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
    return
  }
}

// -----

func.func @narrow_result(%sum: memref<64x512xbf16, "psum">, %w: memref<128x64xbf16, "sbuf">,
    %x: memref<128x512xbf16, "sbuf">) {
  // expected-error @+1 {{dst is bf16, expected f32 on trn2}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
  return
}

// -----

module attributes {tilewright.arch = "trn1"} {
  func.func @double_row_on_trn1(%sum: memref<64x512xf32, "psum">,
      %w: memref<128x2x64xf8E4M3, "sbuf">, %x: memref<128x2x512xf8E4M3, "sbuf">) {
    // expected-error @+1 {{double_row needs trn2 or trn3, but the architecture is trn1}}
    nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {perf_mode = "double_row"}
    return
  }
}

// -----

func.func @double_row_in_bf16(%sum: memref<64x512xf32, "psum">, %w: memref<128x64xbf16, "sbuf">,
    %x: memref<128x512xbf16, "sbuf">) {
  // expected-error @+1 {{stationary is bf16, expected an fp8 type for double_row}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {perf_mode = "double_row"}
  return
}

// -----

func.func @double_row_without_pairs(%sum: memref<64x512xf32, "psum">,
    %w: memref<128x2x64xf8E4M3, "sbuf">, %x: memref<128x512xf8E4M3, "sbuf">) {
  // expected-error @+1 {{moving has shape [128, 512], expected [partitions, 2, free]}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {perf_mode = "double_row"}
  return
}

// -----

func.func @double_row_transposed(%sum: memref<64x512xf32, "psum">,
    %w: memref<128x2x64xf8E4M3, "sbuf">, %x: memref<128x2x512xf8E4M3, "sbuf">) {
  // expected-error @+1 {{cannot combine double_row with is_transpose}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {perf_mode = "double_row", is_transpose = true}
  return
}

// -----

func.func @unknown_perf_mode(%sum: memref<64x512xf32, "psum">, %w: memref<128x64xbf16, "sbuf">,
    %x: memref<128x512xbf16, "sbuf">) {
  // expected-error @+1 {{perf_mode is "fast", expected none or double_row}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {perf_mode = "fast"}
  return
}

// -----

func.func @transpose_without_identity(%sum: memref<64x512xf32, "psum">,
    %w: memref<128x64xbf16, "sbuf">, %x: memref<128x512xbf16, "sbuf">) {
  // expected-error @+1 {{moving has shape [128, 512], expected [128, 128]}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {is_transpose = true}
  return
}

// -----

func.func @size_without_position(%sum: memref<64x512xf32, "psum">, %w: memref<128x64xbf16, "sbuf">,
    %x: memref<128x512xbf16, "sbuf">) {
  // expected-error @+1 {{expected both or neither}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {tile_size = [128, 128]}
  return
}

// -----

func.func @rows_overflow_the_tile(%sum: memref<64x512xf32, "psum">,
    %w: memref<128x64xbf16, "sbuf">, %x: memref<128x512xbf16, "sbuf">) {
  // expected-error @+1 {{stationary has 128 partitions, expected at most the 64 rows}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {tile_position = [0, 0], tile_size = [64, 128]}
  return
}

// -----

func.func @misplaced_tile(%sum: memref<64x512xf32, "psum">, %w: memref<128x64xbf16, "sbuf">,
    %x: memref<128x512xbf16, "sbuf">) {
  // expected-error @+1 {{tile_position is at row 32, expected 0 or 64 for 64 rows}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {tile_position = [32, 0], tile_size = [64, 128]}
  return
}

// -----

module attributes {tilewright.arch = "trn1"} {
  func.func @small_tile_on_trn1(%sum: memref<64x512xf32, "psum">, %w: memref<128x64xbf16, "sbuf">,
      %x: memref<128x512xbf16, "sbuf">) {
    // expected-error @+1 {{tile_size has 32 rows, expected 64 or 128 on trn1}}
    nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {tile_position = [0, 0], tile_size = [32, 128]}
    return
  }
}

// -----

func.func @mistyped_property(%sum: memref<64x512xf32, "psum">, %w: memref<128x64xbf16, "sbuf">,
    %x: memref<128x512xbf16, "sbuf">) {
  // expected-error @+1 {{has no property 'acumulate'; did you mean 'accumulate'?}}
  nki.nc_matmul dst(%sum) stationary(%w) moving(%x) {acumulate = true}
  return
}
