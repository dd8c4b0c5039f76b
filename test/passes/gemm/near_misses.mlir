// Every reason for which a reduction is no GEMM.
// RUN: %opt %s -p gemm-advice --verify-diagnostics -o /dev/null

func.func @conditional_update(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %flag: i1) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(nested_accumulation): the update happens only if %flag}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        // expected-note @below {{the op at fault}}
        scf.if %flag {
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

func.func @never_reset(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  %cell = memref.alloca() : memref<f32>
  affine.for %i = 0 to 20 {
    affine.store %zero, %cell[] : memref<f32>
    // expected-note @below {{the op at fault}}
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(nested_accumulation): the sum is not reset}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %cell[] : memref<f32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %cell[] : memref<f32>
      }
      %r = affine.load %cell[] : memref<f32>
      affine.store %r, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}

// -----

func.func @convolution(%A: memref<22x42xf32>, %B: memref<3x3xf32>, %C: memref<20x40xf32>) {
  affine.for %y = 0 to 20 {
    affine.for %x = 0 to 40 {
      // expected-note @below {{the op at fault}}
      affine.for %dy = 0 to 3 {
        // expected-remark @below {{(nested_accumulation): it sums over %dy and %dx, which make a sliding window}}
        // expected-note @below {{hint: }}
        affine.for %dx = 0 to 3 {
          %a = affine.load %A[%y + %dy, %x + %dx] : memref<22x42xf32>
          %b = affine.load %B[%dy, %dx] : memref<3x3xf32>
          %c = affine.load %C[%y, %x] : memref<20x40xf32>
          %p = arith.mulf %a, %b : f32
          %s = arith.addf %c, %p : f32
          affine.store %s, %C[%y, %x] : memref<20x40xf32>
        }
      }
    }
  }
  return
}

// -----

// Its inner three loops alone would pass.
func.func @convolution_with_the_window_outermost(%A: memref<22x30xf32>, %B: memref<3x30x40xf32>,
    %C: memref<20x40xf32>) {
  affine.for %w = 0 to 3 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        // expected-remark @below {{(overlapping_operand): %A[%i + %w, %k] is a sliding window}}
        // expected-note @below {{hint: }}
        affine.for %k = 0 to 30 {
          // expected-note @below {{the op at fault}}
          %a = affine.load %A[%i + %w, %k] : memref<22x30xf32>
          %b = affine.load %B[%w, %k, %j] : memref<3x30x40xf32>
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

func.func @partial_sum_used(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %last: memref<f32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(accumulator_escapes): a partial sum is also used by affine.store}}
      // expected-note @below {{hint: }}
      %sum = affine.for %k = 0 to 30 iter_args(%acc = %zero) -> f32 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %acc, %p : f32
        // expected-note @below {{the op at fault}}
        affine.store %s, %last[] : memref<f32>
        affine.yield %s : f32
      }
      affine.store %sum, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}

// -----

func.func @scalar_passed_to_a_call(%A: memref<20x30xf32>, %B: memref<30x40xf32>) {
  %zero = arith.constant 0.0 : f32
  %cell = memref.alloca() : memref<f32>
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      affine.store %zero, %cell[] : memref<f32>
      // expected-remark @below {{(accumulator_escapes): the accumulator %cell is used by func.call}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %cell[] : memref<f32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %cell[] : memref<f32>
      }
      // expected-note @below {{the op at fault}}
      func.call @keep(%cell) : (memref<f32>) -> ()
    }
  }
  return
}
func.func private @keep(memref<f32>)

// -----

func.func @extra_store(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %log: memref<30xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(loop_body_not_single_update): the reduction loop also stores to %log[%k]}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
        // expected-note @below {{the op at fault}}
        affine.store %a, %log[%k] : memref<30xf32>
      }
    }
  }
  return
}

// -----

func.func @call(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(loop_body_not_single_update): func.call, inside the nest, may do anything}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
        // expected-note @below {{the op at fault}}
        func.call @tick() : () -> ()
      }
    }
  }
  return
}
func.func private @tick()

// -----

func.func @row_sum(%A: memref<20x30xf32>, %y: memref<20xf32>) {
  affine.for %i = 0 to 20 {
    // expected-remark @below {{(not_a_product): it sums %A[%i, %k], which is no product}}
    // expected-note @below {{hint: }}
    affine.for %k = 0 to 30 {
      // expected-note @below {{the op at fault}}
      %a = affine.load %A[%i, %k] : memref<20x30xf32>
      %c = affine.load %y[%i] : memref<20xf32>
      %s = arith.addf %c, %a : f32
      affine.store %s, %y[%i] : memref<20xf32>
    }
  }
  return
}

// -----

func.func @maximum(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(not_a_product): the update is %s (arith.maximumf), not a sum}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        // expected-note @below {{the op at fault}}
        %s = arith.maximumf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @extra_addend(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %bias: f32) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(not_a_product): the update also adds %bias}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %t = arith.addf %c, %p : f32
        // expected-note @below {{the op at fault}}
        %s = arith.addf %t, %bias : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @subtracts_the_sum(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(not_a_product): the update multiplies or negates the sum so far}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        // expected-note @below {{the op at fault}}
        %s = arith.subf %p, %c : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @read_before_the_loop(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>)
    {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{the op at fault}}
      %c = affine.load %C[%i, %j] : memref<20x40xf32>
      // expected-remark @below {{(not_a_product): %C[%i, %j] is read before the loop}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @computed_factor(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(operand_not_an_element): the factor %e (math.exp) is computed}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        // expected-note @below {{the op at fault}}
        %e = math.exp %a : f32
        %p = arith.mulf %e, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @three_factors(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %d: memref<30xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(operand_not_an_element): %A[%i, %k] * %d[%k] * %B[%k, %j] has 3 array elements}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        // expected-note @below {{the op at fault}}
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %w = affine.load %d[%k] : memref<30xf32>
        %q = arith.mulf %a, %w : f32
        %p = arith.mulf %q, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @workgroup_tile(%A: memref<20x30xf32, #gpu.address_space<workgroup>>,
    %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(operand_not_global): %A is in the memory space}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        // expected-note @below {{the op at fault}}
        %a = affine.load %A[%i, %k] : memref<20x30xf32, #gpu.address_space<workgroup>>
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

func.func @triangular_sum(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(bounds_not_uniform): the reduction's range varies: %k runs from 0 to %i + 1}}
      // expected-note @below {{hint: }}
      // expected-note @below {{the op at fault}}
      affine.for %k = 0 to affine_map<(i) -> (i + 1)>(%i) {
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

func.func @loaded_bound(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %lengths: memref<20xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  affine.for %i = 0 to 20 {
    // expected-note @below {{the op at fault}}
    %n = affine.load %lengths[%i] : memref<20xindex>
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(bounds_data_dependent): a bound depends on %n, which is read from memory}}
      // expected-note @below {{hint: }}
      scf.for %k = %c0 to %n step %c1 {
        %a = memref.load %A[%i, %k] : memref<20x30xf32>
        %b = memref.load %B[%k, %j] : memref<30x40xf32>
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

func.func @returned(%x: memref<30xf32>, %y: memref<30xf32>) -> f32 {
  %zero = arith.constant 0.0 : f32
  // expected-remark @below {{(no_output_store): it is a dot product, whose sum goes to func.return}}
  // expected-note @below {{hint: }}
  %sum = affine.for %k = 0 to 30 iter_args(%acc = %zero) -> f32 {
    %a = affine.load %x[%k] : memref<30xf32>
    %b = affine.load %y[%k] : memref<30xf32>
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %acc, %p : f32
    affine.yield %s : f32
  }
  // expected-note @below {{the op at fault}}
  return %sum : f32
}

// -----

func.func @stored_if_positive(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(no_output_store): the sum decides whether it is stored}}
      // expected-note @below {{hint: }}
      %sum = affine.for %k = 0 to 30 iter_args(%acc = %zero) -> f32 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %acc, %p : f32
        affine.yield %s : f32
      }
      // expected-note @below {{the op at fault}}
      %positive = arith.cmpf ogt, %sum, %zero : f32
      scf.if %positive {
        affine.store %sum, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @epilogue_reads_a_neighbour(%A: memref<20x30xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(unsupported_epilogue): the stored value uses %C[%i, 0], which is another element}}
      // expected-note @below {{hint: }}
      %sum = affine.for %k = 0 to 30 iter_args(%acc = %zero) -> f32 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %acc, %p : f32
        affine.yield %s : f32
      }
      // expected-note @below {{the op at fault}}
      %first = affine.load %C[%i, 0] : memref<20x40xf32>
      %r = arith.mulf %sum, %first : f32
      affine.store %r, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}

// -----

func.func @in_place(%B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(output_aliases_operand): the output %C is also a factor}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        // expected-note @below {{the op at fault}}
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

func.func @in_place_through_a_view(%B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  %left = memref.subview %C[0, 0] [20, 30] [1, 1]
  : memref<20x40xf32> to memref<20x30xf32, strided<[40, 1]>>
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(output_aliases_operand): the output %C is also a factor}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        // expected-note @below {{the op at fault}}
        %a = affine.load %left[%i, %k] : memref<20x30xf32, strided<[40, 1]>>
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

func.func @operand_cleared(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(operand_written): the factor %B is written by affine.store}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
      // expected-note @below {{the op at fault}}
      affine.store %zero, %B[0, %j] : memref<30x40xf32>
    }
  }
  return
}

// -----

func.func @gather(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %rows: memref<20xindex>) {
  affine.for %i = 0 to 20 {
    %row = affine.load %rows[%i] : memref<20xindex>
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(index_not_affine): in %A[%row, %k], the index %row is read from memory}}
      // expected-note @below {{see convert-gather-to-sparsecore}}
      affine.for %k = 0 to 30 {
        // expected-note @below {{the op at fault}}
        %a = memref.load %A[%row, %k] : memref<20x30xf32>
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

func.func @remainder_of_k(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(index_not_affine): %A[%i, %k mod 7] divides the reduction variable}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        // expected-note @below {{the op at fault}}
        %a = affine.load %A[%i, %k mod 7] : memref<20x30xf32>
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

func.func @square_of_k(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(index_not_affine): %A[%i, %k * %k] is not at a fixed stride}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 5 {
        %kk = arith.muli %k, %k : index
        // expected-note @below {{the op at fault}}
        %a = memref.load %A[%i, %kk] : memref<20x30xf32>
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

func.func @scaled_sum(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(operand_independent_of_reduction): %B[0, %j] does not change with %k}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        // expected-note @below {{the op at fault}}
        %b = affine.load %B[0, %j] : memref<30x40xf32>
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

func.func @running_sum(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40x30xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(output_depends_on_reduction): a running sum is stored to %C[%i, %j, %k]}}
      // expected-note @below {{hint: }}
      %sum = affine.for %k = 0 to 30 iter_args(%acc = %zero) -> f32 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %acc, %p : f32
        // expected-note @below {{the op at fault}}
        affine.store %s, %C[%i, %j, %k] : memref<20x40x30xf32>
        affine.yield %s : f32
      }
    }
  }
  return
}

// -----

func.func @output_slides(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x70xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(output_depends_on_reduction): %C[%i, %j + %k] moves with %k}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j + %k] : memref<20x70xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        // expected-note @below {{the op at fault}}
        affine.store %s, %C[%i, %j + %k] : memref<20x70xf32>
      }
    }
  }
  return
}

// -----

func.func @matrix_vector(%A: memref<20x30xf32>, %x: memref<30xf32>, %y: memref<20xf32>) {
  affine.for %i = 0 to 20 {
    // expected-remark @below {{(no_row_column_split): it is a matrix-vector product: %A[%i, %k] times %x[%k]}}
    // expected-note @below {{hint: }}
    affine.for %k = 0 to 30 {
      %a = affine.load %A[%i, %k] : memref<20x30xf32>
      // expected-note @below {{the op at fault}}
      %b = affine.load %x[%k] : memref<30xf32>
      %c = affine.load %y[%i] : memref<20xf32>
      %p = arith.mulf %a, %b : f32
      %s = arith.addf %c, %p : f32
      affine.store %s, %y[%i] : memref<20xf32>
    }
  }
  return
}

// -----

func.func @two_divisors(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %t = 0 to 64 {
    // expected-remark @below {{(dependent_indices): %A[%t floordiv 4, %k] and %B[%k, %t floordiv 8] do not split}}
    // expected-note @below {{hint: }}
    affine.for %k = 0 to 30 {
      // expected-note @below {{the op at fault}}
      %a = affine.load %A[%t floordiv 4, %k] : memref<20x30xf32>
      %b = affine.load %B[%k, %t floordiv 8] : memref<30x40xf32>
      %c = affine.load %C[%t floordiv 4, %t floordiv 8] : memref<20x40xf32>
      %p = arith.mulf %a, %b : f32
      %s = arith.addf %c, %p : f32
      affine.store %s, %C[%t floordiv 4, %t floordiv 8] : memref<20x40xf32>
    }
  }
  return
}

// -----

func.func @stray_loop(%A: memref<3x20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %r = 0 to 3 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        // expected-remark @below {{(stray_index_atom): %r is not in %C[%i, %j], so each}}
        // expected-note @below {{hint: }}
        %sum = affine.for %k = 0 to 30 iter_args(%acc = %zero) -> f32 {
          %a = affine.load %A[%r, %i, %k] : memref<3x20x30xf32>
          %b = affine.load %B[%k, %j] : memref<30x40xf32>
          %p = arith.mulf %a, %b : f32
          %s = arith.addf %acc, %p : f32
          affine.yield %s : f32
        }
        // expected-note @below {{the op at fault}}
        affine.store %sum, %C[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

func.func @toeplitz(%A: memref<50xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(overlapping_operand): in %A[%i + %k], %i and %k have the same stride}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        // expected-note @below {{the op at fault}}
        %a = affine.load %A[%i + %k] : memref<50xf32>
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

func.func @output_on_diagonals(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<60xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(overlapping_operand): in %C[%i + %j], %i and %j have the same stride}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i + %j] : memref<60xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        // expected-note @below {{the op at fault}}
        affine.store %s, %C[%i + %j] : memref<60xf32>
      }
    }
  }
  return
}

// -----

func.func @short_leading_dimension(%A: memref<600xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(constant_leading_dimension): in %A[%i * 24 + %k], %i has the stride 24, which the 30}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        // expected-note @below {{the op at fault}}
        %a = affine.load %A[%i * 24 + %k] : memref<600xf32>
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

func.func @strided_window_of_unknown_size(%A: memref<?xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>, %n: index) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(constant_leading_dimension): in %A[%i * 2 + %k], %i has the stride 2}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to %n {
        // expected-note @below {{the op at fault}}
        %a = affine.load %A[%i * 2 + %k] : memref<?xf32>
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

func.func @starts_from_a_corner(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>)
    {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{the op at fault}}
      %corner = affine.load %C[0, 0] : memref<20x40xf32>
      // expected-remark @below {{(unsupported_init): the sum starts from %C[0, 0], which is another element}}
      // expected-note @below {{hint: }}
      %sum = affine.for %k = 0 to 30 iter_args(%acc = %corner) -> f32 {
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

func.func @cleared_in_the_reduction(%A: memref<20x30xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    // expected-remark @below {{(output_written_elsewhere): affine.store also writes %C[%i, 0]}}
    // expected-note @below {{hint: }}
    affine.for %k = 0 to 30 {
      // expected-note @below {{the op at fault}}
      affine.store %zero, %C[%i, 0] : memref<20x40xf32>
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

func.func @cleared_for_each_tile(%A: memref<20x30xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %kk = 0 to 30 step 10 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        // expected-note @below {{the op at fault}}
        affine.store %zero, %C[%i, %j] : memref<20x40xf32>
        // expected-remark @below {{(output_written_elsewhere): %C[%i, %j] is written again in every iteration of %kk}}
        // expected-note @below {{hint: }}
        affine.for %k = 0 to 10 {
          %a = affine.load %A[%i, %kk + %k] : memref<20x30xf32>
          %b = affine.load %B[%kk + %k, %j] : memref<30x40xf32>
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

func.func @lower_triangle(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    // expected-note @below {{the op at fault}}
    affine.for %j = 0 to affine_map<(i) -> (i + 1)>(%i) {
      // expected-remark @below {{(triangular_output): it fills no rectangle of %C: %j runs from 0 to %i + 1}}
      // expected-note @below {{hint: }}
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

func.func @triangle_by_a_guard(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>)
    {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{the op at fault}}
      affine.if affine_set<(i, j) : (i - j >= 0)>(%i, %j) {
        // expected-remark @below {{(triangular_output): it fills no rectangle of %C: its guard is %j < %i + 1}}
        // expected-note @below {{hint: }}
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

func.func @parallel_reduction_in_memory(%A: memref<20x30xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>) {
  // expected-remark @below {{(racing_update): %k is parallel, yet all of it adds to %C[%i, %j]}}
  // expected-note @below {{hint: }}
  affine.parallel (%i, %j, %k) = (0, 0, 0) to (20, 40, 30) {
    %a = affine.load %A[%i, %k] : memref<20x30xf32>
    %b = affine.load %B[%k, %j] : memref<30x40xf32>
    %c = affine.load %C[%i, %j] : memref<20x40xf32>
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %c, %p : f32
    // expected-note @below {{the op at fault}}
    affine.store %s, %C[%i, %j] : memref<20x40xf32>
  }
  return
}

// -----

func.func @atomic(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(atomic_update): %C is updated atomically}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %p = arith.mulf %a, %b : f32
        // expected-note @below {{the op at fault}}
        %old = memref.atomic_rmw addf %p, %C[%i, %j] : (f32, memref<20x40xf32>) -> f32
      }
    }
  }
  return
}

// -----

func.func @while_loop(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>,
    %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(uncounted_loop): the update is inside scf.while}}
      // expected-note @below {{hint: }}
      // expected-note @below {{the op at fault}}
      %end = scf.while (%next = %c0) : (index) -> index {
        %more = arith.cmpi slt, %next, %n : index
        scf.condition(%more) %next : index
      } do {
        ^bb0(%k: index):
        %a = memref.load %A[%i, %k] : memref<20x30xf32>
        %b = memref.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
        %step = arith.addi %k, %c1 : index
        scf.yield %step : index
      }
    }
  }
  return
}

// -----

func.func @sum_saved_before_its_activation(%A: memref<20x30xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>, %D: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(accumulator_escapes): affine.store also uses what the nest reads of %C}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
      }
      %v = affine.load %C[%i, %j] : memref<20x40xf32>
      // expected-note @below {{the op at fault}}
      affine.store %v, %D[%i, %j] : memref<20x40xf32>
      %r = arith.maximumf %v, %zero : f32
      affine.store %r, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}

// -----

func.func @old_sum_stored_last(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>)
    {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{(accumulator_escapes): a partial sum is also used by affine.store}}
      // expected-note @below {{hint: }}
      %sum = affine.for %k = 0 to 30 iter_args(%acc = %zero) -> f32 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %acc, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
        // expected-note @below {{the op at fault}}
        affine.store %acc, %C[%i, %j] : memref<20x40xf32>
        affine.yield %s : f32
      }
    }
  }
  return
}

// -----

func.func @batches_on_a_diagonal(%A: memref<3x20x30xf32>, %B: memref<3x30x40xf32>,
    %C: memref<?x?xf32>) {
  affine.for %t = 0 to 3 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        // expected-remark @below {{(overlapping_operand): %C[%i + %t, %j + %t] is a sliding window}}
        // expected-note @below {{hint: }}
        affine.for %k = 0 to 30 {
          %a = affine.load %A[%t, %i, %k] : memref<3x20x30xf32>
          %b = affine.load %B[%t, %k, %j] : memref<3x30x40xf32>
          %c = affine.load %C[%i + %t, %j + %t] : memref<?x?xf32>
          %p = arith.mulf %a, %b : f32
          %s = arith.addf %c, %p : f32
          // expected-note @below {{the op at fault}}
          affine.store %s, %C[%i + %t, %j + %t] : memref<?x?xf32>
        }
      }
    }
  }
  return
}

// -----

func.func @batches_on_a_linearised_diagonal(%A: memref<3x20x30xf32>, %B: memref<3x30x40xf32>,
    %C: memref<?xf32>, %ld: index) {
  affine.for %t = 0 to 3 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        // expected-remark @below {{(overlapping_operand): %C}}
        // expected-note @below {{hint: }}
        affine.for %k = 0 to 30 {
          %a = affine.load %A[%t, %i, %k] : memref<3x20x30xf32>
          %b = affine.load %B[%t, %k, %j] : memref<3x30x40xf32>
          %c = affine.load %C[(%i + %t) * symbol(%ld) + %j + %t] : memref<?xf32>
          %p = arith.mulf %a, %b : f32
          %s = arith.addf %c, %p : f32
          // expected-note @below {{the op at fault}}
          affine.store %s, %C[(%i + %t) * symbol(%ld) + %j + %t] : memref<?xf32>
        }
      }
    }
  }
  return
}

// -----

func.func @rows_twice_as_long_as_their_stride(%A: memref<20x30xf32>, %B: memref<30x40xf32>,
    %C: memref<?xf32>, %n: index) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to %n {
      // expected-remark @below {{(constant_leading_dimension): in %C}}
      // expected-note @below {{hint: }}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i * symbol(%n) + %j * 2] : memref<?xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        // expected-note @below {{the op at fault}}
        affine.store %s, %C[%i * symbol(%n) + %j * 2] : memref<?xf32>
      }
    }
  }
  return
}

// -----

func.func @convolution_with_a_dynamic_stride(%A: memref<?x30xf32>, %B: memref<3x30x40xf32>,
    %C: memref<20x40xf32>, %stride: index) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      affine.for %w = 0 to 3 {
        // expected-remark @below {{(overlapping_operand): %A}}
        // expected-note @below {{hint: }}
        affine.for %k = 0 to 30 {
          // expected-note @below {{the op at fault}}
          %a = affine.load %A[%i * symbol(%stride) + %w, %k] : memref<?x30xf32>
          %b = affine.load %B[%w, %k, %j] : memref<3x30x40xf32>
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

func.func @maximum_by_a_branch(%A: memref<20x30xf32>, %y: memref<20xf32>) {
  affine.for %i = 0 to 20 {
    // expected-remark @below {{(not_a_product): the update is %a (affine.load)}}
    // expected-note @below {{hint: }}
    affine.for %k = 0 to 30 {
      // expected-note @below {{the op at fault}}
      %a = affine.load %A[%i, %k] : memref<20x30xf32>
      %best = affine.load %y[%i] : memref<20xf32>
      %more = arith.cmpf ogt, %a, %best : f32
      scf.if %more {
        affine.store %a, %y[%i] : memref<20xf32>
      }
    }
  }
  return
}

// -----

func.func @two_sums_into_numbered_arrays(%A: memref<20x30xf32>, %y: memref<2x20xf32>) {
  %0 = memref.alloc() : memref<20xf32>
  %alloc_1 = memref.alloc() : memref<20xf32>
  affine.for %i = 0 to 20 {
    // expected-remark @below {{matrix-vector product: %A[%i, %k] times %0[%k]}}
    // expected-remark @below {{matrix-vector product: %A[%i, %k] times %alloc_1[%k]}}
    // expected-note @below {{hint}}
    affine.for %k = 0 to 20 {
      %a = affine.load %A[%i, %k] : memref<20x30xf32>
      // expected-note @below {{the op at fault}}
      %x0 = affine.load %0[%k] : memref<20xf32>
      %c0 = affine.load %y[0, %i] : memref<2x20xf32>
      %s0 = math.fma %a, %x0, %c0 : f32
      affine.store %s0, %y[0, %i] : memref<2x20xf32>
      // expected-note @below {{the op at fault}}
      %x1 = affine.load %alloc_1[%k] : memref<20xf32>
      %c1 = affine.load %y[1, %i] : memref<2x20xf32>
      %s1 = math.fma %a, %x1, %c1 : f32
      affine.store %s1, %y[1, %i] : memref<2x20xf32>
    }
  }
  return
}

// -----

// 20 rows of 30 that did not overlap would need 600 elements.
func.func @window_with_run_time_stride(%A: memref<599xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>, %stride: index) {
  affine.parallel (%i, %j) = (0, 0) to (20, 40) {
    // expected-remark @below {{(overlapping_operand): %A[%i * %stride + %k] is a sliding window}}
    // expected-note @below {{hint: }}
    affine.for %k = 0 to 30 {
      // expected-note @below {{the op at fault}}
      %a = affine.load %A[%i * symbol(%stride) + %k] : memref<599xf32>
      %b = affine.load %B[%k, %j] : memref<30x40xf32>
      %c = affine.load %C[%i, %j] : memref<20x40xf32>
      %s = math.fma %a, %b, %c : f32
      affine.store %s, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}

// -----

func.func @second_factor_wraps(%A: memref<20x30xf32>, %B: memref<7x40xf32>, %C: memref<20x40xf32>) {
  affine.parallel (%i, %j) = (0, 0) to (20, 40) {
    // expected-remark @below {{(index_not_affine): %B[%k mod 7, %j] divides the reduction variable %k}}
    // expected-note @below {{hint: }}
    affine.for %k = 0 to 30 {
      %a = affine.load %A[%i, %k] : memref<20x30xf32>
      // expected-note @below {{the op at fault}}
      %b = affine.load %B[%k mod 7, %j] : memref<7x40xf32>
      %c = affine.load %C[%i, %j] : memref<20x40xf32>
      %s = math.fma %a, %b, %c : f32
      affine.store %s, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}
