// RUN: %opt %s --verify-diagnostics

func.func @too_few_subscripts(%a: memref<4x4xf32>) {
  // expected-error @+1 {{has 1 subscripts for memref<4x4xf32>, expected 2}}
  %v = affine.load %a[0] : memref<4x4xf32>
  return
}

// -----

func.func @too_many_subscripts(%a: memref<4xf32>, %v: f32) {
  // expected-error @+1 {{has 2 subscripts for memref<4xf32>, expected 1}}
  affine.store %v, %a[0, 1] : memref<4xf32>
  return
}

// -----

func.func @map_without_its_operand(%a: memref<4xf32>) {
  // expected-error @+1 {{has 0 operands for affine_map<(d0) -> (d0)>, expected 1}}
  %v = "affine.load"(%a) <{map = affine_map<(d0) -> (d0)>}> : (memref<4xf32>) -> f32
  return
}

// -----

func.func @product_of_dimensions(%a: memref<4xf32>, %i: index) {
  // expected-error @+1 {{non-affine expression: one side of '*' must be constant or symbolic}}
  %v = affine.load %a[%i * %i] : memref<4xf32>
  return
}

// -----

// expected-error @+1 {{the divisor is 0, expected a positive one}}
#map = affine_map<(i) -> (i floordiv 0)>

// -----

func.func @affine_step_zero() {
  // expected-error @+1 {{has the step 0, expected a positive one}}
  affine.for %i = 0 to 4 step 0 {}
  return
}

// -----

func.func @scf_step_zero(%n: index) {
  %zero = arith.constant 0 : index
  // expected-error @+1 {{has the step 0, expected a positive one}}
  scf.parallel (%i, %j) = (%n, %n) to (%n, %n) step (%n, %zero) {}
  return
}

// -----

func.func @parallel_step_zero() {
  // expected-error @+1 {{has the steps [0], expected positive ones}}
  affine.parallel (%i) = (0) to (4) step (0) {}
  return
}

// -----

func.func @forall_step_zero() {
  // expected-error @+1 {{has a step of 0 or less}}
  scf.forall (%i) = (0) to (4) step (0) {}
  return
}

// -----

func.func @yield_of_another_type(%x: f32, %n: i32) {
  %r = affine.for %i = 0 to 4 iter_args(%sum = %x) -> f32 {
    // expected-error @+1 {{yields (i32), expected (f32), the results of affine.for}}
    affine.yield %n : i32
  }
  return
}

// -----

func.func @yield_left_out(%x: f32) {
  // expected-error @+1 {{yields (), expected (f32)}}
  %r = affine.for %i = 0 to 4 iter_args(%sum = %x) -> f32 {}
  return
}

// -----

func.func @branch_yields_too_much(%c: i1, %x: f32) {
  scf.if %c {
    // expected-error @+1 {{yields (f32), expected ()}}
    scf.yield %x : f32
  }
  return
}

// -----

func.func @result_without_else(%x: f32) {
  // expected-error @+1 {{has a region of 0 blocks, expected one}}
  %r = affine.if affine_set<() : (0 == 0)>() -> f32 {
    affine.yield %x : f32
  }
  return
}

// -----

func.func @affine_yield_ends_a_function() {
  // expected-error @+1 {{is in func.func, expected affine.for}}
  affine.yield
}

// -----

func.func @result_without_reduction(%x: f32) {
  // expected-error @+1 {{expected a reduction for each of 1 results}}
  %r = affine.parallel (%i) = (0) to (4) -> f32 {
    affine.yield %x : f32
  }
  return
}

// -----

func.func @used_before_its_definition() {
  // expected-error @+1 {{uses %x before its definition}}
  %y = arith.negf %x : f32
  // expected-note @+1 {{it is defined here}}
  %x = arith.constant 1.0 : f32
  return
}

// -----

func.func @used_in_its_own_loop(%x: f32) {
  // expected-note @+1 {{it is defined here}}
  %r = affine.for %i = 0 to 4 iter_args(%sum = %x) -> f32 {
    // expected-error @+1 {{uses %r before its definition}}
    affine.yield %r : f32
  }
  return
}

// -----

func.func @defined_on_one_path(%c: i1) -> f32 {
  cf.cond_br %c, ^define, ^use
^define:
  // expected-note @+1 {{it is defined here}}
  %x = arith.constant 1.0 : f32
  cf.br ^use
^use:
  // expected-error @+1 {{does not dominate this use}}
  return %x : f32
}

// -----

// A block may come before the one that dominates it.
func.func @defined_further_down() -> f32 {
  cf.br ^define
^use:
  return %x : f32
^define:
  %x = arith.constant 1.0 : f32
  cf.br ^use
}

// -----

func.func @never_defined() {
  // expected-error @+1 {{%x is used but never defined}}
  %y = arith.negf %x : f32
  return
}

// -----

func.func @subview_of_another_size(%a: memref<8x8xf32>) {
  // expected-error @+1 {{expected the sizes [1, 4], less any 1s}}
  %v = memref.subview %a[0, 0] [1, 4] [1, 1] : memref<8x8xf32> to memref<2xf32>
  return
}

// -----

func.func @copy_of_another_shape(%a: memref<8xf32>, %b: memref<4xf32>) {
  // expected-error @+1 {{expected one shape and element type}}
  memref.copy %a, %b : memref<8xf32> to memref<4xf32>
  return
}

// -----

func.func @no_permutation(%a: memref<4x4xf32>) {
  // expected-error @+1 {{expected a permutation of 2}}
  %t = memref.transpose %a (i, j) -> (i, i) : memref<4x4xf32> to memref<4x4xf32>
  return
}

// -----

func.func @basis_too_short(%t: index) {
  // expected-error @+1 {{has 3 indices, expected 1 or one more for its basis}}
  %r:3 = affine.delinearize_index %t into (4) : index, index, index
  return
}

// -----

func.func @nothing_to_choose_from() {
  // expected-error @+1 {{expected at least one result}}
  %r = affine.max affine_map<() -> ()>()
  return
}

// -----

func.func @cast_without_index(%n: i32) {
  // expected-error @+1 {{expected an integer on one side and index on the other}}
  %r = arith.index_castui %n : i32 to i64
  return
}

// -----

func.func @contraction_sizes_differ(%a: memref<3x5xf32>, %x: memref<4xf32>, %y: memref<3xf32>) {
  // expected-error @+1 {{operand #1 has shape's dimension #0 to be 5, but found 4}}
  linalg.matvec ins(%a, %x : memref<3x5xf32>, memref<4xf32>) outs(%y : memref<3xf32>)
  return
}

// -----

// expected-error @+1 {{the location alias #missing is never defined}}
func.func private @f() loc(#missing)

// -----

// expected-error @+1 {{this constant has 1,000,000,000,000 elements, expected at most 134,217,728}}
memref.global @huge : memref<1000000x1000000xf32> = dense<1.0>

// -----

// expected-error @+1 {{expected an integer of at most 16,777,215 bits}}
#wide = 1 : i2147483648

// -----

func.func @prefetch_subscripts(%a: memref<4x4xf32>, %i: index) {
  // expected-error @+1 {{has 1 subscripts for memref<4x4xf32>, expected 2}}
  memref.prefetch %a[%i], read, locality<1>, data : memref<4x4xf32>
  return
}

// -----

func.func @prefetch_access(%a: memref<4xf32>) {
  // expected-error @+1 {{Expected one of 'read', 'write'}}
  affine.prefetch %a[0], peek, locality<1>, data : memref<4xf32>
  return
}

// -----

func.func @empty_basis_size(%i: index) {
  // expected-error @+1 {{has a size of 0 or less in its basis}}
  %t = affine.linearize_index [%i, %i] by (4, 0) : index
  return
}

// -----

func.func @reshape_of_a_scalar(%x: f32, %shape: memref<1xindex>) {
  // expected-error @+1 {{Unexpected attribute f32}}
  %r = memref.reshape %x(%shape) : (f32, memref<1xindex>) -> memref<1xf32>
  return
}

// -----

func.func @unknown_atomic(%a: memref<f32>, %x: f32) {
  // expected-error @+1 {{found 'subf', expected addf}}
  %old = memref.atomic_rmw subf %x, %a[] : (f32, memref<f32>) -> f32
  return
}

// -----

func.func @remainder_of_integers(%n: i32) {
  // expected-error @+1 {{i32}}
  %r = arith.remf %n, %n : i32
  return
}

// -----

func.func @index_op_on_integers(%n: i32) {
  // expected-error @+1 {{i32}}
  %r = index.add %n, %n
  return
}

// -----

func.func @shape_cast_loses_elements(%v: vector<4x8xf32>) {
  // expected-error @+1 {{has 16 elements in its result, expected 32}}
  %r = vector.shape_cast %v : vector<4x8xf32> to vector<16xf32>
  return
}

// -----

func.func @slice_outside_forall(%t: tensor<4xf32>) {
  // expected-error @+1 {{scf.forall.in_parallel}}
  tensor.parallel_insert_slice %t into %t[0] [4] [1] : tensor<4xf32> into tensor<4xf32>
  return
}

// -----

func.func @in_parallel_outside_forall() {
  // expected-error @+1 {{expected to end an scf.forall}}
  scf.forall.in_parallel {}
}

// -----

func.func @contract_without_maps(%a: memref<4xf32>) {
  // expected-error @+1 {{expected three affine maps}}
  linalg.contract ins(%a, %a : memref<4xf32>, memref<4xf32>) outs(%a : memref<4xf32>)
  return
}

// -----

func.func @unknown_dimension() {
  // expected-error @+1 {{x`, `y`}}
  %t = gpu.thread_id w
  return
}

// -----

func.func @condition_from_the_branch() {
  // expected-error @+1 {{this op uses a value that only its own region defines}}
  scf.if %true {
    %true = arith.constant true
  }
  return
}

// -----

func.func @index_too_wide(%p: !llvm.ptr) {
  // expected-error @+1 {{has a constant index of 32 bits or more}}
  %q = llvm.getelementptr %p[2147483648] : (!llvm.ptr) -> !llvm.ptr, f32
  return
}

// -----

func.func @copy_without_outs(%a: memref<8xf32>) {
  // expected-error @+1 {{expected 1 input and one output}}
  linalg.copy ins(%a : memref<8xf32>)
  return
}

// -----

func.func @size_too_wide(%m: memref<8xf32>) {
  // expected-error @+1 {{has 0 operands for static_output_shape, expected 1}}
  %r = memref.expand_shape %m [[0, 1]] output_shape [9223372036854775808, 2]
    : memref<8xf32> into memref<4x2xf32>
  return
}

// -----

!image = memref<1x1x1x1xf32>
func.func @three_strides(%x: !image) {
  // expected-error @+1 {{expected 2 integers}}
  linalg.conv_2d_nchw_fchw {strides = dense<1> : vector<3xi64>}
    ins(%x, %x : !image, !image) outs(%x : !image)
  return
}

// -----

func.func @own_fault_comes_before_the_missing_return(%t: tensor<4xf32>) {
  // expected-error @+1 {{has 0 subscripts for tensor<4xf32>, expected 1}}
  %v = tensor.extract %t[] : tensor<4xf32>
}

// -----

func.func @insertion_into_no_shared_output(%t: tensor<4xf32>) {
  %r = scf.forall (%i) in (4) shared_outs(%out = %t) -> tensor<4xf32> {
    scf.forall.in_parallel {
      // expected-error @+1 {{not among its scf.forall's shared_outs}}
      tensor.parallel_insert_slice %t into %t[0] [4] [1] : tensor<4xf32> into tensor<4xf32>
    }
  }
  return
}

// -----

func.func @misspelt_cast(%a: memref<4xi8>, %b: memref<4xi32>) {
  // expected-error @+1 {{found 'unsigned', expected cast_signed or cast_unsigned}}
  linalg.copy {cast = #linalg.type_fn<unsigned>} ins(%a : memref<4xi8>) outs(%b : memref<4xi32>)
  return
}
