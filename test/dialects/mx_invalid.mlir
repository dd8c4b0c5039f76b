// RUN: %opt %s --verify-diagnostics

module attributes {tilewright.arch = "trn2"} {
  func.func @quantise_on_trn2(
      %x: memref<64x32xbf16, "sbuf">,
      %data: memref<64x8xvector<4xf8E5M2>, "sbuf">,
      %scales: memref<64x8xui8, "sbuf">) {
    // expected-error @+1 {{is an MX instruction, which needs trn3, but the architecture is trn2}}
    nki.quantize_mx dst(%data) src(%x) dst_scale(%scales)
    return
  }
}

// -----

func.func @from_f32(
    %x: memref<64x32xf32, "sbuf">,
    %data: memref<64x8xvector<4xf8E5M2>, "sbuf">,
    %scales: memref<64x8xui8, "sbuf">) {
  // expected-error @+1 {{src is f32, expected bf16 or f16}}
  nki.quantize_mx dst(%data) src(%x) dst_scale(%scales)
  return
}

// -----

func.func @from_psum(
    %x: memref<64x32xbf16, "psum">,
    %data: memref<64x8xvector<4xf8E5M2>, "sbuf">,
    %scales: memref<64x8xui8, "sbuf">) {
  // expected-error @+1 {{src is in PSUM, expected SBUF}}
  nki.quantize_mx dst(%data) src(%x) dst_scale(%scales)
  return
}

// -----

func.func @to_fp4(
    %x: memref<64x32xbf16, "sbuf">,
    %data: memref<64x8xvector<4xf4E2M1FN>, "sbuf">,
    %scales: memref<64x8xui8, "sbuf">) {
  // expected-error @+1 {{dst is vector<4xf4E2M1FN>, expected vector<4xf8E4M3FN> or vector<4xf8E5M2>}}
  nki.quantize_mx dst(%data) src(%x) dst_scale(%scales)
  return
}

// -----

func.func @part_of_a_quadrant(
    %x: memref<40x32xbf16, "sbuf">,
    %data: memref<64x8xvector<4xf8E5M2>, "sbuf">,
    %scales: memref<64x8xui8, "sbuf">) {
  // expected-error @+1 {{src has 40 partitions, expected 32, 64, 96 or 128}}
  nki.quantize_mx dst(%data) src(%x) dst_scale(%scales)
  return
}

// -----

func.func @part_of_a_word(
    %x: memref<64x30xbf16, "sbuf">,
    %data: memref<64x8xvector<4xf8E5M2>, "sbuf">,
    %scales: memref<64x8xui8, "sbuf">) {
  // expected-error @+1 {{src has free size 30, expected a multiple of 4}}
  nki.quantize_mx dst(%data) src(%x) dst_scale(%scales)
  return
}

// -----

func.func @unpacked_dst(
    %x: memref<64x32xbf16, "sbuf">,
    %data: memref<64x32xvector<4xf8E5M2>, "sbuf">,
    %scales: memref<64x8xui8, "sbuf">) {
  // expected-error @+1 {{dst has shape [64, 32], expected [64, 8]}}
  nki.quantize_mx dst(%data) src(%x) dst_scale(%scales)
  return
}

// -----

func.func @dense_scales(
    %x: memref<64x32xbf16, "sbuf">,
    %data: memref<64x8xvector<4xf8E5M2>, "sbuf">,
    %scales: memref<8x8xui8, "sbuf">) {
  // expected-error @+1 {{dst_scale has 8 partitions, expected at least 36}}
  nki.quantize_mx dst(%data) src(%x) dst_scale(%scales)
  return
}

// -----

func.func @wide_scales(
    %x: memref<64x32xbf16, "sbuf">,
    %data: memref<64x8xvector<4xf8E5M2>, "sbuf">,
    %scales: memref<64x32xui8, "sbuf">) {
  // expected-error @+1 {{dst_scale has free size 32, expected 8 as in dst}}
  nki.quantize_mx dst(%data) src(%x) dst_scale(%scales)
  return
}

// -----

module attributes {tilewright.arch = "trn1"} {
  func.func @multiply_on_trn1(
      %w: memref<64x8xvector<4xf8E5M2>, "sbuf">,
      %s: memref<64x8xui8, "sbuf">,
      %sum: memref<8x8xf32, "psum">) {
    // expected-error @+1 {{needs trn3, but the architecture is trn1}}
    nki.nc_matmul_mx dst(%sum) stationary(%w) moving(%w) stationary_scale(%s) moving_scale(%s)
    return
  }
}

// -----

func.func @plain_fp8(
    %w: memref<64x8xf8E5M2, "sbuf">,
    %s: memref<64x8xui8, "sbuf">,
    %sum: memref<8x8xf32, "psum">) {
  // expected-error @+1 {{stationary is f8E5M2, expected vector<4xf8E4M3FN>}}
  nki.nc_matmul_mx dst(%sum) stationary(%w) moving(%w) stationary_scale(%s) moving_scale(%s)
  return
}

// -----

func.func @float_scales(
    %w: memref<64x8xvector<4xf8E5M2>, "sbuf">,
    %s: memref<64x8xbf16, "sbuf">,
    %sum: memref<8x8xf32, "psum">) {
  // expected-error @+1 {{stationary_scale is bf16, expected f8E8M0FNU or ui8}}
  nki.nc_matmul_mx dst(%sum) stationary(%w) moving(%w) stationary_scale(%s) moving_scale(%s)
  return
}

// -----

func.func @f16_result(
    %w: memref<64x8xvector<4xf8E5M2>, "sbuf">,
    %s: memref<64x8xui8, "sbuf">,
    %sum: memref<8x8xf16, "psum">) {
  // expected-error @+1 {{dst is f16, expected f32 or bf16}}
  nki.nc_matmul_mx dst(%sum) stationary(%w) moving(%w) stationary_scale(%s) moving_scale(%s)
  return
}

// -----

func.func @odd_columns(
    %w: memref<64x7xvector<4xf8E5M2>, "sbuf">,
    %s: memref<64x7xui8, "sbuf">,
    %sum: memref<7x7xf32, "psum">) {
  // expected-error @+1 {{stationary has free size 7, expected an even one}}
  nki.nc_matmul_mx dst(%sum) stationary(%w) moving(%w) stationary_scale(%s) moving_scale(%s)
  return
}

// -----

func.func @transpose(
    %w: memref<64x8xvector<4xf8E5M2>, "sbuf">,
    %s: memref<64x8xui8, "sbuf">,
    %sum: memref<8x8xf32, "psum">) {
  // expected-error @+1 {{cannot combine is_transpose with MX operands}}
  nki.nc_matmul_mx dst(%sum) stationary(%w) moving(%w) stationary_scale(%s) moving_scale(%s)
      {is_transpose = true}
  return
}

// -----

func.func @arithmetic(
    %w: memref<64x8xvector<4xf8E5M2>, "sbuf">) {
  // expected-error @+1 {{dst is vector<4xf8E5M2>, which only MX instructions, copies and memset take}}
  nki.tensor_tensor dst(%w) data1(%w) data2(%w) {op = "add"}
  return
}

// -----

func.func @converting_copy(
    %w: memref<64x8xvector<4xf8E5M2>, "sbuf">,
    %x: memref<64x8xf32>) {
  // expected-error @+1 {{and src is f32, expected one type, since a copy cannot convert MX data}}
  nki.dma_copy dst(%w) src(%x)
  return
}

// -----

func.func @between_offsets(
    %s: memref<64x8xui8, "sbuf">) {
  // expected-error @+1 {{weights_scale has start partition 6, expected 0, 4, 8 or 12 past the start}}
  pe.load_scales {engine = "PE"} weights_scale(%s[48] [[8, 4], [1, 8]])
  return
}

// -----

func.func @past_the_last_scale(
    %s: memref<64x8xui8, "sbuf">) {
  // expected-error @+1 {{weights_scale has 64 partitions, expected 4, 36, 68 or 100}}
  pe.load_scales {engine = "PE"} weights_scale(%s[0] [[8, 64], [1, 8]])
  return
}
