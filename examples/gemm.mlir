// C = A * B, as a plain triple loop.
func.func @gemm(%A: memref<200x300xbf16>, %B: memref<300x600xbf16>, %C: memref<200x600xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 200 {
    affine.for %j = 0 to 600 {
      %sum = affine.for %k = 0 to 300 iter_args(%acc = %zero) -> f32 {
        %a = affine.load %A[%i, %k] : memref<200x300xbf16>
        %b = affine.load %B[%k, %j] : memref<300x600xbf16>
        %wide_a = arith.extf %a : bf16 to f32
        %wide_b = arith.extf %b : bf16 to f32
        %product = arith.mulf %wide_a, %wide_b : f32
        %next = arith.addf %acc, %product : f32
        affine.yield %next : f32
      }
      affine.store %sum, %C[%i, %j] : memref<200x600xf32>
    }
  }
  return
}
