// RUN: %opt %s | %generic | tee %t | %opt | filecheck %s
// RUN: filecheck %s --check-prefix=GENERIC < %t

// CHECK-LABEL: @moves
func.func @moves(%x: memref<512x64xf32>, %tile: memref<128x64xf32, "sbuf">, %i: index) {
  // CHECK-NEXT: penguin.dma_copy {engine = "dma"} indices(p < 128, f < 64)
  // CHECK-NEXT:   dst(%tile[p, f] : memref<128x64xf32, "sbuf">)
  // CHECK-NEXT:   src(%x[%i * 128 + p, -f + 63] : memref<512x64xf32>)
  penguin.dma_copy {engine = "dma"} indices(row < 128, column < 64)
      dst(%tile[row, column]) src(%x[%i * 128 + row, 63 - column])
  // CHECK-NEXT: penguin.memset {engine = "gpsimd", value = 7 : i64} indices(p < 128, f0 < 2, f1 < 8)
  // CHECK-NEXT:   dst(%tile[p, f0 * 64 + f1] as i16 : memref<128x64xf32, "sbuf">)
  penguin.memset {engine = "gpsimd", value = 7} indices(p < 128, a < 2, b < 8)
      dst(%tile[p, a * 64 + b] as i16)
  // CHECK-NEXT: penguin.tensor_copy {engine = "scalar"} indices(p < 32)
  // CHECK-NEXT:   dst(%tile[p + 32, 0] :
  // CHECK-NEXT:   src(%tile[p, 1] :
  penguin.tensor_copy {engine = "scalar"} indices(p < 32) dst(%tile[p + 32, 0]) src(%tile[p, 1])
  // CHECK-NEXT: penguin.tensor_tensor {engine = "vector", op = "add"} indices(p < 128, f < 64)
  // CHECK-NEXT:   dst(%tile[p, f] :
  // CHECK-NEXT:   data1(%tile[p, f mod 8] :
  // CHECK-NEXT:   data2(%tile[p, f floordiv 8] :
  penguin.tensor_tensor {engine = "vector", op = "add"} indices(p < 128, f < 64)
      dst(%tile[p, f]) data1(%tile[p, f mod 8]) data2(%tile[p, f floordiv 8])
  // CHECK-NEXT: penguin.check_bounds first(%i * 128) {extent = 512 : i64, span = 128 : i64, what = "rows"}
  penguin.check_bounds first(%i * 128) {span = 128, extent = 512, what = "rows"}
  return
}

// CHECK-LABEL: @matmuls
func.func @matmuls(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
                   %w: memref<128x256xtf32, "sbuf">, %t: memref<128x64xui16, "sbuf">, %i: index) {
  // CHECK-NEXT: penguin.matmul {accumulate = true, engine = "tensor"}
  // CHECK-NEXT:   contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96)
  // CHECK-NEXT:   dst(%sum[m, n] :
  // CHECK-NEXT:   lhs(%x[k, 2, n] :
  // CHECK-NEXT:   rhs(%w[k, m] :
  penguin.matmul {engine = "tensor", accumulate = true}
      contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96)
      dst(%sum[m, n]) lhs(%x[k, 2, n]) rhs(%w[k, m])
  // CHECK-NEXT: penguin.matmul_sparse {compress_ratio = 4 : i64, engine = "tensor", is_lhs_onezero = true, replication_num_rows = 2 : i64}
  // CHECK-NEXT:   contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96) compress_indices(l < 4) tag_indices(t < 16)
  // CHECK-NEXT:   dst(%sum[m, n] :
  // CHECK-NEXT:   lhs(%x[k, l, n] :
  // CHECK-NEXT:   rhs(%w[k, %i * 64 + m] :
  // CHECK-NEXT:   tags(%t[k, %i * 16 + t] :
  // GENERIC: "penguin.matmul_sparse"(%sum, %x, %w, %t, %i)
  // GENERIC-SAME: compress_indices = array<i64: 3>, tag_indices = array<i64: 4>, extents = array<i64: 128, 64, 96, 4, 16>
  penguin.matmul_sparse
      {compress_ratio = 4, engine = "tensor", is_lhs_onezero = true, replication_num_rows = 2}
      contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96)
      compress_indices(l < 4) tag_indices(t < 16)
      dst(%sum[m, n]) lhs(%x[k, l, n]) rhs(%w[k, %i * 64 + m]) tags(%t[k, %i * 16 + t])
  return
}
