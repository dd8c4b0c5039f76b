// RUN: %opt %s --verify-diagnostics

func.func @too_many_columns(%w: memref<128x256xbf16, "sbuf">) {
  // expected-error @+1 {{weights fills 256 columns, expected at most 128}}
  pe.load_weights {engine = "PE"} weights(%w[0] [[256, 128], [1, 256]])
  return
}

// -----

func.func @weights_in_psum(%w: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{weights is in PSUM, expected SBUF}}
  pe.load_weights {engine = "PE"} weights(%w[0] [[64, 128], [1, 64]])
  return
}

// -----

func.func @signed_tags(%t: memref<128x32xi16, "sbuf">) {
  // expected-error @+1 {{tags is i16, expected ui16 on trn2}}
  pe.load_tags {engine = "PE"} tags(%t[0] [[32, 128], [1, 32]])
  return
}

// -----

func.func @float32_in_one_pass(%x: memref<128x8xf32, "sbuf">, %sum: memref<64x8xf32, "psum">) {
  // expected-error @+1 {{float32_pass is 0, expected 1 or 2 for f32}}
  pe.matmult {accumulation_flag = 3, engine = "PE", psum_zero_region = 0, weights_type = f32}
      ifmap(%x[0] [[8, 128], [1, 8]]) dst(%sum[0] [[8, 64], [1, 8]])
  return
}

// -----

func.func @too_few_lanes(%x: memref<128x2x8xbf16, "sbuf">, %sum: memref<64x8xf32, "psum">) {
  // expected-error @+1 {{ifmap has 2 lanes (shape [128, 2, 8]), expected 4 for compress_ratio 4}}
  pe.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "PE", psum_zero_region = 0,
                     weights_type = bf16}
      ifmap(%x[0] [[16, 128], [8, 2], [1, 8]]) dst(%sum[0] [[8, 64], [1, 8]])
  return
}

// -----

func.func @transpose_into_sbuf(%y: memref<64x128xf32, "sbuf">) {
  // expected-error @+1 {{goes from SBUF to SBUF, expected SBUF to PSUM}}
  pe.transpose {engine = "PE", weights_type = f32} dst(%y[0] [[128, 64], [1, 128]])
  return
}
