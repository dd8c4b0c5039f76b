// RUN: %opt %s | %generic | %opt | filecheck %s

// CHECK-LABEL: @parallel
func.func @parallel(%a: memref<8xf32>, %lo: index, %hi: index, %zero: f32, %c: i1) {
  // CHECK: scf.parallel (%i) = (%lo) to (%hi) step (%hi) init (%zero, %zero) -> (f32, f32) {
  %r:2 = scf.parallel (%i) = (%lo) to (%hi) step (%hi) init (%zero, %zero) -> (f32, f32) {
    %v = memref.load %a[%i] : memref<8xf32>
    // CHECK: scf.reduce(%v, %v : f32, f32) {
    // CHECK: }, {
    scf.reduce(%v, %v : f32, f32) {
    ^bb0(%x: f32, %y: f32):
      %sum = arith.addf %x, %y : f32
      scf.reduce.return %sum : f32
    }, {
    ^bb0(%x: f32, %y: f32):
      scf.reduce.return %y : f32
    }
  }
  // CHECK: scf.parallel (%j, %k) = (%lo, %lo) to (%hi, %hi) step (%hi, %hi) {
  // CHECK-NEXT: } {tag}
  scf.parallel (%j, %k) = (%lo, %lo) to (%hi, %hi) step (%hi, %hi) {
  } {tag}
  // CHECK: scf.if %c -> (f32) {
  %s = scf.if %c -> f32 {
    scf.yield %r#0 : f32
  } else {
    scf.yield %r#1 : f32
  }
  // CHECK: scf.for %n = %lo to %hi step %hi iter_args(%total = %s) -> (f32) {
  %t = scf.for %n = %lo to %hi step %hi iter_args(%total = %s) -> f32 {
    scf.yield %total : f32
  }
  return
}

// CHECK-LABEL: @forall
func.func @forall(%t: tensor<8xf32>, %part: tensor<1xf32>, %n: index) {
  // CHECK: scf.forall (%k, %l) in (%n, 4) {
  // CHECK-NEXT: }
  scf.forall (%k, %l) in (%n, 4) {}
  // CHECK: scf.forall (%i, %j) = (1, %n) to (8, 9) step (2, 1) shared_outs(%out = %t) -> (tensor<8xf32>) {
  // CHECK-NEXT: scf.forall.in_parallel {
  // CHECK-NEXT: tensor.parallel_insert_slice %part into %out[%i] [1] [1] : tensor<1xf32> into tensor<8xf32>
  // CHECK: } {mapping = [#gpu.block<x>, #gpu.block<y>]}
  %r = scf.forall (%i, %j) = (1, %n) to (8, 9) step (2, 1) shared_outs(%out = %t) -> tensor<8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%i] [1] [1] : tensor<1xf32> into tensor<8xf32>
    }
  } {mapping = [#gpu.block<x>, #gpu.block<y>]}
  return
}

// CHECK-LABEL: @no_arguments
func.func @no_arguments(%again: i1) {
  // CHECK-NEXT: scf.while () : () -> ()
  scf.while : () -> () {
    scf.condition(%again)
  } do {
    // CHECK: scf.execute_region no_inline {
    scf.execute_region no_inline {
      scf.yield
    }
    scf.yield
  }
  return
}
