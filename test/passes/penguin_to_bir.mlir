// RUN: %opt %s -p convert-penguin-to-bir | filecheck %s

// One op becomes one instruction, and only the weights get a sparse pattern.
// CHECK-LABEL: @sparse
func.func @sparse(%sum: memref<64x96xf32, "psum">, %x: memref<128x3x96xtf32, "sbuf">,
                  %w: memref<128x256xtf32, "sbuf">, %t: memref<128x64xui16, "sbuf">) {
  // CHECK-NEXT: affine.for %[[I:.*]] = 0 to 4
  affine.for %i = 0 to 4 {
    // CHECK-NEXT: bir.matmult_sparse {accumulation_flag = 3 : i64, compress_ratio = 3 : i64, engine = "PE", is_fmap_onezero = true, psum_zero_region = 0 : i64}
    // CHECK-NEXT:   weights(%w[%[[I]] * 64] {{\[\[}}768, 128], [1, 3], [3, 64]] tags_at[%[[I]] * 16] : memref<128x256xtf32, "sbuf">)
    // CHECK-NEXT:   ifmap(%x[0] {{\[\[}}288, 128], [96, 3], [1, 96]] : memref<128x3x96xtf32, "sbuf">)
    // CHECK-NEXT:   tags(%t[%[[I]] * 16] {{\[\[}}64, 128], [1, 16]] : memref<128x64xui16, "sbuf">)
    // CHECK-NEXT:   dst(%sum[0] {{\[\[}}96, 64], [1, 96]] : memref<64x96xf32, "psum">)
    // CHECK-NEXT: }
    penguin.matmul_sparse
        {accumulate = false, compress_ratio = 3, engine = "tensor", is_lhs_onezero = true}
        contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 96)
        compress_indices(l < 3) tag_indices(t < 16)
        dst(%sum[m, n]) lhs(%x[k, l, n]) rhs(%w[k, %i * 64 + m]) tags(%t[k, %i * 16 + t])
  }
  return
}

// -----

// CHECK-LABEL: @fields_are_carried
func.func @fields_are_carried(%sum: memref<64x96xf32, "psum">, %x: memref<64x2x96xtf32, "sbuf">,
                              %w: memref<64x64xtf32, "sbuf">, %t: memref<64x16xui16, "sbuf">) {
  // CHECK-NEXT: bir.matmult_sparse {accumulation_flag = 3 : i64, compress_ratio = 2 : i64, engine = "PE", is_transpose = true, is_weight_onezero = true, psum_zero_region = 0 : i64, replication_num_rows = 3 : i64, replication_resolution = 1 : i64, replication_shift_amnt = 2 : i64, tile_position = array<i64: 64, 0>, tile_size = array<i64: 64, 128>}
  // CHECK-NEXT:   weights(%w[0] {{\[\[}}128, 64], [1, 2], [2, 64]] tags_at[0]
  penguin.matmul_sparse
      {compress_ratio = 2, engine = "tensor", is_rhs_onezero = true, is_transpose = true,
       replication_resolution = 1, replication_shift_amnt = 2, replication_num_rows = 3,
       tile_position = array<i64: 64, 0>, tile_size = array<i64: 64, 128>}
      contract_indices(k < 64) rhs_indices(m < 64) lhs_indices(n < 96)
      compress_indices(l < 2) tag_indices(t < 16)
      dst(%sum[m, n]) lhs(%x[k, l, n]) rhs(%w[k, m]) tags(%t[k, t])
  return
}

// -----

// CHECK-LABEL: @double_row_keeps_its_pair
func.func @double_row_keeps_its_pair(%sum: memref<32x64xf32, "psum">,
    %w: memref<64x2x32xf8E5M2, "sbuf">, %x: memref<64x2x64xf8E5M2, "sbuf">) {
  // CHECK-NEXT: bir.matmult {{.*}} perf_mode = "DoubleRow"
  // CHECK-NEXT:   ifmap(%x[0] {{\[\[}}128, 64], [64, 2], [1, 64]] :
  // CHECK-NEXT:   weights(%w[0] {{\[\[}}64, 64], [32, 2], [1, 32]] :
  penguin.matmul {engine = "tensor", perf_mode = "double_row"}
      contract_indices(k < 64, j < 2) rhs_indices(m < 32) lhs_indices(n < 64)
      dst(%sum[m, n]) lhs(%x[k, j, n]) rhs(%w[k, j, m])
  return
}

// -----

// CHECK-LABEL: @indices_split_and_merge
func.func @indices_split_and_merge(%x: memref<512x64xf32>, %tile: memref<128x4x64xf32, "sbuf">) {
  // CHECK-NEXT: bir.dma_copy {engine = "DMA"}
  // CHECK-NEXT:   src(%x[0] {{\[\[}}256, 4], [1024, 32], [1, 256]] :
  // CHECK-NEXT:   dst(%tile[0] {{\[\[}}256, 128], [1, 256]] :
  penguin.dma_copy {engine = "dma"} indices(p < 128, l < 4, n < 64)
      dst(%tile[p, l, n]) src(%x[p mod 32 * 16 + p floordiv 32 * 4 + l, n])
  // CHECK-NEXT: bir.memset {engine = "Pool"
  penguin.memset {engine = "gpsimd", value = 0.0} indices(p < 128) dst(%tile[p, 0])
  // CHECK: bir.tensor_copy {engine = "Activation"}
  penguin.tensor_copy {engine = "scalar"} indices(p < 128) dst(%tile[p, 0]) src(%tile[p, 1])
  // CHECK: bir.tensor_tensor {engine = "DVE", op = "add"}
  // CHECK:   data2(%tile[5] {{\[\[}}256, 128], [0, 64]] :
  penguin.tensor_tensor {engine = "vector", op = "add"} indices(p < 128, f < 64)
      dst(%tile[p, 1, f]) data1(%tile[p, 2, f]) data2(%tile[p, 0, 5])
  return
}

// -----

// A flat offset could run on into the next row, so what cannot be proved is guarded.
// CHECK-LABEL: @guards
func.func @guards(%x: memref<8x64xf32>, %tile: memref<8x4xf32, "sbuf">, %j: index) {
  // CHECK-NEXT: bir.check_bounds first(%j) {extent = 32 : i64, span = 4 : i64, what = "a view"}
  penguin.check_bounds first(%j) {span = 4, extent = 32, what = "a view"}
  // CHECK-NEXT: bir.check_bounds first(%j) {extent = 64 : i64, span = 4 : i64, what = "dimension 1 of %x"}
  // CHECK-NEXT: bir.dma_copy
  penguin.dma_copy {engine = "dma"} indices(p < 8, f < 4) dst(%tile[p, f]) src(%x[p, %j + f])
  // The loop goes too far, but the branch keeps the copy within bounds.
  // CHECK: scf.if
  // CHECK-NEXT: bir.dma_copy
  %limit = arith.constant 64 : index
  affine.for %i = 0 to 100 step 4 {
    %inside = arith.cmpi slt, %i, %limit : index
    scf.if %inside {
      penguin.dma_copy {engine = "dma"} indices(p < 8, f < 4) dst(%tile[p, f]) src(%x[p, %i + f])
    }
  }
  return
}
