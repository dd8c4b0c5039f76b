// RUN: %opt %s --verify-diagnostics \
// RUN:   -p 'convert-linalg-to-nki{operands=fp8 block-m=4096 block-n=4096 block-k=256 order=mkn report-blocking}' \
// RUN:   | filecheck %s

// CHECK:      nki.nc_matmul {{.*}}perf_mode = "double_row"{{.*}} memref<128x2x64xf8E4M3, "sbuf">
// CHECK:      linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: math.cos
func.func @rounded(%a: memref<256x64xf32>, %b: memref<256x512xbf16>, %c: memref<64x512xf32>) {
  // expected-remark @+2 {{this product's operands are rounded from f32 and bf16 to f8E4M3}}
  // expected-remark @+1 {{this product has block-m=64 block-n=512 block-k=256 order=mkn, with A stationary}}
  linalg.matmul_transpose_a ins(%a, %b : memref<256x64xf32>, memref<256x512xbf16>) outs(%c : memref<64x512xf32>)
  // expected-remark @+1 {{this linalg.generic stays on the host: no engine has an instruction for its math.cos}}
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      outs(%c : memref<64x512xf32>) {
  ^bb0(%old: f32):
    %new = math.cos %old : f32
    linalg.yield %new : f32
  }
  return
}

// -----

func.func @blocks_too_large(%a: memref<4096x4096xf8E4M3>, %c: memref<4096x4096xf32>) {
  // expected-error @+1 {{bytes in each partition of SBUF for these block sizes, expected at most 212984 on trn2}}
  linalg.matmul ins(%a, %a : memref<4096x4096xf8E4M3>, memref<4096x4096xf8E4M3>) outs(%c : memref<4096x4096xf32>)
  return
}
