// PolyBench gemm: C = alpha * A * B + beta * C.
func.func @kernel_gemm(%arg0: f32, %arg1: f32, %arg2: memref<20x25xf32>, %arg3: memref<20x30xf32>,
    %arg4: memref<30x25xf32>) {
  affine.for %arg5 = 0 to 20 {
    affine.for %arg6 = 0 to 25 {
      %0 = affine.load %arg2[%arg5, %arg6] : memref<20x25xf32>
      %1 = arith.mulf %0, %arg1 : f32
      affine.store %1, %arg2[%arg5, %arg6] : memref<20x25xf32>
    }
    affine.for %arg7 = 0 to 30 {
      affine.for %arg8 = 0 to 25 {
        %2 = affine.load %arg3[%arg5, %arg7] : memref<20x30xf32>
        %3 = arith.mulf %arg0, %2 : f32
        %4 = affine.load %arg4[%arg7, %arg8] : memref<30x25xf32>
        %5 = arith.mulf %3, %4 : f32
        %6 = affine.load %arg2[%arg5, %arg8] : memref<20x25xf32>
        %7 = arith.addf %6, %5 : f32
        affine.store %7, %arg2[%arg5, %arg8] : memref<20x25xf32>
      }
    }
  }
  return
}
