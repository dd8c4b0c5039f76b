// PolyBench 2mm: D = alpha * A * B * C + beta * D.
func.func @kernel_2mm(%arg0: f32, %arg1: f32, %arg2: memref<16x18xf32>, %arg3: memref<16x22xf32>,
    %arg4: memref<22x18xf32>, %arg5: memref<18x24xf32>, %arg6: memref<16x24xf32>) {
  %cst = arith.constant 0.000000e+00 : f32
  affine.for %arg7 = 0 to 16 {
    affine.for %arg8 = 0 to 18 {
      affine.store %cst, %arg2[%arg7, %arg8] : memref<16x18xf32>
      affine.for %arg9 = 0 to 22 {
        %0 = affine.load %arg3[%arg7, %arg9] : memref<16x22xf32>
        %1 = arith.mulf %arg0, %0 : f32
        %2 = affine.load %arg4[%arg9, %arg8] : memref<22x18xf32>
        %3 = arith.mulf %1, %2 : f32
        %4 = affine.load %arg2[%arg7, %arg8] : memref<16x18xf32>
        %5 = arith.addf %4, %3 : f32
        affine.store %5, %arg2[%arg7, %arg8] : memref<16x18xf32>
      }
    }
  }
  affine.for %arg10 = 0 to 16 {
    affine.for %arg11 = 0 to 24 {
      %6 = affine.load %arg6[%arg10, %arg11] : memref<16x24xf32>
      %7 = arith.mulf %6, %arg1 : f32
      affine.store %7, %arg6[%arg10, %arg11] : memref<16x24xf32>
      affine.for %arg12 = 0 to 18 {
        %8 = affine.load %arg2[%arg10, %arg12] : memref<16x18xf32>
        %9 = affine.load %arg5[%arg12, %arg11] : memref<18x24xf32>
        %10 = arith.mulf %8, %9 : f32
        %11 = affine.load %arg6[%arg10, %arg11] : memref<16x24xf32>
        %12 = arith.addf %11, %10 : f32
        affine.store %12, %arg6[%arg10, %arg11] : memref<16x24xf32>
      }
    }
  }
  return
}
