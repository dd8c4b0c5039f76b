// PolyBench 3mm: G = (A * B) * (C * D).
func.func @kernel_3mm(%arg0: memref<16x18xf32>, %arg1: memref<16x20xf32>, %arg2: memref<20x18xf32>,
    %arg3: memref<18x22xf32>, %arg4: memref<18x24xf32>, %arg5: memref<24x22xf32>,
    %arg6: memref<16x22xf32>) {
  %cst = arith.constant 0.000000e+00 : f32
  affine.for %arg7 = 0 to 16 {
    affine.for %arg8 = 0 to 18 {
      affine.store %cst, %arg0[%arg7, %arg8] : memref<16x18xf32>
      affine.for %arg9 = 0 to 20 {
        %0 = affine.load %arg1[%arg7, %arg9] : memref<16x20xf32>
        %1 = affine.load %arg2[%arg9, %arg8] : memref<20x18xf32>
        %2 = arith.mulf %0, %1 : f32
        %3 = affine.load %arg0[%arg7, %arg8] : memref<16x18xf32>
        %4 = arith.addf %3, %2 : f32
        affine.store %4, %arg0[%arg7, %arg8] : memref<16x18xf32>
      }
    }
  }
  affine.for %arg10 = 0 to 18 {
    affine.for %arg11 = 0 to 22 {
      affine.store %cst, %arg3[%arg10, %arg11] : memref<18x22xf32>
      affine.for %arg12 = 0 to 24 {
        %5 = affine.load %arg4[%arg10, %arg12] : memref<18x24xf32>
        %6 = affine.load %arg5[%arg12, %arg11] : memref<24x22xf32>
        %7 = arith.mulf %5, %6 : f32
        %8 = affine.load %arg3[%arg10, %arg11] : memref<18x22xf32>
        %9 = arith.addf %8, %7 : f32
        affine.store %9, %arg3[%arg10, %arg11] : memref<18x22xf32>
      }
    }
  }
  affine.for %arg13 = 0 to 16 {
    affine.for %arg14 = 0 to 22 {
      affine.store %cst, %arg6[%arg13, %arg14] : memref<16x22xf32>
      affine.for %arg15 = 0 to 18 {
        %10 = affine.load %arg0[%arg13, %arg15] : memref<16x18xf32>
        %11 = affine.load %arg3[%arg15, %arg14] : memref<18x22xf32>
        %12 = arith.mulf %10, %11 : f32
        %13 = affine.load %arg6[%arg13, %arg14] : memref<16x22xf32>
        %14 = arith.addf %13, %12 : f32
        affine.store %14, %arg6[%arg13, %arg14] : memref<16x22xf32>
      }
    }
  }
  return
}
