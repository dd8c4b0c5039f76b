// RUN: %opt %s -p raise-gemm --verify-diagnostics | filecheck %s

// CHECK-LABEL: @scaled_first
// CHECK-NEXT: linalg.generic {{.*}} outs(%C :
// CHECK-NEXT: ^bb0(%[[OLD:.*]]: f32):
// CHECK-NEXT: arith.mulf %[[OLD]], %beta
// CHECK-NEXT: linalg.yield
// CHECK-NEXT: }
// CHECK-NEXT: linalg.matmul ins(%A, %B : {{.*}}) outs(%C :
// CHECK-NEXT: func.return
func.func @scaled_first(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %beta: f32) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      %old = affine.load %C[%i, %j] : memref<20x40xf32>
      %new = arith.mulf %old, %beta : f32
      affine.store %new, %C[%i, %j] : memref<20x40xf32>
    }
    affine.for %k = 0 to 30 {
      affine.for %j = 0 to 40 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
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

// CHECK-LABEL: @transposed_window
// CHECK-NEXT: %[[SLICE:.*]] = memref.subview %A[2, 0] [30, 20] [1, 1]
// CHECK-NEXT: %[[FLIPPED:.*]] = memref.transpose %[[SLICE]] (d0, d1) -> (d1, d0)
// CHECK-NEXT: %[[ZERO:.*]] = arith.constant 0.0
// CHECK-NEXT: linalg.fill ins(%[[ZERO]] : f32) outs(%C :
// CHECK-NEXT: linalg.matmul ins(%[[FLIPPED]], %B :
// CHECK-NEXT: func.return
func.func @transposed_window(%A: memref<32x20xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      %sum = affine.for %k = 0 to 30 iter_args(%acc = %zero) -> f32 {
        %a = affine.load %A[%k + 2, %i] : memref<32x20xf32>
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

// CHECK-LABEL: @bias_and_activation
// CHECK-NEXT: %product = memref.alloc() : memref<20x40xf32>
// CHECK: linalg.fill {{.*}} outs(%product :
// CHECK-NEXT: linalg.matmul ins(%A, %B : {{.*}}) outs(%product :
// CHECK-NEXT: linalg.generic {{.*}} -> (d1)>{{.*}} ins(%product, %bias : {{.*}}) outs(%C :
// CHECK: arith.addf
// CHECK: arith.maximumf
// CHECK: memref.dealloc %product
// CHECK-NEXT: func.return
func.func @bias_and_activation(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %bias: memref<40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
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

// CHECK-LABEL: @linearised
// CHECK: %[[ROWS:.*]] = arith.maxsi %m,
// CHECK-NEXT: %[[LHS:.*]] = memref.reinterpret_cast %A to offset: [0], sizes: [%[[ROWS]], 30], strides: [%ld, 1]
// CHECK-NEXT: %[[OUT:.*]] = memref.subview %C[0, 0] [%[[ROWS]], 40] [1, 1]
// CHECK-NEXT: linalg.matmul ins(%[[LHS]], %B : {{.*}}) outs(%[[OUT]] :
func.func @linearised(%A: memref<?xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>, %m: index,
    %ld: index) {
  affine.for %i = 0 to %m {
    affine.for %j = 0 to 40 {
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i * symbol(%ld) + %k] : memref<?xf32>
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

// CHECK-LABEL: @broadcast
// CHECK: %[[SHARED:.*]] = memref.reinterpret_cast %B {{.*}} strides: [0, 40, 1]
// CHECK-NEXT: linalg.batch_matmul ins(%{{.*}}, %[[SHARED]] :
func.func @broadcast(%A: memref<3x24x30xf32>, %B: memref<30x40xf32>, %C: memref<3x20x40xf32>) {
  affine.for %n = 0 to 3 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        affine.for %k = 0 to 30 {
          %a = affine.load %A[%n, %i, %k] : memref<3x24x30xf32>
          %b = affine.load %B[%k, %j] : memref<30x40xf32>
          %c = affine.load %C[%n, %i, %j] : memref<3x20x40xf32>
          %p = arith.mulf %a, %b : f32
          %s = arith.addf %c, %p : f32
          affine.store %s, %C[%n, %i, %j] : memref<3x20x40xf32>
        }
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @other_work_stays
// CHECK: affine.for %i
// CHECK-NEXT: affine.store %zero, %flags[%i]
// CHECK-NEXT: }
// CHECK-NEXT: linalg.matmul
func.func @other_work_stays(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %flags: memref<20xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.store %zero, %flags[%i] : memref<20xf32>
    affine.for %j = 0 to 40 {
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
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

// CHECK-LABEL: @inside_a_time_loop
// CHECK-NEXT: affine.for %t
// CHECK-NEXT: linalg.matmul
// CHECK-NEXT: }
func.func @inside_a_time_loop(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %t = 0 to 5 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        affine.for %k = 0 to 30 {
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

// CHECK-LABEL: @guarded
// CHECK-NOT: linalg
func.func @guarded(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.if affine_set<(i) : (9 - i >= 0)>(%i) {
      affine.for %j = 0 to 40 {
        // expected-remark @below {{this GEMM stays a loop nest: it has the guard %i < 10}}
        affine.for %k = 0 to 30 {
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

// CHECK-LABEL: @backwards
// CHECK-NOT: linalg
func.func @backwards(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{this GEMM stays a loop nest: it walks %A backwards}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, 29 - %k] : memref<20x30xf32>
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

// CHECK-LABEL: @rounded_operand
// CHECK-NOT: linalg
func.func @rounded_operand(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{stays a loop nest: it rounds or narrows the elements of %A}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %short = arith.truncf %a : f32 to bf16
        %wide = arith.extf %short : bf16 to f32
        %p = arith.mulf %wide, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @rows_may_overlap
// CHECK-NOT: linalg
func.func @rows_may_overlap(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<?xf32>,
    %n: index) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to %n {
      // expected-remark @below {{stays a loop nest: it writes rows of %C that may overlap}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i * 32 + %j] : memref<?xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i * 32 + %j] : memref<?xf32>
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @maybe_empty_sum
// CHECK-NOT: linalg
func.func @maybe_empty_sum(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %n: index) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{stays a loop nest: it stores C only inside the reduction loop}}
      %sum = affine.for %k = 0 to %n iter_args(%acc = %zero) -> f32 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %acc, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
        affine.yield %s : f32
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @threads
// CHECK-NOT: linalg
func.func @threads(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  %i = gpu.thread_id y
  %j = gpu.thread_id x
  // expected-remark @below {{stays a loop nest: it is shared by GPU threads}}
  affine.for %k = 0 to 30 {
    %a = memref.load %A[%i, %k] : memref<20x30xf32>
    %b = memref.load %B[%k, %j] : memref<30x40xf32>
    %c = memref.load %C[%i, %j] : memref<20x40xf32>
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %c, %p : f32
    memref.store %s, %C[%i, %j] : memref<20x40xf32>
  }
  return
}

// -----

// CHECK-LABEL: @near_miss
// CHECK-NOT: linalg
func.func @near_miss(%B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      affine.for %k = 0 to 30 {
        %a = affine.load %C[%i, %k] : memref<20x40xf32>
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

// The sum of the products overflows f16 sooner than the sum of the scaled products does.
// CHECK-LABEL: @narrow_alpha
// CHECK-NEXT: %product = memref.alloc() : memref<20x40xf32>
// CHECK: arith.mulf {{.*}} : f32
// CHECK: arith.truncf
func.func @narrow_alpha(%A: memref<20x30xf16>, %B: memref<30x40xf16>, %C: memref<20x40xf16>,
    %alpha: f16) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf16>
        %b = affine.load %B[%k, %j] : memref<30x40xf16>
        %c = affine.load %C[%i, %j] : memref<20x40xf16>
        %q = arith.mulf %alpha, %a : f16
        %p = arith.mulf %q, %b : f16
        %s = arith.addf %c, %p : f16
        affine.store %s, %C[%i, %j] : memref<20x40xf16>
      }
    }
  }
  return
}

// -----

// The activation also saves its input, so it must run where it is.
// CHECK-LABEL: @input_of_the_activation_saved
// CHECK: linalg.matmul
// CHECK-NEXT: affine.for
// CHECK: affine.store %v, %D
// CHECK: affine.store %r, %C
func.func @input_of_the_activation_saved(%A: memref<20x30xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>, %D: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      %v = affine.load %C[%i, %j] : memref<20x40xf32>
      affine.store %v, %D[%i, %j] : memref<20x40xf32>
      %r = arith.maximumf %v, %zero : f32
      affine.store %r, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @alpha_changes
// CHECK-NOT: linalg
func.func @alpha_changes(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %x: memref<f32>) {
  %zero = arith.constant 0.0 : f32
  %first = affine.load %x[] : memref<f32>
  affine.store %zero, %x[] : memref<f32>
  %second = affine.load %x[] : memref<f32>
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      affine.for %k = 0 to 30 step 2 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %a1 = affine.load %A[%i, %k + 1] : memref<20x30xf32>
        %b1 = affine.load %B[%k + 1, %j] : memref<30x40xf32>
        %q = arith.mulf %first, %a : f32
        %q1 = arith.mulf %second, %a1 : f32
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %s = math.fma %q, %b, %c : f32
        %s1 = math.fma %q1, %b1, %s : f32
        affine.store %s1, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @bits
// CHECK-NOT: linalg
func.func @bits(%A: memref<20x30xi1>, %B: memref<30x40xi1>, %C: memref<20x40xi1>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{stays a loop nest: it sums in i1}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xi1>
        %b = affine.load %B[%k, %j] : memref<30x40xi1>
        %c = affine.load %C[%i, %j] : memref<20x40xi1>
        %p = arith.muli %a, %b : i1
        %s = arith.addi %c, %p : i1
        affine.store %s, %C[%i, %j] : memref<20x40xi1>
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @empty_sum
// CHECK-NOT: linalg
func.func @empty_sum(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{stays a loop nest: it has a reduction loop that never runs}}
      affine.for %k = 30 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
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

// CHECK-LABEL: @unsigned_bytes
// CHECK-NEXT: linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
func.func @unsigned_bytes(%A: memref<20x30xi8>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xi8>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %word = arith.extui %a : i8 to i32
        %real = arith.sitofp %word : i32 to f32
        %p = arith.mulf %real, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}
