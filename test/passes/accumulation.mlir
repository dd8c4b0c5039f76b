// RUN: %opt %s -p lower-to-bir | filecheck %s

// CHECK-LABEL: @nested_k_loops
func.func @nested_k_loops(%w: memref<8x8xbf16, "sbuf">) {
  affine.for %m = 0 to 1000000 {
    %sum = memref.alloc() : memref<8x8xf32, "psum">
    affine.for %block = 0 to 1000000 {
      affine.for %k = 2 to 11 step 4 {
        // CHECK: accumulation_flag(start: %block == 0 and %k == 2, stop: %block == 999999 and %k == 10)
        nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @straight_line
func.func @straight_line(%w: memref<8x8xbf16, "sbuf">, %out: memref<8x8xf32, "sbuf">) {
  %sum = memref.alloc() : memref<8x8xf32, "psum">
  // CHECK: accumulation_flag = 1 :
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  // CHECK: accumulation_flag = 0 :
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w) {accumulate = true}
  // CHECK: accumulation_flag = 2 :
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  nki.tensor_copy dst(%out) src(%sum)
  // CHECK: accumulation_flag = 6 :
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  // CHECK: accumulation_flag = 3 :
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w) {accumulate = false}
  return
}

// -----

// CHECK-LABEL: @trip_count_known_at_run_time
func.func @trip_count_known_at_run_time(%w: memref<8x8xbf16, "sbuf">, %n: index) {
  %one = arith.constant 1 : index
  %sum = memref.alloc() : memref<8x8xf32, "psum">
  // CHECK: accumulation_flag(start: always, stop: %n <= 1)
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  scf.for %k = %one to %n step %one {
    // CHECK: accumulation_flag(stop: %k - %n >= -1)
    nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  }
  return
}

// -----

// Four results share each bank, and so share a group.
// CHECK-LABEL: @slices_of_banks
func.func @slices_of_banks(%w: memref<8x8xbf16, "sbuf">, %x: memref<8x128xbf16, "sbuf">) {
  %sum = memref.alloc() : memref<8x1024xf32, "psum">
  affine.for %k = 0 to 3 {
    affine.for %j = 0 to 8 {
      %slice = nki.ap %sum [[1024, 8], [1, 128]] offset(%j * 128)
        : memref<8x1024xf32, "psum"> to memref<8x128xf32, "psum">
      // CHECK: accumulation_flag(start: %k == 0 and %j mod 4 == 0, stop: %k == 2 and %j mod 4 == 3)
      nki.nc_matmul dst(%slice) stationary(%w) moving(%x)
    }
  }
  return
}

// -----

// CHECK-LABEL: @running_sum_read_each_round
func.func @running_sum_read_each_round(%w: memref<8x8xbf16, "sbuf">, %out: memref<8x8xf32, "sbuf">) {
  %sum = memref.alloc() : memref<8x8xf32, "psum">
  affine.for %i = 0 to 6 {
    affine.for %k = 0 to 4 {
      // CHECK: accumulation_flag(start: %i == 0 and %k == 0, stop: %k == 3, resume: %i >= 1 and %k == 0)
      nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
    }
    nki.tensor_copy dst(%out) src(%sum)
  }
  return
}

// -----

// CHECK-LABEL: @explicit_flags_need_no_replay
func.func @explicit_flags_need_no_replay(%w: memref<8x8xbf16, "sbuf">, %again: i1) {
  %sum = memref.alloc() : memref<8x8xf32, "psum">
  // CHECK: accumulation_flag = 3 :
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w) {accumulate = false}
  scf.if %again {
    // CHECK: accumulation_flag = 6 :
    nki.nc_matmul dst(%sum) stationary(%w) moving(%w) {accumulate = true}
  }
  return
}

// -----

module attributes {tilewright.arch = "trn3"} {
  // CHECK-LABEL: @three_banks_clear_four
  func.func @three_banks_clear_four(%w: memref<8x8xbf16, "sbuf">, %x: memref<8x1536xbf16, "sbuf">) {
    %sum = memref.alloc() : memref<8x1536xf32, "psum">
    // CHECK: psum_zero_region = 2 :
    nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
    return
  }
}

// -----

// CHECK-LABEL: @causal
func.func @causal(%w: memref<8x8xbf16, "sbuf">) {
  affine.for %i = 0 to 64 {
    %sum = memref.alloc() : memref<8x8xf32, "psum">
    affine.for %k = 0 to 64 {
      %seen = arith.cmpi sle, %k, %i : index
      scf.if %seen {
        // CHECK: accumulation_flag(start: %k == 0, stop: %k - %i == 0)
        nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @flattened_loops
func.func @flattened_loops(%w: memref<8x8xbf16, "sbuf">) {
  %sum = memref.alloc() : memref<8x8xf32, "psum">
  affine.for %i = 0 to 960 {
    affine.if affine_set<(i) : (i mod 48 == 0)>(%i) {
      nki.memset dst(%sum) {value = 0.0}
    }
    // CHECK: accumulation_flag(start: %i mod 48 == 0, stop: %i mod 48 == 47)
    nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  }
  return
}

// -----

// CHECK-LABEL: @carried_through_an_integer_loop
func.func @carried_through_an_integer_loop(%w: memref<8x8xbf16, "sbuf">) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %six = arith.constant 6 : i32
  %sum = memref.alloc() : memref<8x8xf32, "psum">
  %last = scf.for %k = %zero to %six step %one iter_args(%s = %sum) -> (memref<8x8xf32, "psum">) : i32 {
    // CHECK: %[[K:.*]] = arith.index_cast %k : i32 to index
    // CHECK: accumulation_flag(start: %[[K]] == 0, stop: %[[K]] == 5)
    // CHECK: dst(%sum[0]
    nki.nc_matmul dst(%s) stationary(%w) moving(%w)
    scf.yield %s : memref<8x8xf32, "psum">
  }
  return
}

// -----

// The first loop cannot see whether the second will run, so each matmul stops its own group.
// CHECK-LABEL: @remainder_loop
func.func @remainder_loop(%w: memref<8x8xbf16, "sbuf">, %blocks: index, %n: index) {
  %sum = memref.alloc() : memref<8x8xf32, "psum">
  affine.for %i = 0 to %blocks {
    // CHECK: accumulation_flag(start: %i == 0, stop: always, resume: %i >= 1)
    nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  }
  %rest = arith.remui %n, %blocks : index
  affine.for %j = 0 to %rest {
    // CHECK: accumulation_flag(start: %j == 0 and %blocks <= 0, stop: always, resume: %blocks >= 1 or %j >= 1)
    nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  }
  return
}

// -----

// CHECK-LABEL: @first_write_is_certain
func.func @first_write_is_certain(%w: memref<8x8xbf16, "sbuf">, %again: i1) {
  %sum = memref.alloc() : memref<8x8xf32, "psum">
  // CHECK: accumulation_flag = 3 :
  nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  scf.if %again {
    // CHECK: accumulation_flag = 6 :
    nki.nc_matmul dst(%sum) stationary(%w) moving(%w)
  }
  return
}
