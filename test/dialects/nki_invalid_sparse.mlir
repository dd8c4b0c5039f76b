// RUN: %opt %s --verify-diagnostics

func.func @tags_shaped_like_the_weights(%sum: memref<128x512xf32, "psum">,
    %x: memref<128x4x512xtf32, "sbuf">, %w: memref<128x128xtf32, "sbuf">,
    %t: memref<128x128xui16, "sbuf">) {
  // expected-error @+1 {{tags has shape [128, 128], expected [128, 32]}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
  return
}

// -----

func.func @signed_tags(%sum: memref<128x512xf32, "psum">, %x: memref<128x4x512xtf32, "sbuf">,
    %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xi16, "sbuf">) {
  // expected-error @+1 {{tags is i16, expected ui16}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
  return
}

// -----

func.func @too_many_partitions(%sum: memref<128x512xf32, "psum">,
    %x: memref<128x4x512xtf32, "sbuf">, %w: memref<256x128xtf32, "sbuf">,
    %t: memref<128x32xui16, "sbuf">) {
  // expected-error @+1 {{stationary has 256 partitions, expected at most 128}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
  return
}

// -----

func.func @contraction_differs(%sum: memref<128x512xf32, "psum">,
    %x: memref<128x4x512xtf32, "sbuf">, %w: memref<128x128xtf32, "sbuf">,
    %t: memref<64x32xui16, "sbuf">) {
  // expected-error @+1 {{tags has 64 partitions, expected 128 as in stationary}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
  return
}

// -----

func.func @ratio_disagrees(%sum: memref<128x512xf32, "psum">, %x: memref<128x4x512xtf32, "sbuf">,
    %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16, "sbuf">) {
  // expected-error @+1 {{moving has 4 lanes (shape [128, 4, 512]), expected 2 for compress_ratio 2}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 2}
  return
}

// -----

func.func @no_lanes(%sum: memref<128x512xf32, "psum">, %x: memref<128x512xtf32, "sbuf">,
    %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16, "sbuf">) {
  // expected-error @+1 {{moving has shape [128, 512], expected [partitions, 4, free]}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
  return
}

// -----

func.func @unknown_ratio(%sum: memref<128x512xf32, "psum">, %x: memref<128x4x512xtf32, "sbuf">,
    %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16, "sbuf">) {
  // expected-error @+1 {{compress_ratio is 8, expected 2, 3 or 4}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 8}
  return
}

// -----

func.func @no_ratio(%sum: memref<128x512xf32, "psum">, %x: memref<128x4x512xtf32, "sbuf">,
    %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16, "sbuf">) {
  // expected-error @+1 {{property 'compress_ratio' expected}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {}
  return
}

// -----

func.func @result_in_sbuf(%sum: memref<128x512xf32, "sbuf">, %x: memref<128x4x512xtf32, "sbuf">,
    %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16, "sbuf">) {
  // expected-error @+1 {{dst is in SBUF, expected PSUM}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
  return
}

// -----

func.func @tags_in_hbm(%sum: memref<128x512xf32, "psum">, %x: memref<128x4x512xtf32, "sbuf">,
    %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16>) {
  // expected-error @+1 {{tags is in HBM, expected SBUF}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
  return
}

// -----

func.func @columns_split_a_word(%sum: memref<6x512xf32, "psum">,
    %x: memref<128x4x512xtf32, "sbuf">, %w: memref<128x6xtf32, "sbuf">,
    %t: memref<128x2xui16, "sbuf">) {
  // expected-error @+1 {{stationary has free size 6, expected a multiple of 4}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
  return
}

// -----

module attributes {tilewright.arch = "trn1"} {
  func.func @on_trn1(%sum: memref<128x512xf32, "psum">, %x: memref<128x4x512xtf32, "sbuf">,
      %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16, "sbuf">) {
    // expected-error @+1 {{is a sparse matmul, which needs trn2 or trn3, but the architecture is trn1}}
    nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
    return
  }
}

// -----

module attributes {tilewright.arch = "xdna2"} {
  func.func @on_another_vendor(%sum: memref<128x512xf32, "psum">, %x: memref<128x4x512xtf32, "sbuf">,
      %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16, "sbuf">) {
    // expected-error @+1 {{needs trn1, trn2 or trn3, but the architecture is xdna2}}
    nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
    return
  }
}

// -----

func.func @double_row(%sum: memref<128x512xf32, "psum">, %x: memref<128x4x512xtf32, "sbuf">,
    %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16, "sbuf">) {
  // expected-error @+1 {{cannot combine double_row with sparsity}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4, perf_mode = "double_row"}
  return
}

// -----

func.func @column_tiling(%sum: memref<128x512xf32, "psum">, %x: memref<128x4x512xtf32, "sbuf">,
    %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16, "sbuf">) {
  // expected-error @+1 {{does not take column tiling}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4, tile_position = [0, 64], tile_size = [128, 64]}
  return
}

// -----

func.func @tile_size_is_no_pair(%sum: memref<128x512xf32, "psum">,
    %x: memref<128x4x512xtf32, "sbuf">, %w: memref<128x128xtf32, "sbuf">,
    %t: memref<128x32xui16, "sbuf">) {
  // expected-error @+1 {{tile_size is [128], expected [row, column]}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4, tile_position = [0, 0], tile_size = [128]}
  return
}

// -----

func.func @there_is_no_mask(%sum: memref<128x512xf32, "psum">, %x: memref<128x4x512xtf32, "sbuf">,
    %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16, "sbuf">) {
  // expected-error @+1 {{has no property 'mask'}}
  nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4, mask = true}
  return
}
