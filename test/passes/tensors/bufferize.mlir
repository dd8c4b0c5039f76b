// RUN: tilewright-opt %s --split-input-file --verify-diagnostics -p bufferize | filecheck %s

// The sum is written in place, and the weights are read through a view.
// CHECK-LABEL: @linear(%x: memref<4x6xf32>, %w: memref<8x6xf32>) -> memref<4x8xf32>
// CHECK:      %[[WT:.*]] = memref.transpose %w
// CHECK:      %[[Y:.*]] = memref.alloc()
// CHECK-NEXT: linalg.fill {{.*}} outs(%[[Y]]
// CHECK-NEXT: linalg.matmul ins(%x, %[[WT]] {{.*}} outs(%[[Y]]
// CHECK-NEXT: linalg.matmul ins(%x, %[[WT]] {{.*}} outs(%[[Y]]
// CHECK-NEXT: return %[[Y]]
func.func @linear(%x: tensor<4x6xf32>, %w: tensor<8x6xf32>) -> tensor<4x8xf32> {
  %e = tensor.empty() : tensor<6x8xf32>
  %t = linalg.transpose ins(%w : tensor<8x6xf32>) outs(%e : tensor<6x8xf32>) permutation = [1, 0]
  %zero = arith.constant dense<0.0> : tensor<4x8xf32>
  %y = linalg.matmul ins(%x, %t : tensor<4x6xf32>, tensor<6x8xf32>) outs(%zero : tensor<4x8xf32>) -> tensor<4x8xf32>
  %z = linalg.matmul ins(%x, %t : tensor<4x6xf32>, tensor<6x8xf32>) outs(%y : tensor<4x8xf32>) -> tensor<4x8xf32>
  return %z : tensor<4x8xf32>
}

// -----

// An argument is never written.
// CHECK-LABEL: @onto_argument
// CHECK:      %[[COPY:.*]] = memref.alloc()
// CHECK-NEXT: linalg.copy ins(%c {{.*}} outs(%[[COPY]]
// CHECK-NEXT: linalg.matmul {{.*}} outs(%[[COPY]]
func.func @onto_argument(%c: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %y = linalg.matmul ins(%c, %c : tensor<4x4xf32>, tensor<4x4xf32>) outs(%c : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @carried_by_a_loop(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %y = scf.for %i = %n to %n step %n iter_args(%t = %x) -> tensor<4xf32> {
    // expected-error @+1 {{convert it with: mlir-opt --one-shot-bufferize}}
    scf.yield %t : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @recursive(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{is recursive}}
  %y = func.call @recursive(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @tosa(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{mlir-opt --pass-pipeline='builtin.module(func.func(tosa-to-linalg-named}}
  %y = tosa.erf %x : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @reshape_that_loses_elements(%x: tensor<4x6xf32>) -> tensor<5x5xf32> {
  // expected-error @+1 {{'stablehlo.reshape' op gives 25 elements, expected 24}}
  %y = stablehlo.reshape %x : (tensor<4x6xf32>) -> tensor<5x5xf32>
  return %y : tensor<5x5xf32>
}

// -----

func.func @in_a_later_block(%x: tensor<4xf32>) -> tensor<4xf32> {
  cf.br ^next
^next:
  // expected-error @+1 {{expected them in the first block; convert it with: mlir-opt}}
  return %x : tensor<4xf32>
}

// -----

func.func @unread(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'stablehlo.cholesky' is not among the ops that Tilewright reads}}
  %y = stablehlo.cholesky %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @argmax(%x: tensor<4xf32>, %i: tensor<4xi32>, %a: tensor<f32>, %b: tensor<i32>) {
  // expected-error @+1 {{found a reduction of several tensors, expected one}}
  %y:2 = stablehlo.reduce(%x init: %a), (%i init: %b) across dimensions = [0] : (tensor<4xf32>, tensor<4xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
   reducer(%p: tensor<f32>, %q: tensor<f32>) (%r: tensor<i32>, %s: tensor<i32>) {
    stablehlo.return %p, %r : tensor<f32>, tensor<i32>
  }
  return
}

// -----

func.func @winograd_tile(%w: tensor<2x5x5x3xf32>, %out: tensor<4x4x3x2xf32>) {
  // expected-error @+1 {{has tiles of 5, expected 1 or 3}}
  %0 = linalg.winograd_filter_transform m(2) r(3) ins(%w : tensor<2x5x5x3xf32>) outs(%out : tensor<4x4x3x2xf32>) -> tensor<4x4x3x2xf32>
  return
}

// -----

func.func @winograd_size(%w: tensor<2x3x3x3xf32>, %out: tensor<8x8x3x2xf32>) {
  // expected-error @+1 {{found F_6_3, expected one of F_2_3, F_4_3, F_2_5}}
  %0 = linalg.winograd_filter_transform fmr(F_6_3) ins(%w : tensor<2x3x3x3xf32>) outs(%out : tensor<8x8x3x2xf32>) -> tensor<8x8x3x2xf32>
  return
}

// -----

func.func @operand_of_another_shape(%x: tensor<4xi32>) -> tensor<f32> {
  // expected-error @+1 {{has tensor<4xi32>, expected the shape of tensor<f32>}}
  %y = stablehlo.convert %x : (tensor<4xi32>) -> tensor<f32>
  return %y : tensor<f32>
}

// -----

func.func @not_for_mlir_opt_either(%x: tensor<4xf32>) -> tensor<4xi32> {
  // expected-error @+1 {{cannot be bufferized here; write it as a linalg.generic or a loop}}
  %y = tensor.bitcast %x : tensor<4xf32> to tensor<4xi32>
  return %y : tensor<4xi32>
}
