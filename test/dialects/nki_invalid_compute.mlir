// RUN: %opt %s --verify-diagnostics

func.func @column_is_a_tile(%x: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{operand0 has 128 partitions of 64 elements, expected 128 of 1}}
  nki.tensor_scalar dst(%x) data(%x) operand0(%x) {op0 = "add"}
  return
}

// -----

func.func @column_is_not_f32(%x: memref<128x64xf32, "sbuf">, %c: memref<128x1xbf16, "sbuf">) {
  // expected-error @+1 {{operand0 is bf16, expected f32}}
  nki.tensor_scalar dst(%x) data(%x) operand0(%c) {op0 = "add"}
  return
}

// -----

func.func @operand_twice(%x: memref<128x64xf32, "sbuf">, %c: memref<128x1xf32, "sbuf">) {
  // expected-error @+1 {{has operand0 as a tile and as a constant}}
  nki.tensor_scalar dst(%x) data(%x) operand0(%c) {op0 = "add", operand0 = 1.0}
  return
}

// -----

func.func @operand_missing(%x: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{has no operand1, expected a tile or a constant}}
  nki.tensor_scalar dst(%x) data(%x) {op0 = "add", operand0 = 1.0, op1 = "add"}
  return
}

// -----

func.func @bitwise_and_arithmetic(%x: memref<128x64xi32, "sbuf">) {
  // expected-error @+1 {{has add and bitwise_or, expected both or neither to be bitwise}}
  nki.tensor_scalar dst(%x) data(%x) {op0 = "add", operand0 = 1, op1 = "bitwise_or", operand1 = 1}
  return
}

// -----

func.func @scalar_engine_cannot_compare(%x: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{is on the engine 'scalar', expected vector or gpsimd}}
  nki.tensor_scalar dst(%x) data(%x) {op0 = "less", operand0 = 1.0, engine = "scalar"}
  return
}

// -----

func.func @both_in_psum(%x: memref<128x64xf32, "sbuf">, %p: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{has both inputs in PSUM}}
  nki.scalar_tensor_tensor dst(%x) data(%p) operand1(%p) {op0 = "add", operand0 = 1.0, op1 = "add"}
  return
}

// -----

func.func @operator_as_activation(%x: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{does not take the operator 'add', expected copy}}
  nki.activation dst(%x) data(%x) {op = "add"}
  return
}

// -----

func.func @sum_without_operator(%x: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{reduce_op is missing, expected add}}
  nki.activation dst(%x) data(%x) {op = "exp", reduce_cmd = "reset_reduce"}
  return
}

// -----

func.func @reciprocal_sizes(%x: memref<128x64xf32, "sbuf">, %c: memref<128x1xf32, "sbuf">) {
  // expected-error @+1 {{data has 128 partitions of 1 elements, expected 128 of 64}}
  nki.reciprocal dst(%x) data(%c)
  return
}

// -----

func.func @reduce_partitions(%x: memref<128x64xf32, "sbuf">, %c: memref<128x1xf32, "sbuf">) {
  // expected-error @+1 {{axis is [0], expected the last free axes of data}}
  nki.tensor_reduce dst(%c) data(%x) {op = "add", axis = [0]}
  return
}

// -----

func.func @reduce_sizes(%x: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{expected 128 of 4096: 64 for each element of dst}}
  nki.tensor_reduce dst(%x) data(%x) {op = "add", axis = [1]}
  return
}

// -----

func.func @bitwise_scan(%x: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{does not take the operator 'bitwise_or'}}
  nki.tensor_tensor_scan dst(%x) data0(%x) data1(%x)
      {initial = 0.0, op0 = "add", op1 = "bitwise_or"}
  return
}

// -----

func.func @iota_count(%x: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{counts multiply to 64, the free size of dst}}
  nki.iota dst(%x) {pattern = [[1, 63]]}
  return
}

// -----

func.func @select_without_comparison(%x: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{does not take the operator 'add', expected equal}}
  nki.affine_select dst(%x) on_true_tile(%x)
      {pattern = [[1, 64]], cmp_op = "add", on_false_value = 0.0}
  return
}

// -----

func.func @large_transpose_to_sbuf(%x: memref<128x64xf32, "sbuf">, %y: memref<64x128xf32, "sbuf">) {
  // expected-error @+1 {{goes from SBUF to SBUF, expected SBUF to PSUM for a tile larger than [32, 32]}}
  nki.nc_transpose dst(%y) data(%x)
  return
}

// -----

func.func @transpose_shape(%x: memref<128x64xf32, "sbuf">, %p: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{dst has shape [128, 64], expected [64, 128]}}
  nki.nc_transpose dst(%p) data(%x)
  return
}

// -----

func.func @dma_transpose_shape(%x: memref<128x64xf32, "sbuf">, %h: memref<128x64xf32>) {
  // expected-error @+1 {{dst has shape [128, 64], expected [64, 128]}}
  nki.dma_transpose dst(%x) src(%h)
  return
}

// -----

func.func @dma_transpose_casts(%x: memref<128x64xf32, "sbuf">, %h: memref<64x128xbf16>) {
  // expected-error @+1 {{dst is f32, expected bf16 as in src}}
  nki.dma_transpose dst(%x) src(%h)
  return
}

// -----

func.func @table_without_rows(%x: memref<1x16xbf16, "sbuf">,
                              %h: memref<bf16>,
                              %ids: memref<16x1xui32, "sbuf">) {
  // expected-error @+1 {{dst has shape [1, 16], expected that of the gathered rows}}
  nki.dma_gather_transpose dst(%x) src(%h) rows(%ids)
  return
}

// -----

func.func @rows_are_floats(%x: memref<128x64xf32, "sbuf">,
                           %h: memref<9x64xf32>,
                           %c: memref<128x1xf32, "sbuf">) {
  // expected-error @+1 {{expected one integer in each partition}}
  nki.dma_gather dst(%x) src(%h) rows(%c)
  return
}

// -----

func.func @scatter_on_chip(%x: memref<128x64xf32, "sbuf">, %r: memref<128x1xi32, "sbuf">) {
  // expected-error @+1 {{dst is in SBUF, expected HBM}}
  nki.dma_scatter dst(%x) src(%x) rows(%r)
  return
}

// -----

func.func @short_mask(%x: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{shuffle_mask is [0], expected 32 numbers}}
  nki.nc_stream_shuffle dst(%x) src(%x) {shuffle_mask = [0]}
  return
}

// -----

module attributes {tilewright.arch = "trn1"} {
  func.func @constant_bias(%x: memref<128x64xf32, "sbuf">) {
    // expected-error @+1 {{bias is a constant, expected a tile on trn1}}
    nki.activation dst(%x) data(%x) {op = "exp", bias = 1.0}
    return
  }
}
