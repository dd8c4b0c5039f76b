// The linear-algebra kernels of PolyBench, and covariance, as a C front end prints them.
// RUN: tilewright-opt %s -p gemm-advice -o /dev/null 2>&1 | grep -E "remark: (not a )?GEMM" \
// RUN:   | filecheck %s

// C = alpha * A * B + beta * C.
func.func @kernel_gemm(%arg0: i32, %arg1: i32, %arg2: i32, %arg3: f64, %arg4: f64,
    %arg5: memref<?x25xf64>, %arg6: memref<?x30xf64>, %arg7: memref<?x25xf64>) {
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  %2 = arith.index_cast %arg2 : i32 to index
  affine.for %arg8 = 0 to %0 {
    affine.for %arg9 = 0 to %1 {
      %3 = affine.load %arg5[%arg8, %arg9] : memref<?x25xf64>
      %4 = arith.mulf %3, %arg4 : f64
      affine.store %4, %arg5[%arg8, %arg9] : memref<?x25xf64>
    }
    // CHECK: :[[# @LINE + 1]]:{{.*}} remark: GEMM M = %arg0, N = %arg1, K = %arg2:
    affine.for %arg10 = 0 to %2 {
      affine.for %arg11 = 0 to %1 {
        %5 = affine.load %arg6[%arg8, %arg10] : memref<?x30xf64>
        %6 = arith.mulf %arg3, %5 : f64
        %7 = affine.load %arg7[%arg10, %arg11] : memref<?x25xf64>
        %8 = arith.mulf %6, %7 : f64
        %9 = affine.load %arg5[%arg8, %arg11] : memref<?x25xf64>
        %10 = arith.addf %9, %8 : f64
        affine.store %10, %arg5[%arg8, %arg11] : memref<?x25xf64>
      }
    }
  }
  return
}

// D = alpha * A * B * C + beta * D.
func.func @kernel_2mm(%arg0: i32, %arg1: i32, %arg2: i32, %arg3: i32, %arg4: f64, %arg5: f64,
    %arg6: memref<?x18xf64>, %arg7: memref<?x22xf64>, %arg8: memref<?x18xf64>,
    %arg9: memref<?x24xf64>, %arg10: memref<?x24xf64>) {
  %cst = arith.constant 0.000000e+00 : f64
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  %2 = arith.index_cast %arg2 : i32 to index
  %3 = arith.index_cast %arg3 : i32 to index
  affine.for %arg11 = 0 to %0 {
    affine.for %arg12 = 0 to %1 {
      affine.store %cst, %arg6[%arg11, %arg12] : memref<?x18xf64>
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: GEMM M = %arg0, N = %arg1, K = %arg2:
      affine.for %arg13 = 0 to %2 {
        %4 = affine.load %arg7[%arg11, %arg13] : memref<?x22xf64>
        %5 = arith.mulf %arg4, %4 : f64
        %6 = affine.load %arg8[%arg13, %arg12] : memref<?x18xf64>
        %7 = arith.mulf %5, %6 : f64
        %8 = affine.load %arg6[%arg11, %arg12] : memref<?x18xf64>
        %9 = arith.addf %8, %7 : f64
        affine.store %9, %arg6[%arg11, %arg12] : memref<?x18xf64>
      }
    }
  }
  affine.for %arg14 = 0 to %0 {
    affine.for %arg15 = 0 to %3 {
      %10 = affine.load %arg10[%arg14, %arg15] : memref<?x24xf64>
      %11 = arith.mulf %10, %arg5 : f64
      affine.store %11, %arg10[%arg14, %arg15] : memref<?x24xf64>
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: GEMM M = %arg0, N = %arg3, K = %arg1:
      affine.for %arg16 = 0 to %1 {
        %12 = affine.load %arg6[%arg14, %arg16] : memref<?x18xf64>
        %13 = affine.load %arg9[%arg16, %arg15] : memref<?x24xf64>
        %14 = arith.mulf %12, %13 : f64
        %15 = affine.load %arg10[%arg14, %arg15] : memref<?x24xf64>
        %16 = arith.addf %15, %14 : f64
        affine.store %16, %arg10[%arg14, %arg15] : memref<?x24xf64>
      }
    }
  }
  return
}

// G = (A * B) * (C * D).
func.func @kernel_3mm(%arg0: i32, %arg1: i32, %arg2: i32, %arg3: i32, %arg4: i32,
    %arg5: memref<?x18xf64>, %arg6: memref<?x20xf64>, %arg7: memref<?x18xf64>,
    %arg8: memref<?x22xf64>, %arg9: memref<?x24xf64>, %arg10: memref<?x22xf64>,
    %arg11: memref<?x22xf64>) {
  %cst = arith.constant 0.000000e+00 : f64
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  %2 = arith.index_cast %arg2 : i32 to index
  %3 = arith.index_cast %arg3 : i32 to index
  %4 = arith.index_cast %arg4 : i32 to index
  affine.for %arg12 = 0 to %0 {
    affine.for %arg13 = 0 to %1 {
      affine.store %cst, %arg5[%arg12, %arg13] : memref<?x18xf64>
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: GEMM M = %arg0, N = %arg1, K = %arg2:
      affine.for %arg14 = 0 to %2 {
        %5 = affine.load %arg6[%arg12, %arg14] : memref<?x20xf64>
        %6 = affine.load %arg7[%arg14, %arg13] : memref<?x18xf64>
        %7 = arith.mulf %5, %6 : f64
        %8 = affine.load %arg5[%arg12, %arg13] : memref<?x18xf64>
        %9 = arith.addf %8, %7 : f64
        affine.store %9, %arg5[%arg12, %arg13] : memref<?x18xf64>
      }
    }
  }
  affine.for %arg15 = 0 to %1 {
    affine.for %arg16 = 0 to %3 {
      affine.store %cst, %arg8[%arg15, %arg16] : memref<?x22xf64>
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: GEMM M = %arg1, N = %arg3, K = %arg4:
      affine.for %arg17 = 0 to %4 {
        %10 = affine.load %arg9[%arg15, %arg17] : memref<?x24xf64>
        %11 = affine.load %arg10[%arg17, %arg16] : memref<?x22xf64>
        %12 = arith.mulf %10, %11 : f64
        %13 = affine.load %arg8[%arg15, %arg16] : memref<?x22xf64>
        %14 = arith.addf %13, %12 : f64
        affine.store %14, %arg8[%arg15, %arg16] : memref<?x22xf64>
      }
    }
  }
  affine.for %arg18 = 0 to %0 {
    affine.for %arg19 = 0 to %3 {
      affine.store %cst, %arg11[%arg18, %arg19] : memref<?x22xf64>
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: GEMM M = %arg0, N = %arg3, K = %arg1:
      affine.for %arg20 = 0 to %1 {
        %15 = affine.load %arg5[%arg18, %arg20] : memref<?x18xf64>
        %16 = affine.load %arg8[%arg20, %arg19] : memref<?x22xf64>
        %17 = arith.mulf %15, %16 : f64
        %18 = affine.load %arg11[%arg18, %arg19] : memref<?x22xf64>
        %19 = arith.addf %18, %17 : f64
        affine.store %19, %arg11[%arg18, %arg19] : memref<?x22xf64>
      }
    }
  }
  return
}

// Two rank-1 updates, which sum over nothing, and two matrix-vector products.
func.func @kernel_gemver(%arg0: i32, %arg1: f64, %arg2: f64, %arg3: memref<?x40xf64>,
    %arg4: memref<?xf64>, %arg5: memref<?xf64>, %arg6: memref<?xf64>, %arg7: memref<?xf64>,
    %arg8: memref<?xf64>, %arg9: memref<?xf64>, %arg10: memref<?xf64>, %arg11: memref<?xf64>) {
  %0 = arith.index_cast %arg0 : i32 to index
  affine.for %arg12 = 0 to %0 {
    affine.for %arg13 = 0 to %0 {
      %1 = affine.load %arg3[%arg12, %arg13] : memref<?x40xf64>
      %2 = affine.load %arg4[%arg12] : memref<?xf64>
      %3 = affine.load %arg5[%arg13] : memref<?xf64>
      %4 = arith.mulf %2, %3 : f64
      %5 = arith.addf %1, %4 : f64
      %6 = affine.load %arg6[%arg12] : memref<?xf64>
      %7 = affine.load %arg7[%arg13] : memref<?xf64>
      %8 = arith.mulf %6, %7 : f64
      %9 = arith.addf %5, %8 : f64
      affine.store %9, %arg3[%arg12, %arg13] : memref<?x40xf64>
    }
  }
  affine.for %arg14 = 0 to %0 {
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a matrix-vector
    affine.for %arg15 = 0 to %0 {
      %10 = affine.load %arg9[%arg14] : memref<?xf64>
      %11 = affine.load %arg3[%arg15, %arg14] : memref<?x40xf64>
      %12 = arith.mulf %arg2, %11 : f64
      %13 = affine.load %arg10[%arg15] : memref<?xf64>
      %14 = arith.mulf %12, %13 : f64
      %15 = arith.addf %10, %14 : f64
      affine.store %15, %arg9[%arg14] : memref<?xf64>
    }
  }
  affine.for %arg16 = 0 to %0 {
    %16 = affine.load %arg9[%arg16] : memref<?xf64>
    %17 = affine.load %arg11[%arg16] : memref<?xf64>
    %18 = arith.addf %16, %17 : f64
    affine.store %18, %arg9[%arg16] : memref<?xf64>
  }
  affine.for %arg17 = 0 to %0 {
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a matrix-vector
    affine.for %arg18 = 0 to %0 {
      %19 = affine.load %arg8[%arg17] : memref<?xf64>
      %20 = affine.load %arg3[%arg17, %arg18] : memref<?x40xf64>
      %21 = arith.mulf %arg1, %20 : f64
      %22 = affine.load %arg9[%arg18] : memref<?xf64>
      %23 = arith.mulf %21, %22 : f64
      %24 = arith.addf %19, %23 : f64
      affine.store %24, %arg8[%arg17] : memref<?xf64>
    }
  }
  return
}

// Two matrix-vector products in one loop.
func.func @kernel_gesummv(%arg0: i32, %arg1: f64, %arg2: f64, %arg3: memref<?x40xf64>,
    %arg4: memref<?x40xf64>, %arg5: memref<?xf64>, %arg6: memref<?xf64>, %arg7: memref<?xf64>) {
  %cst = arith.constant 0.000000e+00 : f64
  %0 = arith.index_cast %arg0 : i32 to index
  affine.for %arg8 = 0 to %0 {
    affine.store %cst, %arg5[%arg8] : memref<?xf64>
    affine.store %cst, %arg7[%arg8] : memref<?xf64>
    // CHECK-NEXT: :[[# @LINE + 2]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a matrix-vector
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a matrix-vector
    affine.for %arg9 = 0 to %0 {
      %1 = affine.load %arg3[%arg8, %arg9] : memref<?x40xf64>
      %2 = affine.load %arg6[%arg9] : memref<?xf64>
      %3 = arith.mulf %1, %2 : f64
      %4 = affine.load %arg5[%arg8] : memref<?xf64>
      %5 = arith.addf %3, %4 : f64
      affine.store %5, %arg5[%arg8] : memref<?xf64>
      %6 = affine.load %arg4[%arg8, %arg9] : memref<?x40xf64>
      %7 = affine.load %arg6[%arg9] : memref<?xf64>
      %8 = arith.mulf %6, %7 : f64
      %9 = affine.load %arg7[%arg8] : memref<?xf64>
      %10 = arith.addf %8, %9 : f64
      affine.store %10, %arg7[%arg8] : memref<?xf64>
    }
    %11 = affine.load %arg5[%arg8] : memref<?xf64>
    %12 = arith.mulf %arg1, %11 : f64
    %13 = affine.load %arg7[%arg8] : memref<?xf64>
    %14 = arith.mulf %arg2, %13 : f64
    %15 = arith.addf %12, %14 : f64
    affine.store %15, %arg7[%arg8] : memref<?xf64>
  }
  return
}

// Only one triangle of A is read.
func.func @kernel_symm(%arg0: i32, %arg1: i32, %arg2: f64, %arg3: f64, %arg4: memref<?x30xf64>,
    %arg5: memref<?x20xf64>, %arg6: memref<?x30xf64>) {
  %cst = arith.constant 0.000000e+00 : f64
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  %alloca = memref.alloca() : memref<f64>
  %2 = llvm.mlir.undef : f64
  affine.store %2, %alloca[] : memref<f64>
  // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
  affine.for %arg7 = 0 to %0 {
    affine.for %arg8 = 0 to %1 {
      affine.store %cst, %alloca[] : memref<f64>
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
      affine.for %arg9 = 0 to affine_map<(d0) -> (d0)>(%arg7) {
        %3 = affine.load %arg6[%arg7, %arg8] : memref<?x30xf64>
        %4 = arith.mulf %arg2, %3 : f64
        %5 = affine.load %arg5[%arg7, %arg9] : memref<?x20xf64>
        %6 = arith.mulf %4, %5 : f64
        %7 = affine.load %arg4[%arg9, %arg8] : memref<?x30xf64>
        %8 = arith.addf %7, %6 : f64
        affine.store %8, %arg4[%arg9, %arg8] : memref<?x30xf64>
        %9 = affine.load %arg6[%arg9, %arg8] : memref<?x30xf64>
        %10 = affine.load %arg5[%arg7, %arg9] : memref<?x20xf64>
        %11 = arith.mulf %9, %10 : f64
        %12 = affine.load %alloca[] : memref<f64>
        %13 = arith.addf %12, %11 : f64
        affine.store %13, %alloca[] : memref<f64>
      }
      %14 = affine.load %arg4[%arg7, %arg8] : memref<?x30xf64>
      %15 = arith.mulf %arg3, %14 : f64
      %16 = affine.load %arg6[%arg7, %arg8] : memref<?x30xf64>
      %17 = arith.mulf %arg2, %16 : f64
      %18 = affine.load %arg5[%arg7, %arg7] : memref<?x20xf64>
      %19 = arith.mulf %17, %18 : f64
      %20 = arith.addf %15, %19 : f64
      %21 = affine.load %alloca[] : memref<f64>
      %22 = arith.mulf %arg2, %21 : f64
      %23 = arith.addf %20, %22 : f64
      affine.store %23, %arg4[%arg7, %arg8] : memref<?x30xf64>
    }
  }
  return
}

// Two products, into a triangle.
func.func @kernel_syr2k(%arg0: i32, %arg1: i32, %arg2: f64, %arg3: f64, %arg4: memref<?x30xf64>,
    %arg5: memref<?x20xf64>, %arg6: memref<?x20xf64>) {
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  affine.for %arg7 = 0 to %1 {
    affine.for %arg8 = 0 to affine_map<(d0) -> (d0 + 1)>(%arg7) {
      %2 = affine.load %arg4[%arg7, %arg8] : memref<?x30xf64>
      %3 = arith.mulf %2, %arg3 : f64
      affine.store %3, %arg4[%arg7, %arg8] : memref<?x30xf64>
    }
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (not_a_product)
    affine.for %arg9 = 0 to %0 {
      affine.for %arg10 = 0 to affine_map<(d0) -> (d0 + 1)>(%arg7) {
        %4 = affine.load %arg5[%arg10, %arg9] : memref<?x20xf64>
        %5 = arith.mulf %4, %arg2 : f64
        %6 = affine.load %arg6[%arg7, %arg9] : memref<?x20xf64>
        %7 = arith.mulf %5, %6 : f64
        %8 = affine.load %arg6[%arg10, %arg9] : memref<?x20xf64>
        %9 = arith.mulf %8, %arg2 : f64
        %10 = affine.load %arg5[%arg7, %arg9] : memref<?x20xf64>
        %11 = arith.mulf %9, %10 : f64
        %12 = arith.addf %7, %11 : f64
        %13 = affine.load %arg4[%arg7, %arg10] : memref<?x30xf64>
        %14 = arith.addf %13, %12 : f64
        affine.store %14, %arg4[%arg7, %arg10] : memref<?x30xf64>
      }
    }
  }
  return
}

// A triangle of a Gram matrix.
func.func @kernel_syrk(%arg0: i32, %arg1: i32, %arg2: f64, %arg3: f64, %arg4: memref<?x30xf64>,
    %arg5: memref<?x20xf64>) {
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  affine.for %arg6 = 0 to %1 {
    affine.for %arg7 = 0 to affine_map<(d0) -> (d0 + 1)>(%arg6) {
      %2 = affine.load %arg4[%arg6, %arg7] : memref<?x30xf64>
      %3 = arith.mulf %2, %arg3 : f64
      affine.store %3, %arg4[%arg6, %arg7] : memref<?x30xf64>
    }
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (triangular_output)
    affine.for %arg8 = 0 to %0 {
      affine.for %arg9 = 0 to affine_map<(d0) -> (d0 + 1)>(%arg6) {
        %4 = affine.load %arg5[%arg6, %arg8] : memref<?x20xf64>
        %5 = arith.mulf %arg2, %4 : f64
        %6 = affine.load %arg5[%arg9, %arg8] : memref<?x20xf64>
        %7 = arith.mulf %5, %6 : f64
        %8 = affine.load %arg4[%arg6, %arg9] : memref<?x30xf64>
        %9 = arith.addf %8, %7 : f64
        affine.store %9, %arg4[%arg6, %arg9] : memref<?x30xf64>
      }
    }
  }
  return
}

// A triangular A, in place.
func.func @kernel_trmm(%arg0: i32, %arg1: i32, %arg2: f64, %arg3: memref<?x20xf64>,
    %arg4: memref<?x30xf64>) {
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  affine.for %arg5 = 0 to %0 {
    affine.for %arg6 = 0 to %1 {
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
      affine.for %arg7 = affine_map<(d0) -> (d0 + 1)>(%arg5) to %0 {
        %2 = affine.load %arg3[%arg7, %arg5] : memref<?x20xf64>
        %3 = affine.load %arg4[%arg7, %arg6] : memref<?x30xf64>
        %4 = arith.mulf %2, %3 : f64
        %5 = affine.load %arg4[%arg5, %arg6] : memref<?x30xf64>
        %6 = arith.addf %5, %4 : f64
        affine.store %6, %arg4[%arg5, %arg6] : memref<?x30xf64>
      }
      %7 = affine.load %arg4[%arg5, %arg6] : memref<?x30xf64>
      %8 = arith.mulf %arg2, %7 : f64
      affine.store %8, %arg4[%arg5, %arg6] : memref<?x30xf64>
    }
  }
  return
}

// A matrix and its transpose times a vector.
func.func @kernel_atax(%arg0: i32, %arg1: i32, %arg2: memref<?x30xf64>, %arg3: memref<?xf64>,
    %arg4: memref<?xf64>, %arg5: memref<?xf64>) {
  %cst = arith.constant 0.000000e+00 : f64
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  affine.for %arg6 = 0 to %1 {
    affine.store %cst, %arg4[%arg6] : memref<?xf64>
  }
  // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a matrix-vector
  affine.for %arg7 = 0 to %0 {
    affine.store %cst, %arg5[%arg7] : memref<?xf64>
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a matrix-vector
    affine.for %arg8 = 0 to %1 {
      %2 = affine.load %arg5[%arg7] : memref<?xf64>
      %3 = affine.load %arg2[%arg7, %arg8] : memref<?x30xf64>
      %4 = affine.load %arg3[%arg8] : memref<?xf64>
      %5 = arith.mulf %3, %4 : f64
      %6 = arith.addf %2, %5 : f64
      affine.store %6, %arg5[%arg7] : memref<?xf64>
    }
    affine.for %arg9 = 0 to %1 {
      %7 = affine.load %arg4[%arg9] : memref<?xf64>
      %8 = affine.load %arg2[%arg7, %arg9] : memref<?x30xf64>
      %9 = affine.load %arg5[%arg7] : memref<?xf64>
      %10 = arith.mulf %8, %9 : f64
      %11 = arith.addf %7, %10 : f64
      affine.store %11, %arg4[%arg9] : memref<?xf64>
    }
  }
  return
}

// Two matrix-vector products, one along each loop.
func.func @kernel_bicg(%arg0: i32, %arg1: i32, %arg2: memref<?x20xf64>, %arg3: memref<?xf64>,
    %arg4: memref<?xf64>, %arg5: memref<?xf64>, %arg6: memref<?xf64>) {
  %cst = arith.constant 0.000000e+00 : f64
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  affine.for %arg7 = 0 to %0 {
    affine.store %cst, %arg3[%arg7] : memref<?xf64>
  }
  // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a matrix-vector
  affine.for %arg8 = 0 to %1 {
    affine.store %cst, %arg4[%arg8] : memref<?xf64>
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a matrix-vector
    affine.for %arg9 = 0 to %0 {
      %2 = affine.load %arg3[%arg9] : memref<?xf64>
      %3 = affine.load %arg6[%arg8] : memref<?xf64>
      %4 = affine.load %arg2[%arg8, %arg9] : memref<?x20xf64>
      %5 = arith.mulf %3, %4 : f64
      %6 = arith.addf %2, %5 : f64
      affine.store %6, %arg3[%arg9] : memref<?xf64>
      %7 = affine.load %arg4[%arg8] : memref<?xf64>
      %8 = affine.load %arg2[%arg8, %arg9] : memref<?x20xf64>
      %9 = affine.load %arg5[%arg9] : memref<?xf64>
      %10 = arith.mulf %8, %9 : f64
      %11 = arith.addf %7, %10 : f64
      affine.store %11, %arg4[%arg8] : memref<?xf64>
    }
  }
  return
}

// Vector-matrix products, through a scratch vector.
func.func @kernel_doitgen(%arg0: i32, %arg1: i32, %arg2: i32, %arg3: memref<?x8x12xf64>,
    %arg4: memref<?x12xf64>, %arg5: memref<?xf64>) {
  %cst = arith.constant 0.000000e+00 : f64
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  %2 = arith.index_cast %arg2 : i32 to index
  affine.for %arg6 = 0 to %0 {
    affine.for %arg7 = 0 to %1 {
      affine.for %arg8 = 0 to %2 {
        affine.store %cst, %arg5[%arg8] : memref<?xf64>
        // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a matrix-vector
        affine.for %arg9 = 0 to %2 {
          %3 = affine.load %arg3[%arg6, %arg7, %arg9] : memref<?x8x12xf64>
          %4 = affine.load %arg4[%arg9, %arg8] : memref<?x12xf64>
          %5 = arith.mulf %3, %4 : f64
          %6 = affine.load %arg5[%arg8] : memref<?xf64>
          %7 = arith.addf %6, %5 : f64
          affine.store %7, %arg5[%arg8] : memref<?xf64>
        }
      }
      affine.for %arg10 = 0 to %2 {
        %8 = affine.load %arg5[%arg10] : memref<?xf64>
        affine.store %8, %arg3[%arg6, %arg7, %arg10] : memref<?x8x12xf64>
      }
    }
  }
  return
}

// Two matrix-vector products.
func.func @kernel_mvt(%arg0: i32, %arg1: memref<?xf64>, %arg2: memref<?xf64>, %arg3: memref<?xf64>,
    %arg4: memref<?xf64>, %arg5: memref<?x40xf64>) {
  %0 = arith.index_cast %arg0 : i32 to index
  affine.for %arg6 = 0 to %0 {
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a matrix-vector
    affine.for %arg7 = 0 to %0 {
      %1 = affine.load %arg1[%arg6] : memref<?xf64>
      %2 = affine.load %arg5[%arg6, %arg7] : memref<?x40xf64>
      %3 = affine.load %arg3[%arg7] : memref<?xf64>
      %4 = arith.mulf %2, %3 : f64
      %5 = arith.addf %1, %4 : f64
      affine.store %5, %arg1[%arg6] : memref<?xf64>
    }
  }
  affine.for %arg8 = 0 to %0 {
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a matrix-vector
    affine.for %arg9 = 0 to %0 {
      %6 = affine.load %arg2[%arg8] : memref<?xf64>
      %7 = affine.load %arg5[%arg9, %arg8] : memref<?x40xf64>
      %8 = affine.load %arg4[%arg9] : memref<?xf64>
      %9 = arith.mulf %7, %8 : f64
      %10 = arith.addf %6, %9 : f64
      affine.store %10, %arg2[%arg8] : memref<?xf64>
    }
  }
  return
}

// A factorisation in place.
func.func @kernel_cholesky(%arg0: i32, %arg1: memref<?x40xf64>) {
  %0 = arith.index_cast %arg0 : i32 to index
  affine.for %arg2 = 0 to %0 {
    affine.for %arg3 = 0 to affine_map<(d0) -> (d0)>(%arg2) {
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
      affine.for %arg4 = 0 to affine_map<(d0) -> (d0)>(%arg3) {
        %1 = affine.load %arg1[%arg2, %arg4] : memref<?x40xf64>
        %2 = affine.load %arg1[%arg3, %arg4] : memref<?x40xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = affine.load %arg1[%arg2, %arg3] : memref<?x40xf64>
        %5 = arith.subf %4, %3 : f64
        affine.store %5, %arg1[%arg2, %arg3] : memref<?x40xf64>
      }
      %6 = affine.load %arg1[%arg3, %arg3] : memref<?x40xf64>
      %7 = affine.load %arg1[%arg2, %arg3] : memref<?x40xf64>
      %8 = arith.divf %7, %6 : f64
      affine.store %8, %arg1[%arg2, %arg3] : memref<?x40xf64>
    }
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
    affine.for %arg5 = 0 to affine_map<(d0) -> (d0)>(%arg2) {
      %9 = affine.load %arg1[%arg2, %arg5] : memref<?x40xf64>
      %10 = affine.load %arg1[%arg2, %arg5] : memref<?x40xf64>
      %11 = arith.mulf %9, %10 : f64
      %12 = affine.load %arg1[%arg2, %arg2] : memref<?x40xf64>
      %13 = arith.subf %12, %11 : f64
      affine.store %13, %arg1[%arg2, %arg2] : memref<?x40xf64>
    }
    %14 = affine.load %arg1[%arg2, %arg2] : memref<?x40xf64>
    %15 = math.sqrt %14 : f64
    affine.store %15, %arg1[%arg2, %arg2] : memref<?x40xf64>
  }
  return
}

// A recurrence around a dot product of growing length.
func.func @kernel_durbin(%arg0: i32, %arg1: memref<?xf64>, %arg2: memref<?xf64>,
    %arg3: memref<?xf64>) {
  %cst = arith.constant 1.000000e+00 : f64
  %cst_0 = arith.constant 0.000000e+00 : f64
  %0 = arith.index_cast %arg0 : i32 to index
  %alloca = memref.alloca() : memref<f64>
  %1 = llvm.mlir.undef : f64
  affine.store %1, %alloca[] : memref<f64>
  %alloca_4 = memref.alloca() : memref<f64>
  %2 = llvm.mlir.undef : f64
  affine.store %2, %alloca_4[] : memref<f64>
  %alloca_5 = memref.alloca() : memref<f64>
  %3 = llvm.mlir.undef : f64
  affine.store %3, %alloca_5[] : memref<f64>
  %4 = affine.load %arg1[0] : memref<?xf64>
  %5 = arith.negf %4 : f64
  affine.store %5, %arg2[0] : memref<?xf64>
  affine.store %cst, %alloca[] : memref<f64>
  %6 = affine.load %arg1[0] : memref<?xf64>
  %7 = arith.negf %6 : f64
  affine.store %7, %alloca_4[] : memref<f64>
  // CHECK-NEXT: :[[# @LINE + 2]]:{{.*}} remark: not a GEMM (not_a_product)
  // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (not_a_product)
  affine.for %arg4 = 1 to %0 {
    %8 = affine.load %alloca_4[] : memref<f64>
    %9 = affine.load %alloca_4[] : memref<f64>
    %10 = arith.mulf %8, %9 : f64
    %11 = arith.subf %cst, %10 : f64
    %12 = affine.load %alloca[] : memref<f64>
    %13 = arith.mulf %11, %12 : f64
    affine.store %13, %alloca[] : memref<f64>
    affine.store %cst_0, %alloca_5[] : memref<f64>
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (accumulator_escapes)
    affine.for %arg5 = 0 to affine_map<(d0) -> (d0)>(%arg4) {
      %14 = affine.load %arg1[%arg4 - %arg5 - 1] : memref<?xf64>
      %15 = affine.load %arg2[%arg5] : memref<?xf64>
      %16 = arith.mulf %14, %15 : f64
      %17 = affine.load %alloca_5[] : memref<f64>
      %18 = arith.addf %17, %16 : f64
      affine.store %18, %alloca_5[] : memref<f64>
    }
    %19 = affine.load %arg1[%arg4] : memref<?xf64>
    %20 = affine.load %alloca_5[] : memref<f64>
    %21 = arith.addf %19, %20 : f64
    %22 = arith.negf %21 : f64
    %23 = affine.load %alloca[] : memref<f64>
    %24 = arith.divf %22, %23 : f64
    affine.store %24, %alloca_4[] : memref<f64>
    affine.for %arg6 = 0 to affine_map<(d0) -> (d0)>(%arg4) {
      %25 = affine.load %arg2[%arg6] : memref<?xf64>
      %26 = affine.load %alloca_4[] : memref<f64>
      %27 = affine.load %arg2[%arg4 - %arg6 - 1] : memref<?xf64>
      %28 = arith.mulf %26, %27 : f64
      %29 = arith.addf %25, %28 : f64
      affine.store %29, %arg3[%arg6] : memref<?xf64>
    }
    affine.for %arg7 = 0 to affine_map<(d0) -> (d0)>(%arg4) {
      %30 = affine.load %arg3[%arg7] : memref<?xf64>
      affine.store %30, %arg2[%arg7] : memref<?xf64>
    }
    %31 = affine.load %alloca_4[] : memref<f64>
    affine.store %31, %arg2[%arg4] : memref<?xf64>
  }
  return
}

// A QR factorisation.
func.func @kernel_gramschmidt(%arg0: i32, %arg1: i32, %arg2: memref<?x30xf64>,
    %arg3: memref<?x30xf64>, %arg4: memref<?x30xf64>) {
  %cst = arith.constant 0.000000e+00 : f64
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  %alloca = memref.alloca() : memref<f64>
  %2 = llvm.mlir.undef : f64
  affine.store %2, %alloca[] : memref<f64>
  affine.for %arg5 = 0 to %1 {
    affine.store %cst, %alloca[] : memref<f64>
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (no_row_column_split): it is a dot
    affine.for %arg6 = 0 to %0 {
      %3 = affine.load %arg2[%arg6, %arg5] : memref<?x30xf64>
      %4 = affine.load %arg2[%arg6, %arg5] : memref<?x30xf64>
      %5 = arith.mulf %3, %4 : f64
      %6 = affine.load %alloca[] : memref<f64>
      %7 = arith.addf %6, %5 : f64
      affine.store %7, %alloca[] : memref<f64>
    }
    %8 = affine.load %alloca[] : memref<f64>
    %9 = math.sqrt %8 : f64
    affine.store %9, %arg3[%arg5, %arg5] : memref<?x30xf64>
    affine.for %arg7 = 0 to %0 {
      %10 = affine.load %arg2[%arg7, %arg5] : memref<?x30xf64>
      %11 = affine.load %arg3[%arg5, %arg5] : memref<?x30xf64>
      %12 = arith.divf %10, %11 : f64
      affine.store %12, %arg4[%arg7, %arg5] : memref<?x30xf64>
    }
    affine.for %arg8 = affine_map<(d0) -> (d0 + 1)>(%arg5) to %1 {
      affine.store %cst, %arg3[%arg5, %arg8] : memref<?x30xf64>
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (triangular_output)
      affine.for %arg9 = 0 to %0 {
        %13 = affine.load %arg4[%arg9, %arg5] : memref<?x30xf64>
        %14 = affine.load %arg2[%arg9, %arg8] : memref<?x30xf64>
        %15 = arith.mulf %13, %14 : f64
        %16 = affine.load %arg3[%arg5, %arg8] : memref<?x30xf64>
        %17 = arith.addf %16, %15 : f64
        affine.store %17, %arg3[%arg5, %arg8] : memref<?x30xf64>
      }
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (triangular_output)
      affine.for %arg10 = 0 to %0 {
        %18 = affine.load %arg2[%arg10, %arg8] : memref<?x30xf64>
        %19 = affine.load %arg4[%arg10, %arg5] : memref<?x30xf64>
        %20 = affine.load %arg3[%arg5, %arg8] : memref<?x30xf64>
        %21 = arith.mulf %19, %20 : f64
        %22 = arith.subf %18, %21 : f64
        affine.store %22, %arg2[%arg10, %arg8] : memref<?x30xf64>
      }
    }
  }
  return
}

// A factorisation in place.
func.func @kernel_lu(%arg0: i32, %arg1: memref<?x40xf64>) {
  %0 = arith.index_cast %arg0 : i32 to index
  affine.for %arg2 = 0 to %0 {
    affine.for %arg3 = 0 to affine_map<(d0) -> (d0)>(%arg2) {
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
      affine.for %arg4 = 0 to affine_map<(d0) -> (d0)>(%arg3) {
        %1 = affine.load %arg1[%arg2, %arg4] : memref<?x40xf64>
        %2 = affine.load %arg1[%arg4, %arg3] : memref<?x40xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = affine.load %arg1[%arg2, %arg3] : memref<?x40xf64>
        %5 = arith.subf %4, %3 : f64
        affine.store %5, %arg1[%arg2, %arg3] : memref<?x40xf64>
      }
      %6 = affine.load %arg1[%arg3, %arg3] : memref<?x40xf64>
      %7 = affine.load %arg1[%arg2, %arg3] : memref<?x40xf64>
      %8 = arith.divf %7, %6 : f64
      affine.store %8, %arg1[%arg2, %arg3] : memref<?x40xf64>
    }
    affine.for %arg5 = affine_map<(d0) -> (d0)>(%arg2) to %0 {
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
      affine.for %arg6 = 0 to affine_map<(d0) -> (d0)>(%arg2) {
        %9 = affine.load %arg1[%arg2, %arg6] : memref<?x40xf64>
        %10 = affine.load %arg1[%arg6, %arg5] : memref<?x40xf64>
        %11 = arith.mulf %9, %10 : f64
        %12 = affine.load %arg1[%arg2, %arg5] : memref<?x40xf64>
        %13 = arith.subf %12, %11 : f64
        affine.store %13, %arg1[%arg2, %arg5] : memref<?x40xf64>
      }
    }
  }
  return
}

// The same in a scalar, and two triangular solves.
func.func @kernel_ludcmp(%arg0: i32, %arg1: memref<?x40xf64>, %arg2: memref<?xf64>,
    %arg3: memref<?xf64>, %arg4: memref<?xf64>) {
  %0 = arith.index_cast %arg0 : i32 to index
  %alloca = memref.alloca() : memref<f64>
  %1 = llvm.mlir.undef : f64
  affine.store %1, %alloca[] : memref<f64>
  affine.for %arg5 = 0 to %0 {
    affine.for %arg6 = 0 to affine_map<(d0) -> (d0)>(%arg5) {
      %2 = affine.load %arg1[%arg5, %arg6] : memref<?x40xf64>
      affine.store %2, %alloca[] : memref<f64>
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
      affine.for %arg7 = 0 to affine_map<(d0) -> (d0)>(%arg6) {
        %3 = affine.load %arg1[%arg5, %arg7] : memref<?x40xf64>
        %4 = affine.load %arg1[%arg7, %arg6] : memref<?x40xf64>
        %5 = arith.mulf %3, %4 : f64
        %6 = affine.load %alloca[] : memref<f64>
        %7 = arith.subf %6, %5 : f64
        affine.store %7, %alloca[] : memref<f64>
      }
      %8 = affine.load %alloca[] : memref<f64>
      %9 = affine.load %arg1[%arg6, %arg6] : memref<?x40xf64>
      %10 = arith.divf %8, %9 : f64
      affine.store %10, %arg1[%arg5, %arg6] : memref<?x40xf64>
    }
    affine.for %arg8 = affine_map<(d0) -> (d0)>(%arg5) to %0 {
      %11 = affine.load %arg1[%arg5, %arg8] : memref<?x40xf64>
      affine.store %11, %alloca[] : memref<f64>
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
      affine.for %arg9 = 0 to affine_map<(d0) -> (d0)>(%arg5) {
        %12 = affine.load %arg1[%arg5, %arg9] : memref<?x40xf64>
        %13 = affine.load %arg1[%arg9, %arg8] : memref<?x40xf64>
        %14 = arith.mulf %12, %13 : f64
        %15 = affine.load %alloca[] : memref<f64>
        %16 = arith.subf %15, %14 : f64
        affine.store %16, %alloca[] : memref<f64>
      }
      %17 = affine.load %alloca[] : memref<f64>
      affine.store %17, %arg1[%arg5, %arg8] : memref<?x40xf64>
    }
  }
  affine.for %arg10 = 0 to %0 {
    %18 = affine.load %arg2[%arg10] : memref<?xf64>
    affine.store %18, %alloca[] : memref<f64>
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
    affine.for %arg11 = 0 to affine_map<(d0) -> (d0)>(%arg10) {
      %19 = affine.load %arg1[%arg10, %arg11] : memref<?x40xf64>
      %20 = affine.load %arg4[%arg11] : memref<?xf64>
      %21 = arith.mulf %19, %20 : f64
      %22 = affine.load %alloca[] : memref<f64>
      %23 = arith.subf %22, %21 : f64
      affine.store %23, %alloca[] : memref<f64>
    }
    %24 = affine.load %alloca[] : memref<f64>
    affine.store %24, %arg4[%arg10] : memref<?xf64>
  }
  affine.for %arg12 = 0 to %0 {
    %25 = affine.load %arg4[symbol(%0) - 1 - %arg12] : memref<?xf64>
    affine.store %25, %alloca[] : memref<f64>
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
    affine.for %arg13 = 0 to affine_map<(d0) -> (d0)>(%arg12) {
      %26 = affine.load %arg1[symbol(%0) - 1 - %arg12, symbol(%0) - %arg12 + %arg13] : memref<?x40xf64>
      %27 = affine.load %arg3[symbol(%0) - %arg12 + %arg13] : memref<?xf64>
      %28 = arith.mulf %26, %27 : f64
      %29 = affine.load %alloca[] : memref<f64>
      %30 = arith.subf %29, %28 : f64
      affine.store %30, %alloca[] : memref<f64>
    }
    %31 = affine.load %alloca[] : memref<f64>
    %32 = affine.load %arg1[symbol(%0) - 1 - %arg12, symbol(%0) - 1 - %arg12] : memref<?x40xf64>
    %33 = arith.divf %31, %32 : f64
    affine.store %33, %arg3[symbol(%0) - 1 - %arg12] : memref<?xf64>
  }
  return
}

// A triangular solve.
func.func @kernel_trisolv(%arg0: i32, %arg1: memref<?x40xf64>, %arg2: memref<?xf64>,
    %arg3: memref<?xf64>) {
  %0 = arith.index_cast %arg0 : i32 to index
  affine.for %arg4 = 0 to %0 {
    %1 = affine.load %arg3[%arg4] : memref<?xf64>
    affine.store %1, %arg2[%arg4] : memref<?xf64>
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (bounds_not_uniform)
    affine.for %arg5 = 0 to affine_map<(d0) -> (d0)>(%arg4) {
      %2 = affine.load %arg1[%arg4, %arg5] : memref<?x40xf64>
      %3 = affine.load %arg2[%arg5] : memref<?xf64>
      %4 = arith.mulf %2, %3 : f64
      %5 = affine.load %arg2[%arg4] : memref<?xf64>
      %6 = arith.subf %5, %4 : f64
      affine.store %6, %arg2[%arg4] : memref<?xf64>
    }
    %7 = affine.load %arg2[%arg4] : memref<?xf64>
    %8 = affine.load %arg1[%arg4, %arg4] : memref<?x40xf64>
    %9 = arith.divf %7, %8 : f64
    affine.store %9, %arg2[%arg4] : memref<?xf64>
  }
  return
}

// Column sums, then a triangle that is mirrored.
func.func @kernel_covariance(%arg0: i32, %arg1: i32, %arg2: f64, %arg3: memref<?x20xf64>,
    %arg4: memref<?x20xf64>, %arg5: memref<?xf64>) {
  %cst = arith.constant 0.000000e+00 : f64
  %cst_0 = arith.constant 1.000000e+00 : f64
  %0 = arith.index_cast %arg0 : i32 to index
  %1 = arith.index_cast %arg1 : i32 to index
  affine.for %arg6 = 0 to %0 {
    affine.store %cst, %arg5[%arg6] : memref<?xf64>
    // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (not_a_product)
    affine.for %arg7 = 0 to %1 {
      %2 = affine.load %arg3[%arg7, %arg6] : memref<?x20xf64>
      %3 = affine.load %arg5[%arg6] : memref<?xf64>
      %4 = arith.addf %3, %2 : f64
      affine.store %4, %arg5[%arg6] : memref<?xf64>
    }
    %5 = affine.load %arg5[%arg6] : memref<?xf64>
    %6 = arith.divf %5, %arg2 : f64
    affine.store %6, %arg5[%arg6] : memref<?xf64>
  }
  affine.for %arg8 = 0 to %1 {
    affine.for %arg9 = 0 to %0 {
      %7 = affine.load %arg5[%arg9] : memref<?xf64>
      %8 = affine.load %arg3[%arg8, %arg9] : memref<?x20xf64>
      %9 = arith.subf %8, %7 : f64
      affine.store %9, %arg3[%arg8, %arg9] : memref<?x20xf64>
    }
  }
  affine.for %arg10 = 0 to %0 {
    affine.for %arg11 = affine_map<(d0) -> (d0)>(%arg10) to %0 {
      affine.store %cst, %arg4[%arg10, %arg11] : memref<?x20xf64>
      // CHECK-NEXT: :[[# @LINE + 1]]:{{.*}} remark: not a GEMM (triangular_output)
      affine.for %arg12 = 0 to %1 {
        %10 = affine.load %arg3[%arg12, %arg10] : memref<?x20xf64>
        %11 = affine.load %arg3[%arg12, %arg11] : memref<?x20xf64>
        %12 = arith.mulf %10, %11 : f64
        %13 = affine.load %arg4[%arg10, %arg11] : memref<?x20xf64>
        %14 = arith.addf %13, %12 : f64
        affine.store %14, %arg4[%arg10, %arg11] : memref<?x20xf64>
      }
      %15 = arith.subf %arg2, %cst_0 : f64
      %16 = affine.load %arg4[%arg10, %arg11] : memref<?x20xf64>
      %17 = arith.divf %16, %15 : f64
      affine.store %17, %arg4[%arg10, %arg11] : memref<?x20xf64>
      %18 = affine.load %arg4[%arg10, %arg11] : memref<?x20xf64>
      affine.store %18, %arg4[%arg11, %arg10] : memref<?x20xf64>
    }
  }
  return
}
// CHECK-NOT: remark
