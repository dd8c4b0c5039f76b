// What is said of each type, on each architecture.
// RUN: %opt %s -p gemm-advice -o /dev/null 2>&1 | filecheck %s
// RUN: %opt %s -p gemm-advice --arch xdna2 -o /dev/null 2>&1 | filecheck %s --check-prefix=XDNA
// RUN: %opt %s -p gemm-advice --arch tpu-v5p -o /dev/null 2>&1 | filecheck %s --check-prefix=TPU
// RUN: not %opt %s -p 'gemm-advice{as-errors near-misses=false}' 2>&1 \
// RUN:   | filecheck %s --check-prefix=ERROR

// 2 x 2 x 3 tiles hold 256 x 1024 x 384, and 300 * 2^-24 is 1.8e-05.
// CHECK: remark: GEMM 200x600x300 (MxNxK): A = %A (bf16, row-major), B = %B (bf16, row-major),
// CHECK-SAME: Trainium dense on trn2, bf16: 12 tiles of 128x512x128, 64% lost to padding;
// CHECK-SAME: A is stationary and needs a transpose, B moves and needs no transpose;
// CHECK-SAME: sum reordered, with an error of at most 1.8e-05 of the sum of |a * b|
// CHECK: note: it computes C += A * B
// CHECK-NEXT: note: Trainium fp8 on trn2, f8E4M3 at 2x the bf16 rate: 8 tiles of 128x512x256
// CHECK-SAME: operands rounded, by up to 2^-4 of each
// CHECK-NEXT: note: Trainium MXFP8 on trn3, f8E4M3FN at 4x the bf16 rate: 4 tiles of 128x512x512
// CHECK-NEXT: note: XDNA on xdna2, bf16: 71,250 tiles of 8x8x8, 1% lost to padding
// XDNA: remark: {{.*}} XDNA on xdna2, bf16: 71,250 tiles {{.*}} A needs no transpose and B needs a
// XDNA-SAME: operands rounded in blocks of 8, by up to 2^-7 of a block's largest
// XDNA: note: Trainium dense on trn2
// TPU: remark: GEMM 200x600x300 {{.*}} Tilewright models no matrix unit on tpu-v5p
// ERROR: error: GEMM 200x600x300
func.func @bf16(%A: memref<200x300xbf16>, %B: memref<300x600xbf16>, %C: memref<200x600xf32>) {
  affine.for %i = 0 to 200 {
    affine.for %j = 0 to 600 {
      affine.for %k = 0 to 300 {
        %a = affine.load %A[%i, %k] : memref<200x300xbf16>
        %b = affine.load %B[%k, %j] : memref<300x600xbf16>
        %wa = arith.extf %a : bf16 to f32
        %wb = arith.extf %b : bf16 to f32
        %c = affine.load %C[%i, %j] : memref<200x600xf32>
        %p = arith.mulf %wa, %wb : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<200x600xf32>
      }
    }
  }
  return
}

// -----

// CHECK: remark: GEMM 1024x128x256 (MxNxK): A = %A (f32, column-major)
// CHECK-SAME: f32 at 0.25x the bf16 rate: 4 tiles of 512x128x128, 0% lost to padding;
// CHECK-SAME: B is stationary and needs no transpose, A moves and needs no transpose
// CHECK: note: Trainium dense on trn2, bf16: {{.*}} operands rounded, by up to 2^-8 of each
// ERROR: error: GEMM 1024x128x256
func.func @narrow_b(%A: memref<256x1024xf32>, %B: memref<256x128xf32>, %C: memref<1024x128xf32>) {
  affine.for %i = 0 to 1024 {
    affine.for %j = 0 to 128 {
      affine.for %k = 0 to 256 {
        %a = affine.load %A[%k, %i] : memref<256x1024xf32>
        %b = affine.load %B[%k, %j] : memref<256x128xf32>
        %c = affine.load %C[%i, %j] : memref<1024x128xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<1024x128xf32>
      }
    }
  }
  return
}

// -----

// CHECK: remark: {{.*}} it is a GEMM, but no unit takes f64 as it is
// CHECK: note: Trainium dense on trn2, f32 {{.*}} operands rounded, by up to 2^-24 of each
// ERROR: error: GEMM
func.func @f64(%A: memref<200x300xf64>, %B: memref<300x600xf64>, %C: memref<200x600xf64>) {
  affine.for %i = 0 to 200 {
    affine.for %j = 0 to 600 {
      affine.for %k = 0 to 300 {
        %a = affine.load %A[%i, %k] : memref<200x300xf64>
        %b = affine.load %B[%k, %j] : memref<300x600xf64>
        %c = affine.load %C[%i, %j] : memref<200x600xf64>
        %p = arith.mulf %a, %b : f64
        %s = arith.addf %c, %p : f64
        affine.store %s, %C[%i, %j] : memref<200x600xf64>
      }
    }
  }
  return
}

// -----

// CHECK: remark: {{.*}} no unit takes i32 as it is, but a byte fits bf16: {{.*}}; exact
// ERROR: error: GEMM
func.func @i8(%A: memref<200x300xi8>, %B: memref<300x600xi8>, %C: memref<200x600xi32>) {
  affine.for %i = 0 to 200 {
    affine.for %j = 0 to 600 {
      affine.for %k = 0 to 300 {
        %a = affine.load %A[%i, %k] : memref<200x300xi8>
        %b = affine.load %B[%k, %j] : memref<300x600xi8>
        %wa = arith.extsi %a : i8 to i32
        %wb = arith.extsi %b : i8 to i32
        %c = affine.load %C[%i, %j] : memref<200x600xi32>
        %p = arith.muli %wa, %wb : i32
        %s = arith.addi %c, %p : i32
        affine.store %s, %C[%i, %j] : memref<200x600xi32>
      }
    }
  }
  return
}

// -----

// CHECK: remark: {{.*}} its bytes fit bf16, with 10 products a tile: {{.*}}; exact
// ERROR: error: GEMM
func.func @i32(%A: memref<200x300xi32>, %B: memref<300x600xi32>, %C: memref<200x600xi32>) {
  affine.for %i = 0 to 200 {
    affine.for %j = 0 to 600 {
      affine.for %k = 0 to 300 {
        %a = affine.load %A[%i, %k] : memref<200x300xi32>
        %b = affine.load %B[%k, %j] : memref<300x600xi32>
        %c = affine.load %C[%i, %j] : memref<200x600xi32>
        %p = arith.muli %a, %b : i32
        %s = arith.addi %c, %p : i32
        affine.store %s, %C[%i, %j] : memref<200x600xi32>
      }
    }
  }
  return
}

// -----

// CHECK: remark: not a GEMM (no_row_column_split)
// ERROR-NOT: not a GEMM
func.func @vector(%A: memref<20x30xf32>, %x: memref<30xf32>, %y: memref<20xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %k = 0 to 30 {
      %a = affine.load %A[%i, %k] : memref<20x30xf32>
      %b = affine.load %x[%k] : memref<30xf32>
      %c = affine.load %y[%i] : memref<20xf32>
      %p = arith.mulf %a, %b : f32
      %s = arith.addf %c, %p : f32
      affine.store %s, %y[%i] : memref<20xf32>
    }
  }
  return
}
