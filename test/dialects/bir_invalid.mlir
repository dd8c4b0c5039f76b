// RUN: %opt %s --verify-diagnostics

func.func @ifmap_type(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xi32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{ifmap is i32, expected f32}}
  bir.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "PE", psum_zero_region = 0}
      weights(%w[0] [[256, 128], [1, 4], [4, 64]] tags_at[0])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @weights_type(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xi32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{weights is i32, expected f32}}
  bir.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "PE", psum_zero_region = 0}
      weights(%w[0] [[256, 128], [1, 4], [4, 64]] tags_at[0])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @tags_type(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xf16, "sbuf">) {
  // expected-error @+1 {{tags is f16, expected ui16}}
  bir.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "PE", psum_zero_region = 0}
      weights(%w[0] [[256, 128], [1, 4], [4, 64]] tags_at[0])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @dst_type(%sum: memref<64x96xf16, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{dst is f16, expected f32}}
  bir.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "PE", psum_zero_region = 0}
      weights(%w[0] [[256, 128], [1, 4], [4, 64]] tags_at[0])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @plain_weights(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{weights has a plain pattern, expected a sparse one}}
  bir.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "PE", psum_zero_region = 0}
      weights(%w[0] [[256, 128], [1, 4], [4, 64]])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @sparse_ifmap(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{ifmap has a sparse pattern, expected a plain one}}
  bir.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "PE", psum_zero_region = 0}
      weights(%w[0] [[256, 128], [1, 4], [4, 64]] tags_at[0])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]] tags_at[0])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @pattern_of_another_ratio(%sum: memref<64x96xf32, "psum">,
    %x: memref<128x4x96xtf32, "sbuf">, %w: memref<128x64xtf32, "sbuf">,
    %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{weights has a pattern for the ratio 2, expected 4}}
  bir.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "PE", psum_zero_region = 0}
      weights(%w[0] [[128, 128], [1, 2], [2, 64]] tags_at[0])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @steps_not_scaled(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{steps that the ratio divides}}
  bir.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "PE", psum_zero_region = 0}
      weights(%w[0] [[256, 128], [1, 4], [1, 64]] tags_at[0])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @stale_tag_address(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{weights has the tag address 8, expected 0}}
  bir.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "PE", psum_zero_region = 0}
      weights(%w[0] [[256, 128], [1, 4], [4, 64]] tags_at[8])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @start_and_resume(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{accumulation_flag is 5, expected 0, 1, 2, 3, 4 or 6}}
  bir.matmult_sparse {accumulation_flag = 5, compress_ratio = 4, engine = "PE", psum_zero_region = 0}
      weights(%w[0] [[256, 128], [1, 4], [4, 64]] tags_at[0])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @unknown_flag_bit(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{accumulation_flag has the entry begin}}
  bir.matmult_sparse {accumulation_flag = {begin = []}, compress_ratio = 4, engine = "PE", psum_zero_region = 0}
      weights(%w[0] [[256, 128], [1, 4], [4, 64]] tags_at[0])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @zero_region_on_trn2(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{psum_zero_region is 1, expected 0 on trn2}}
  bir.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "PE", psum_zero_region = 1}
      weights(%w[0] [[256, 128], [1, 4], [4, 64]] tags_at[0])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @wrong_engine(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{is on the engine 'DVE', expected PE}}
  bir.matmult_sparse {accumulation_flag = 3, compress_ratio = 4, engine = "DVE", psum_zero_region = 0}
      weights(%w[0] [[256, 128], [1, 4], [4, 64]] tags_at[0])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[0] [[16, 128], [1, 16]]) dst(%sum[0] [[96, 64], [1, 96]])
  return
}

// -----

func.func @dense_start_partition(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{dst has start partition 32, expected 0 or 64 for a tile of 64 partitions}}
  bir.matmult {accumulation_flag = 3, engine = "PE", psum_zero_region = 0}
      ifmap(%a[0] [[64, 128], [1, 64]]) weights(%a[0] [[64, 128], [1, 64]])
      dst(%b[2048] [[64, 64], [1, 64]])
  return
}

// -----

func.func @copy_start_partition(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{src has start partition 48, expected 0, 32, 64 or 96}}
  bir.tensor_copy {engine = "DVE"} src(%b[3072] [[64, 32], [1, 64]]) dst(%a[0] [[64, 32], [1, 64]])
  return
}

// -----

func.func @partitions_skipped(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{the step is 128, expected 64}}
  bir.tensor_copy {engine = "DVE"} src(%b[0] [[128, 32], [1, 64]]) dst(%a[0] [[64, 32], [1, 64]])
  return
}

// -----

func.func @five_free_dimensions(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{src has 5 free dimensions, expected at most 4}}
  bir.tensor_copy {engine = "DVE"} src(%b[0] [[64, 32], [1, 2], [2, 2], [4, 2], [8, 2], [16, 4]]) dst(%a[0] [[64, 32], [1, 64]])
  return
}

// -----

func.func @step_beyond_16_bits(%a: memref<1x65536xi8, "sbuf">) {
  // expected-error @+1 {{expected a step from -32768 to 32767}}
  bir.memset {engine = "Pool", value = 0} dst(%a[0] [[65536, 1], [32768, 2]])
  return
}

// -----

func.func @dma_from_psum(%a: memref<128x64xf32>, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{src is in PSUM, expected HBM or SBUF}}
  bir.dma_copy {engine = "DMA"} src(%b[0] [[64, 128], [1, 64]]) dst(%a[0] [[1, 8192]])
  return
}

// -----

func.func @pool_on_psum(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{is on the engine 'Pool', expected DVE}}
  bir.tensor_tensor {engine = "Pool", op = "add"} data1(%a[0] [[64, 1]]) data2(%b[0] [[64, 1]])
      dst(%a[0] [[64, 1]])
  return
}

// -----

func.func @guard_without_its_operand() {
  // expected-error @+1 {{a symbol for each of the 0 index operands}}
  "bir.check_bounds"() <{first = affine_map<()[s0] -> (s0)>, span = 1, extent = 4, what = "x"}> : () -> ()
  return
}
