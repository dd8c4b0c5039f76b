// Every caveat on a GEMM. An empty expectation stands for the other notes.
// RUN: %opt %s -p gemm-advice --verify-diagnostics -o /dev/null

func.func @tiled_sum(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %kk = 0 to 30 step 8 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        // expected-note @below {{caveat (nested_accumulation): the sum is tiled, over %kk and %k}}
        // expected-remark @below {{GEMM 20x40x30}}
        // expected-note @below {{}}
        affine.for %k = affine_map<(d) -> (d)>(%kk) to min affine_map<(d) -> (d + 8, 30)>(%kk) {
          %a = affine.load %A[%i, %k] : memref<20x30xf32>
          %b = affine.load %B[%k, %j] : memref<30x40xf32>
          %c = affine.load %C[%i, %j] : memref<20x40xf32>
          %p = arith.mulf %a, %b : f32
          %s = arith.addf %c, %p : f32
          affine.store %s, %C[%i, %j] : memref<20x40xf32>
        }
      }
    }
  }
  return
}

// -----

func.func @reversed(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{caveat (downto_loop): summed in reverse}}
      // expected-remark @below {{GEMM 20x40x30}}
      // expected-note @below {{}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, 29 - %k] : memref<20x30xf32>
        %b = affine.load %B[29 - %k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @unrolled(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{caveat (loop_body_not_single_update): the update is unrolled 2 times}}
      // expected-remark @below {{GEMM 20x40x30}}
      // expected-note @below {{}}
      affine.for %k = 0 to 30 step 2 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
        %a1 = affine.load %A[%i, %k + 1] : memref<20x30xf32>
        %b1 = affine.load %B[%k + 1, %j] : memref<30x40xf32>
        %c1 = affine.load %C[%i, %j] : memref<20x40xf32>
        %p1 = arith.mulf %a1, %b1 : f32
        %s1 = arith.addf %c1, %p1 : f32
        affine.store %s1, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @alpha_inside(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %alpha: f32) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{caveat (operand_not_an_element): each product is scaled by alpha}}
      // expected-remark @below {{GEMM 20x40x30}}
      // expected-note @below {{}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %q = arith.mulf %alpha, %a : f32
        %p = arith.mulf %q, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @bias_and_activation(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %bias: memref<40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{caveat (unsupported_epilogue): the epilogue reads %bias}}
      // expected-remark @below {{GEMM 20x40x30}}
      // expected-note @below {{}}
      %sum = affine.for %k = 0 to 30 iter_args(%acc = %zero) -> f32 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %acc, %p : f32
        affine.yield %s : f32
      }
      %w = affine.load %bias[%j] : memref<40xf32>
      %t = arith.addf %sum, %w : f32
      %r = arith.maximumf %t, %zero : f32
      affine.store %r, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}

// -----

func.func @constant_leading_dimension(%A: memref<1280xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>, %n: index) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{caveat (constant_leading_dimension): %A has the constant leading dimension 64}}
      // expected-remark @below {{GEMM M = 20, N = 40, K = %n}}
      // expected-note @below {{}}
      affine.for %k = 0 to %n {
        %a = affine.load %A[%i * 64 + %k] : memref<1280xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @every_other_element(%A: memref<40x60xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>)
    {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{caveat (operand_not_unit_stride): needs packing: A (%A) has the strides 120 and 2}}
      // expected-remark @below {{GEMM 20x40x30}}
      // expected-note @below {{}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i * 2, %k * 2] : memref<40x60xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @dynamic_strides(%A: memref<20x30xf32, strided<[?, ?]>>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{caveat (operand_not_unit_stride): needs packing, unless one turns out to be 1}}
      // expected-remark @below {{GEMM 20x40x30}}
      // expected-note @below {{}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32, strided<[?, ?]>>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @starts_from_a_bias(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %bias: memref<40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      %w = affine.load %bias[%j] : memref<40xf32>
      // expected-note @below {{caveat (unsupported_init): the sum starts from %bias}}
      // expected-remark @below {{GEMM 20x40x30}}
      // expected-note @below {{}}
      %sum = affine.for %k = 0 to 30 iter_args(%acc = %w) -> f32 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %acc, %p : f32
        affine.yield %s : f32
      }
      affine.store %sum, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}

// -----

func.func @huge(%A: memref<100000x50000xf32>, %B: memref<50000x40xf32>, %C: memref<100000x40xf32>) {
  affine.for %i = 0 to 100000 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{caveat (int64_arithmetic): offsets exceed 32 bits: A (%A) reaches element 4,999,999,999}}
      // expected-remark @below {{GEMM 100000x40x50000}}
      // expected-note @below {{}}
      affine.for %k = 0 to 50000 {
        %a = affine.load %A[%i, %k] : memref<100000x50000xf32>
        %b = affine.load %B[%k, %j] : memref<50000x40xf32>
        %c = affine.load %C[%i, %j] : memref<100000x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<100000x40xf32>
      }
    }
  }
  return
}
