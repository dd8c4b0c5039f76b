// C = A * B in bf16, for one XDNA2 core: M = N = 16 and K = 64, with float32 sums.
//
//   tilewright-opt examples/xdna_gemm.mlir -p lower-to-xdna -t xdna-asm -o matmul.s
//   tilewright-run matmul.s --input 16x64xbf16 --input 64x16xbf16 --profile
func.func @matmul(%a: memref<16x64xbf16>, %b: memref<64x16xbf16>, %c: memref<16x16xbf16>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 16 {
    affine.for %j = 0 to 16 {
      %sum = affine.for %k = 0 to 64 iter_args(%partial = %zero) -> f32 {
        %x = affine.load %a[%i, %k] : memref<16x64xbf16>
        %y = affine.load %b[%k, %j] : memref<64x16xbf16>
        %wide_x = arith.extf %x : bf16 to f32
        %wide_y = arith.extf %y : bf16 to f32
        %product = arith.mulf %wide_x, %wide_y : f32
        %next = arith.addf %partial, %product : f32
        affine.yield %next : f32
      }
      %rounded = arith.truncf %sum : f32 to bf16
      affine.store %rounded, %c[%i, %j] : memref<16x16xbf16>
    }
  }
  return
}
