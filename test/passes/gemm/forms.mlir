// Ways to write a GEMM that the property test in test_gemm.py does not generate.
// RUN: %opt %s -p gemm-advice --verify-diagnostics -o /dev/null

func.func @column_major_output(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<40x20xf32>)
    {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{GEMM 40x20x30 (MxNxK): A = %B (f32, column-major), B = %A (f32, column-major), C = %C (f32, row-major)}}
      // expected-note @below {{}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%j, %i] : memref<40x20xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%j, %i] : memref<40x20xf32>
      }
    }
  }
  return
}

// -----

func.func @gram_matrix(%A: memref<20x30xf32>, %C: memref<20x20xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 20 {
      // expected-remark @below {{GEMM 20x20x30 (MxNxK): A = %A (f32, row-major), B = %A (f32, column-major)}}
      // expected-note @below {{}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %A[%j, %k] : memref<20x30xf32>
        %c = affine.load %C[%i, %j] : memref<20x20xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x20xf32>
      }
    }
  }
  return
}

// -----

// A contiguous batch that shares B is one taller product.
func.func @tall(%A: memref<3x20x30xf32>, %B: memref<30x40xf32>, %C: memref<3x20x40xf32>) {
  affine.for %n = 0 to 3 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        // expected-remark @below {{GEMM 60x40x30 (MxNxK): A}}
        // expected-note @below {{}}
        affine.for %k = 0 to 30 {
          %a = affine.load %A[%n, %i, %k] : memref<3x20x30xf32>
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

func.func @padded_batch(%A: memref<3x24x30xf32>, %B: memref<30x40xf32>, %C: memref<3x20x40xf32>) {
  affine.for %n = 0 to 3 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        // expected-remark @below {{GEMM 20x40x30 (MxNxK), batch 3: A = %A (f32, row-major), B = %B (f32, row-major, broadcast)}}
        // expected-note @below {{}}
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

// Sarek misses this one, whose output is indexed by the flat variable.
func.func @flat_output(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<800xf32>) {
  affine.for %t = 0 to 800 {
    // expected-remark @below {{GEMM 20x40x30}}
    // expected-note @below {{}}
    affine.for %k = 0 to 30 {
      %a = affine.load %A[%t floordiv 40, %k] : memref<20x30xf32>
      %b = affine.load %B[%k, %t mod 40] : memref<30x40xf32>
      %c = affine.load %C[%t] : memref<800xf32>
      %p = arith.mulf %a, %b : f32
      %s = arith.addf %c, %p : f32
      affine.store %s, %C[%t] : memref<800xf32>
    }
  }
  return
}

// -----

func.func @delinearized(%A: memref<?x?xf32>, %B: memref<?x?xf32>, %C: memref<?x?xf32>, %m: index,
    %n: index, %depth: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %total = arith.muli %m, %n : index
  scf.for %t = %c0 to %total step %c1 {
    %i, %j = affine.delinearize_index %t into (%m, %n) : index, index
    // expected-remark @below {{GEMM M = %m, N = %n, K = %depth}}
    // expected-note @below {{}}
    scf.for %k = %c0 to %depth step %c1 {
      %a = memref.load %A[%i, %k] : memref<?x?xf32>
      %b = memref.load %B[%k, %j] : memref<?x?xf32>
      %c = memref.load %C[%i, %j] : memref<?x?xf32>
      %p = arith.mulf %a, %b : f32
      %s = arith.addf %c, %p : f32
      memref.store %s, %C[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

// -----

// One thread for each element, in 32-bit arithmetic, as CUDA code has it.
func.func @threads(%A: memref<?xf32>, %B: memref<?xf32>, %C: memref<?xf32>, %m: i32, %n: i32,
    %depth: i32) {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %block = gpu.block_id y
  %height = gpu.block_dim y
  %thread = gpu.thread_id y
  %first = arith.muli %block, %height : index
  %row = arith.addi %first, %thread : index
  %column = gpu.global_id x
  %i = arith.index_cast %row : index to i32
  %j = arith.index_cast %column : index to i32
  %in_rows = arith.cmpi slt, %i, %m : i32
  %in_columns = arith.cmpi slt, %j, %n : i32
  %inside = arith.andi %in_rows, %in_columns : i1
  %end = arith.index_cast %depth : i32 to index
  // expected-note @below {{it runs if block_dim.y * block_id.y + thread_id.y < %m and}}
  scf.if %inside {
    // expected-remark @below {{GEMM M = %m, N = %n, K = %depth: A = %A (f32, row-major), B = %B (f32, row-major)}}
    // expected-note @below {{}}
    %sum = scf.for %step = %c0 to %end step %c1 iter_args(%acc = %zero) -> f32 {
      %k = arith.index_cast %step : index to i32
      %a_row = arith.muli %i, %depth : i32
      %a_at = arith.addi %a_row, %k : i32
      %a_index = arith.index_cast %a_at : i32 to index
      %b_row = arith.muli %k, %n : i32
      %b_at = arith.addi %b_row, %j : i32
      %b_index = arith.index_cast %b_at : i32 to index
      %a = memref.load %A[%a_index] : memref<?xf32>
      %b = memref.load %B[%b_index] : memref<?xf32>
      %next = math.fma %a, %b, %acc : f32
      scf.yield %next : f32
    }
    %c_row = arith.muli %i, %n : i32
    %c_at = arith.addi %c_row, %j : i32
    %c_index = arith.index_cast %c_at : i32 to index
    memref.store %sum, %C[%c_index] : memref<?xf32>
  }
  return
}

// -----

func.func @flat_threads_with_a_stride(%A: memref<?x30xf32>, %B: memref<30x?xf32>,
    %C: memref<?x?xf32>, %m: index, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = gpu.thread_id x
  %threads = gpu.block_dim x
  %total = arith.muli %m, %n : index
  scf.for %t = %first to %total step %threads {
    %i = arith.divui %t, %n : index
    %j = arith.remui %t, %n : index
    // expected-remark @below {{GEMM M = %m, N = %n, K = 30}}
    // expected-note @below {{}}
    affine.for %k = 0 to 30 {
      %a = memref.load %A[%i, %k] : memref<?x30xf32>
      %b = memref.load %B[%k, %j] : memref<30x?xf32>
      %c = memref.load %C[%i, %j] : memref<?x?xf32>
      %p = arith.mulf %a, %b : f32
      %s = arith.addf %c, %p : f32
      memref.store %s, %C[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

// -----

func.func @parallel_reduction(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.parallel (%i, %j) = (0, 0) to (20, 40) {
    // expected-remark @below {{GEMM 20x40x30}}
    // expected-note @below {{}}
    %sum = affine.parallel (%k) = (0) to (30) reduce ("addf") -> f32 {
      %a = affine.load %A[%i, %k] : memref<20x30xf32>
      %b = affine.load %B[%k, %j] : memref<30x40xf32>
      %p = arith.mulf %a, %b : f32
      affine.yield %p : f32
    }
    affine.store %sum, %C[%i, %j] : memref<20x40xf32>
  }
  return
}

// -----

// Polygeist carries the sum, and stores it in every iteration too.
func.func @running_store(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      %c = affine.load %C[%i, %j] : memref<20x40xf32>
      // expected-remark @below {{GEMM 20x40x30}}
      // expected-note @below {{}}
      %sum = affine.for %k = 0 to 30 iter_args(%acc = %c) -> f32 {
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

func.func @two_accumulators(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{GEMM 20x40x30}}
      // expected-note @below {{}}
      %sums:2 = affine.for %k = 0 to 30 step 2 iter_args(%even = %zero, %odd = %zero) -> (f32, f32) {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %s = math.fma %a, %b, %even : f32
        %a1 = affine.load %A[%i, %k + 1] : memref<20x30xf32>
        %b1 = affine.load %B[%k + 1, %j] : memref<30x40xf32>
        %s1 = math.fma %b1, %a1, %odd : f32
        affine.yield %s, %s1 : f32, f32
      }
      %sum = arith.addf %sums#0, %sums#1 : f32
      affine.store %sum, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}

// -----

func.func @guarded_tile_edge(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %kk = 0 to 30 step 8 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        // expected-remark @below {{GEMM 20x40x30}}
        // expected-note @below {{}}
        affine.for %k = 0 to 8 {
          // expected-note @below {{it runs if %kk + %k < 30}}
          affine.if affine_set<(kk, k) : (29 - kk - k >= 0)>(%kk, %k) {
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
  }
  return
}

// -----

func.func @guard_on_rows(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    // expected-note @below {{it runs if %i < 10}}
    affine.if affine_set<(i) : (9 - i >= 0)>(%i) {
      affine.for %j = 0 to 40 {
        // expected-remark @below {{GEMM 10x40x30}}
        // expected-note @below {{}}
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

func.func @two_products_in_one_nest(%A: memref<20x30xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>, %W: memref<30x40xf32>, %D: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-note @below {{caveat (loop_body_not_single_update): the reduction loop holds other reductions too}}
      // expected-remark @below {{C = %D}}
      // expected-remark @below {{GEMM 20x40x30}}
      // expected-note @below {{}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %C[%i, %j] : memref<20x40xf32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %C[%i, %j] : memref<20x40xf32>
        %w = affine.load %W[%k, %j] : memref<30x40xf32>
        %d = affine.load %D[%i, %j] : memref<20x40xf32>
        %t = math.fma %a, %w, %d : f32
        affine.store %t, %D[%i, %j] : memref<20x40xf32>
      }
    }
  }
  return
}

// -----

// Each head is a product of its own, since the next nest reads the scratch array.
func.func @heads(%A: memref<4x20x30xf32>, %B: memref<4x30x40xf32>, %C: memref<20x40xf32>,
    %V: memref<4x40x8xf32>, %O: memref<4x20x8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %h = 0 to 4 {
    // expected-remark @below {{this nest produces %C, the A of a later product; fusing it in would recompute each element 8 times}}
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        affine.store %zero, %C[%i, %j] : memref<20x40xf32>
        // expected-remark @below {{GEMM 20x40x30}}
        // expected-note @below {{}}
        affine.for %k = 0 to 30 {
          %a = affine.load %A[%h, %i, %k] : memref<4x20x30xf32>
          %b = affine.load %B[%h, %k, %j] : memref<4x30x40xf32>
          %c = affine.load %C[%i, %j] : memref<20x40xf32>
          %p = arith.mulf %a, %b : f32
          %s = arith.addf %c, %p : f32
          affine.store %s, %C[%i, %j] : memref<20x40xf32>
        }
      }
    }
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 8 {
        // expected-remark @below {{GEMM 20x8x40}}
        // expected-note @below {{}}
        affine.for %k = 0 to 40 {
          %a = affine.load %C[%i, %k] : memref<20x40xf32>
          %b = affine.load %V[%h, %k, %j] : memref<4x40x8xf32>
          %c = affine.load %O[%h, %i, %j] : memref<4x20x8xf32>
          %p = arith.mulf %a, %b : f32
          %s = arith.addf %c, %p : f32
          affine.store %s, %O[%h, %i, %j] : memref<4x20x8xf32>
        }
      }
    }
  }
  return
}

// -----

// No remark: nothing is summed.
func.func @stencil(%x: memref<30xf32>) {
  affine.for %t = 0 to 10 {
    affine.for %i = 1 to 29 {
      %left = affine.load %x[%i - 1] : memref<30xf32>
      %here = affine.load %x[%i] : memref<30xf32>
      %s = arith.addf %left, %here : f32
      affine.store %s, %x[%i] : memref<30xf32>
    }
  }
  return
}

// -----

func.func @outer_product(%C: memref<20x40xf32>, %x: memref<20xf32>, %y: memref<40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      %a = affine.load %x[%i] : memref<20xf32>
      %b = affine.load %y[%j] : memref<40xf32>
      %c = affine.load %C[%i, %j] : memref<20x40xf32>
      %p = arith.mulf %a, %b : f32
      %s = arith.addf %c, %p : f32
      affine.store %s, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}

// -----

func.func @gather(%B: memref<30x40xf32>, %C: memref<20x40xf32>, %ids: memref<20xi32>) {
  // expected-remark @below {{this gather is no product: look-ups suit the TPU's SparseCore}}
  affine.for %i = 0 to 20 {
    %id = affine.load %ids[%i] : memref<20xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 40 {
      %b = memref.load %B[%row, %j] : memref<30x40xf32>
      affine.store %b, %C[%i, %j] : memref<20x40xf32>
    }
  }
  return
}

// -----

func.func @silenced(%A: memref<20x30xf32>, %B: memref<30x40xf32>, %C: memref<20x40xf32>)
    attributes {tilewright.no_gemm_advice} {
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
  return
}

// -----

func.func @cleared_after_its_store(%A: memref<20x30xf32>, %B: memref<30x40xf32>,
    %C: memref<20x40xf32>) {
  %zero = arith.constant 0.0 : f32
  %cell = memref.alloca() : memref<f32>
  affine.store %zero, %cell[] : memref<f32>
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{GEMM 20x40x30}}
      // expected-note @below {{}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32>
        %b = affine.load %B[%k, %j] : memref<30x40xf32>
        %c = affine.load %cell[] : memref<f32>
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %c, %p : f32
        affine.store %s, %cell[] : memref<f32>
      }
      %sum = affine.load %cell[] : memref<f32>
      affine.store %sum, %C[%i, %j] : memref<20x40xf32>
      affine.store %zero, %cell[] : memref<f32>
    }
  }
  return
}

// -----

// The block size is not recorded, but the kernel shows it.
func.func @threads_in_blocks_of_16(%A: memref<?x30xf32>, %B: memref<30x?xf32>, %C: memref<?x?xf32>,
    %m: index) {
  %c16 = arith.constant 16 : index
  %block = gpu.block_id y
  %thread = gpu.thread_id y
  %first = arith.muli %block, %c16 : index
  %i = arith.addi %first, %thread : index
  %j = gpu.thread_id x
  %inside = arith.cmpi ult, %i, %m : index
  // expected-note @below {{it runs if}}
  scf.if %inside {
    // expected-remark @below {{GEMM M = %m, N = block_dim.x, K = 30}}
    // expected-note @below {{}}
    affine.for %k = 0 to 30 {
      %a = memref.load %A[%i, %k] : memref<?x30xf32>
      %b = memref.load %B[%k, %j] : memref<30x?xf32>
      %c = memref.load %C[%i, %j] : memref<?x?xf32>
      %p = arith.mulf %a, %b : f32
      %s = arith.addf %c, %p : f32
      memref.store %s, %C[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

// -----

#strided = affine_map<(d0, d1)[s0, s1] -> (d0 * s1 + s0 + d1)>
#flipped = affine_map<(d0, d1) -> (d1, d0)>
func.func @layout_maps(%A: memref<20x30xf32, #strided>, %B: memref<30x40xf32, #flipped>,
    %C: memref<20x40xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 40 {
      // expected-remark @below {{GEMM 20x40x30 (MxNxK): A = %A (f32, row-major), B = %B (f32, column-major)}}
      // expected-note @below {{}}
      affine.for %k = 0 to 30 {
        %a = affine.load %A[%i, %k] : memref<20x30xf32, #strided>
        %b = affine.load %B[%k, %j] : memref<30x40xf32, #flipped>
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

func.func @tall_and_linearised(%A: memref<3x600xf32>, %B: memref<30x40xf32>,
    %C: memref<3x20x40xf32>) {
  affine.for %n = 0 to 3 {
    affine.for %i = 0 to 20 {
      affine.for %j = 0 to 40 {
        // expected-remark @below {{GEMM 60x40x30}}
        // expected-note @below {{}}
        affine.for %k = 0 to 30 {
          %a = affine.load %A[%n, %i * 30 + %k] : memref<3x600xf32>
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
