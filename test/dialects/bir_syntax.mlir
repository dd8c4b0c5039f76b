// RUN: %opt %s | %generic | tee %t | %opt | filecheck %s
// RUN: filecheck %s --check-prefix=GENERIC < %t

// CHECK-LABEL: @moves
func.func @moves(%x: memref<512x64xf32>, %tile: memref<128x64xf32, "sbuf">, %i: index) {
  // CHECK-NEXT: bir.dma_copy {engine = "DMA"}
  // CHECK-NEXT:   src(%x[%i * 8192] {{\[\[}}1, 8192]] : memref<512x64xf32>)
  // CHECK-NEXT:   dst(%tile[63] {{\[\[}}64, 128], [-1, 64]] : memref<128x64xf32, "sbuf">)
  bir.dma_copy {engine = "DMA"} src(%x[%i * 8192] [[1, 8192]]) dst(%tile[63] [[64, 128], [-1, 64]])
  // CHECK-NEXT: bir.memset {engine = "Pool", value = 7 : i64}
  // CHECK-NEXT:   dst(%tile[0] {{\[\[}}128, 128], [2, 64]] as i16 :
  bir.memset {engine = "Pool", value = 7} dst(%tile[0] [[128, 128], [2, 64]] as i16)
  // CHECK-NEXT: bir.tensor_copy {engine = "Activation"}
  // CHECK-NEXT:   src(%tile[0] {{\[\[}}64, 32]] :
  // CHECK-NEXT:   dst(%tile[2048] {{\[\[}}64, 32]] :
  bir.tensor_copy {engine = "Activation"} src(%tile[0] [[64, 32]]) dst(%tile[2048] [[64, 32]])
  // CHECK-NEXT: bir.tensor_tensor {engine = "DVE", op = "add"}
  // CHECK-NEXT:   data1(%tile[0]
  // CHECK-NEXT:   data2(%tile[1]
  // CHECK-NEXT:   dst(%tile[2]
  bir.tensor_tensor {engine = "DVE", op = "add"}
      data1(%tile[0] [[64, 8]]) data2(%tile[1] [[64, 8]]) dst(%tile[2] [[64, 8]])
  // CHECK-NEXT: bir.check_bounds first(%i * 128) {extent = 512 : i64, span = 128 : i64, what = "rows"}
  bir.check_bounds first(%i * 128) {span = 128, extent = 512, what = "rows"}
  return
}

// CHECK-LABEL: @matmuls
func.func @matmuls(%sum: memref<64x96xf32, "psum">, %x: memref<128x4x96xtf32, "sbuf">,
                   %w: memref<128x256xtf32, "sbuf">, %t: memref<128x64xui16, "sbuf">,
                   %i: index, %k: index) {
  // CHECK-NEXT: bir.matmult {accumulation_flag = 6 : i64, engine = "PE", psum_zero_region = 0 : i64}
  // CHECK-NEXT:   ifmap(%x[0] {{\[\[}}384, 128], [1, 96]] :
  // CHECK-NEXT:   weights(%w[0] {{\[\[}}256, 128], [1, 64]] :
  // CHECK-NEXT:   dst(%sum[0] {{\[\[}}96, 64], [1, 96]] :
  bir.matmult {accumulation_flag = 6, engine = "PE", psum_zero_region = 0}
      ifmap(%x[0] [[384, 128], [1, 96]]) weights(%w[0] [[256, 128], [1, 64]])
      dst(%sum[0] [[96, 64], [1, 96]])
  // CHECK-NEXT: bir.matmult_sparse {engine = "PE", is_weight_onezero = true, psum_zero_region = 0 : i64}
  // CHECK-NEXT:   accumulation_flag(start: %i == 0 and %k <= 1 or %k mod 4 == 2, stop: always, resume: %i >= 7)
  // CHECK-NEXT:   compress_ratio(%i + 2)
  // CHECK-NEXT:   weights(%w[%k * 64] {{\[\[}}1024, 128], [1, 4], [4, 64]] tags_at[%k * 16] :
  // CHECK-NEXT:   ifmap(%x[0] {{\[\[}}384, 128], [96, 4], [1, 96]] :
  // CHECK-NEXT:   tags(%t[%k * 16] {{\[\[}}64, 128], [1, 16]] :
  // CHECK-NEXT:   dst(%sum[0]
  // GENERIC: "bir.matmult_sparse"(%w, %x, %t, %sum, %i, %k)
  // GENERIC-SAME: compress_ratio = affine_map<()[s0, s1] -> ((s0 + 2))>, patterns = [#bir.sparse_ap<{{.*}}, #bir.ap<{{.*}}, #bir.ap<{{.*}}, #bir.ap<
  bir.matmult_sparse {engine = "PE", is_weight_onezero = true, psum_zero_region = 0}
      accumulation_flag(start: %i == 0 and %k <= 1 or %k mod 4 == 2, stop: always, resume: %i >= 7)
      compress_ratio(%i + 2)
      weights(%w[%k * 64] [[1024, 128], [1, 4], [4, 64]] tags_at[%k * 16])
      ifmap(%x[0] [[384, 128], [96, 4], [1, 96]])
      tags(%t[%k * 16] [[64, 128], [1, 16]])
      dst(%sum[0] [[96, 64], [1, 96]])
  return
}
