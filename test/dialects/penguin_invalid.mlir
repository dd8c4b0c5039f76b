// RUN: %opt %s --verify-diagnostics

func.func @ratio_disagrees(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{lhs has 4 lanes (shape [128, 4, 96]), expected 3}}
  penguin.matmul_sparse {compress_ratio = 3, engine = "tensor"}
      contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96) compress_indices(l < 4) tag_indices(t < 16)
      dst(%sum[m, n]) lhs(%x[k, l, n]) rhs(%w[k, m]) tags(%t[k, t])
  return
}

// -----

func.func @too_few_tags(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{tags has shape [128, 8], expected [128, 16]}}
  penguin.matmul_sparse {compress_ratio = 4, engine = "tensor"}
      contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96) compress_indices(l < 4) tag_indices(t < 8)
      dst(%sum[m, n]) lhs(%x[k, l, n]) rhs(%w[k, m]) tags(%t[k, t])
  return
}

// -----

func.func @foreign_index(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{rhs uses the index n, expected only k, m}}
  penguin.matmul_sparse {compress_ratio = 4, engine = "tensor"}
      contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96) compress_indices(l < 4) tag_indices(t < 16)
      dst(%sum[m, n]) lhs(%x[k, l, n]) rhs(%w[k, n]) tags(%t[k, t])
  return
}

// -----

func.func @two_lane_indices(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{has 2 compress_indices, expected 1}}
  penguin.matmul_sparse {compress_ratio = 4, engine = "tensor"}
      contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96) compress_indices(l < 2, j < 2) tag_indices(t < 16)
      dst(%sum[m, n]) lhs(%x[k, l, n]) rhs(%w[k, m]) tags(%t[k, t])
  return
}

// -----

func.func @wrong_engine(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{is on the engine 'vector', expected tensor}}
  penguin.matmul_sparse {compress_ratio = 4, engine = "vector"}
      contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96) compress_indices(l < 4) tag_indices(t < 16)
      dst(%sum[m, n]) lhs(%x[k, l, n]) rhs(%w[k, m]) tags(%t[k, t])
  return
}

// -----

func.func @negative_replication(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
    %w: memref<128x64xtf32, "sbuf">, %t: memref<128x16xui16, "sbuf">) {
  // expected-error @+1 {{has replication fields [0, 0, -1]}}
  penguin.matmul_sparse {compress_ratio = 4, replication_num_rows = -1, engine = "tensor"}
      contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96) compress_indices(l < 4) tag_indices(t < 16)
      dst(%sum[m, n]) lhs(%x[k, l, n]) rhs(%w[k, m]) tags(%t[k, t])
  return
}

// -----

func.func @dense_result_in_sbuf(%a: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{dst is in SBUF, expected PSUM}}
  penguin.matmul {engine = "tensor"} contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 64)
      dst(%a[m, n]) lhs(%a[k, n]) rhs(%a[k, m])
  return
}

// -----

func.func @too_many_subscripts(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{dst has 3 subscripts, expected 2}}
  penguin.tensor_copy {engine = "vector"} indices(p < 128, f < 64) dst(%a[p, f, 0]) src(%b[p, f])
  return
}

// -----

func.func @empty_index(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{has the extents [128, 0], expected positive ones}}
  penguin.tensor_copy {engine = "vector"} indices(p < 128, f < 0) dst(%a[p, f]) src(%b[p, f])
  return
}

// -----

func.func @index_declared_twice(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{the index p is declared twice}}
  penguin.tensor_copy {engine = "vector"} indices(p < 128, p < 64) dst(%a[p, p]) src(%b[p, p])
  return
}

// -----

func.func @product_of_indices(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{non-affine expression}}
  penguin.tensor_copy {engine = "vector"} indices(p < 128, f < 64) dst(%a[p, p * f]) src(%b[p, f])
  return
}

// -----

func.func @dma_to_psum(%a: memref<128x64xf32, "psum">, %b: memref<128x64xf32>) {
  // expected-error @+1 {{dst is in PSUM, expected HBM or SBUF}}
  penguin.dma_copy {engine = "dma"} indices(p < 128, f < 64) dst(%a[p, f]) src(%b[p, f])
  return
}

// -----

func.func @no_engine(%a: memref<128x64xf32, "sbuf">) {
  // expected-error @+1 {{property 'engine' expected}}
  penguin.memset {value = 0.0} indices(p < 128, f < 64) dst(%a[p, f])
  return
}

// -----

func.func @both_inputs_in_psum(%a: memref<128x64xf32, "sbuf">, %b: memref<128x64xf32, "psum">) {
  // expected-error @+1 {{has both inputs in PSUM}}
  penguin.tensor_tensor {engine = "vector", op = "add"} indices(p < 128, f < 64)
      dst(%a[p, f]) data1(%b[p, f]) data2(%b[p, f])
  return
}

// -----

func.func @empty_guard(%i: index) {
  // expected-error @+1 {{span is 0, expected at least 1}}
  penguin.check_bounds first(%i) {span = 0, extent = 4, what = "x"}
  return
}
