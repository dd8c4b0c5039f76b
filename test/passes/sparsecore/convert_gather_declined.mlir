// RUN: %opt -p convert-gather-to-sparsecore --verify-diagnostics %s | filecheck %s

// CHECK-LABEL: @in_place
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @in_place(%table: memref<9x4xf32>, %ids: memref<6xi32>, %out: memref<6x4xf32>) {
  // expected-remark @+1 {{it writes %out, which may overlap the %out that it reads}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %x = memref.load %out[%row, %j] : memref<6x4xf32>
      affine.store %x, %out[%i, %j] : memref<6x4xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @chosen_output
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @chosen_output(%table: memref<6x4xf32>, %ids: memref<6xi32>, %out: memref<6x4xf32>, %c: i1) {
  %either = arith.select %c, %table, %out : memref<6x4xf32>
  // expected-remark @+1 {{which may overlap the %table that it reads}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %x = memref.load %table[%row, %j] : memref<6x4xf32>
      affine.store %x, %either[%i, %j] : memref<6x4xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @overlapping_rows
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @overlapping_rows(%table: memref<9x4xf32>, %ids: memref<6xi32>, %out: memref<6x4xf32>, %flat: memref<24xf32>) {
  // expected-remark @+1 {{several iterations may store to the same %flat[}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %x = memref.load %table[%row, %j] : memref<9x4xf32>
      // expected-note @+1 {{because of this}}
      affine.store %x, %flat[%i * 3 + %j] : memref<24xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @scaled
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @scaled(%table: memref<9x4xf32>, %ids: memref<6xi32>, %out: memref<6x4xf32>) {
  // expected-remark @+1 {{it stores a computed value}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %x = memref.load %table[%row, %j] : memref<9x4xf32>
      %y = arith.mulf %x, %x : f32
      // expected-note @+1 {{because of this}}
      affine.store %y, %out[%i, %j] : memref<6x4xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @guarded
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @guarded(%table: memref<9x4xf32>, %ids: memref<6xi32>, %out: memref<6x4xf32>, %c: i1) {
  // expected-remark @+1 {{it has scf.if, expected only counted loops}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %x = memref.load %table[%row, %j] : memref<9x4xf32>
      // expected-note @+1 {{because of this}}
      scf.if %c {
        affine.store %x, %out[%i, %j] : memref<6x4xf32>
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @two_stores
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @two_stores(%table: memref<9x4xf32>, %ids: memref<6xi32>, %out: memref<6x4xf32>, %other: memref<6x4xf32>) {
  // expected-remark @+1 {{it has another store}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %x = memref.load %table[%row, %j] : memref<9x4xf32>
      // expected-note @+1 {{because of this}}
      affine.store %x, %other[%i, %j] : memref<6x4xf32>
      affine.store %x, %out[%i, %j] : memref<6x4xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @counted_from_one
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @counted_from_one(%table: memref<9x4xf32>, %ids: memref<6xi32>, %out: memref<6x4xf32>) {
  // expected-remark @+1 {{expected one subscript in which %id counts rows}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %r = affine.apply affine_map<(r) -> (r - 1)>(%row)
      // expected-note @+1 {{because of this}}
      %x = memref.load %table[%r, %j] : memref<9x4xf32>
      affine.store %x, %out[%i, %j] : memref<6x4xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @hashed
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @hashed(%table: memref<9x4xf32>, %ids: memref<6xi32>, %out: memref<6x4xf32>) {
  // expected-remark @+1 {{expected subscripts that are linear in}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %r = affine.apply affine_map<(r) -> (r mod 9)>(%row)
      // expected-note @+1 {{because of this}}
      %x = memref.load %table[%r, %j] : memref<9x4xf32>
      affine.store %x, %out[%i, %j] : memref<6x4xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @backwards
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @backwards(%table: memref<9x4xf32>, %ids: memref<6xi32>, %out: memref<6x4xf32>) {
  // expected-remark @+1 {{backwards}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %x = memref.load %table[%row, %j] : memref<9x4xf32>
      // expected-note @+1 {{because of this}}
      affine.store %x, %out[5 - %i, %j] : memref<6x4xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @short_indices
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @short_indices(%table: memref<9x4xf32>, %ids: memref<6xi16>, %out: memref<6x4xf32>) {
  // expected-remark @+1 {{its indices are i16}}
  affine.for %i = 0 to 6 {
    // expected-note @+1 {{because of this}}
    %id = affine.load %ids[%i] : memref<6xi16>
    %row = arith.index_cast %id : i16 to index
    affine.for %j = 0 to 4 {
      %x = memref.load %table[%row, %j] : memref<9x4xf32>
      affine.store %x, %out[%i, %j] : memref<6x4xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @narrow_rows_with_gaps
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @narrow_rows_with_gaps(%table: memref<9x5xbf16>, %ids: memref<6xi32>, %out: memref<6x4xbf16>) {
  // expected-remark @+1 {{as a kernel, it has gaps or an unknown layout}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %x = memref.load %table[%row, %j] : memref<9x5xbf16>
      affine.store %x, %out[%i, %j] : memref<6x4xbf16>
    }
  }
  return
}

// -----

// CHECK-LABEL: @scatter_of_odd_halves
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @scatter_of_odd_halves(%table: memref<9x5xbf16>, %ids: memref<6xi32>, %out: memref<6x4xbf16>) {
  // expected-remark @+1 {{expected whole 32-bit words}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %x = affine.load %out[%i, %j] : memref<6x4xbf16>
      memref.store %x, %table[%row, %j] : memref<9x5xbf16>
    }
  }
  return
}

// -----

// CHECK-LABEL: @cleared_too_late
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @cleared_too_late(%table: memref<9x4xf32>, %ids: memref<6xi32>, %out: memref<6x4xf32>, %z: f32) {
  // expected-remark @+1 {{expected at most one that starts the sums}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %old = affine.load %out[%i, %j] : memref<6x4xf32>
      // expected-note @+1 {{because of this}}
      affine.store %z, %out[%i, %j] : memref<6x4xf32>
      %x = memref.load %table[%row, %j] : memref<9x4xf32>
      %new = arith.addf %old, %x : f32
      affine.store %new, %out[%i, %j] : memref<6x4xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @sum_of_doubles
// CHECK-NOT: sparsecore
// CHECK: affine.for
func.func @sum_of_doubles(%table: memref<9x4xf64>, %ids: memref<6xi32>, %out: memref<6x4xf64>) {
  // expected-remark @+1 {{expected elements of at most 32 bits}}
  affine.for %i = 0 to 6 {
    %id = affine.load %ids[%i] : memref<6xi32>
    %row = arith.index_cast %id : i32 to index
    affine.for %j = 0 to 4 {
      %old = affine.load %out[%i, %j] : memref<6x4xf64>
      %x = memref.load %table[%row, %j] : memref<9x4xf64>
      %new = arith.addf %old, %x : f64
      affine.store %new, %out[%i, %j] : memref<6x4xf64>
    }
  }
  return
}
