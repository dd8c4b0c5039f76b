// RUN: tilewright-opt %s --split-input-file --verify-diagnostics -p lower-to-nki | filecheck %s

// A row is loaded once. The exponentials and their sum are one instruction.
// CHECK-LABEL: @softmax
// CHECK:     nki.dma_copy
// CHECK-NOT: nki.dma_copy
// CHECK:     nki.tensor_reduce {{.*}}"maximum"
// CHECK:     nki.activation {{.*}}reduce_res{{.*}}"exp"
// CHECK:     nki.reciprocal
// CHECK:     nki.dma_copy
// CHECK-NOT: nki.dma_copy
func.func @softmax(%x: tensor<256x300xf32>) -> tensor<256x300xf32> {
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %m = stablehlo.reduce(%x init: %low) applies stablehlo.maximum across dimensions = [1] : (tensor<256x300xf32>, tensor<f32>) -> tensor<256xf32>
  %ms = stablehlo.broadcast_in_dim %m, dims = [0] : (tensor<256xf32>) -> tensor<256x300xf32>
  %d = stablehlo.subtract %x, %ms : tensor<256x300xf32>
  %e = stablehlo.exponential %d : tensor<256x300xf32>
  %s = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<256x300xf32>, tensor<f32>) -> tensor<256xf32>
  %ss = stablehlo.broadcast_in_dim %s, dims = [0] : (tensor<256xf32>) -> tensor<256x300xf32>
  %y = stablehlo.divide %e, %ss : tensor<256x300xf32>
  return %y : tensor<256x300xf32>
}

// -----

// The casts and the transpose fold into the product, and SiLU is one activation. The
// instruction before it makes a NaN of minus infinity.
// CHECK-LABEL: @silu_linear
// CHECK:     nki.nc_matmul {{.*}}xbf16
// CHECK-NOT: nki.tensor_{{tensor|scalar}}
// CHECK:     nki.scalar_tensor_tensor {{.*}}"greater"
// CHECK-NOT: nki.tensor
// CHECK:     nki.activation {{.*}}"silu"
// CHECK-NOT: nki.tensor
// CHECK:     return
func.func @silu_linear(%x: tensor<2x32x64xbf16>, %w: tensor<96x64xbf16>) -> tensor<2x32x96xf32> {
  %one = stablehlo.constant dense<1.0> : tensor<2x32x96xf32>
  %a = stablehlo.convert %x : (tensor<2x32x64xbf16>) -> tensor<2x32x64xf32>
  %t = stablehlo.transpose %w, dims = [1, 0] : (tensor<96x64xbf16>) -> tensor<64x96xbf16>
  %b = stablehlo.convert %t : (tensor<64x96xbf16>) -> tensor<64x96xf32>
  %p = stablehlo.dot_general %a, %b, contracting_dims = [2] x [0] : (tensor<2x32x64xf32>, tensor<64x96xf32>) -> tensor<2x32x96xf32>
  %n = stablehlo.negate %p : tensor<2x32x96xf32>
  %e = stablehlo.exponential %n : tensor<2x32x96xf32>
  %d = stablehlo.add %one, %e : tensor<2x32x96xf32>
  %y = stablehlo.divide %p, %d : tensor<2x32x96xf32>
  return %y : tensor<2x32x96xf32>
}

// -----

// CHECK-LABEL: @generic_product
// CHECK: nki.nc_matmul
func.func @generic_product(%a: memref<4x8xf32>, %x: memref<8xf32>, %y: memref<4xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
                  iterator_types = ["parallel", "reduction"]}
      ins(%a, %x : memref<4x8xf32>, memref<8xf32>) outs(%y : memref<4xf32>) {
  ^bb0(%p: f32, %q: f32, %old: f32):
    %new = math.fma %p, %q, %old : f32
    linalg.yield %new : f32
  }
  return
}

// -----

func.func @f64_step(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // expected-remark @+1 {{this op's f64 steps, and any that are fused with it, run in f32}}
  %d = stablehlo.convert %x : (tensor<4x8xf32>) -> tensor<4x8xf64>
  %s = stablehlo.multiply %d, %d : tensor<4x8xf64>
  %y = stablehlo.convert %s : (tensor<4x8xf64>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// -----

func.func @f64_result(%x: tensor<4x8xf32>) -> tensor<4x8xf64> {
  // expected-remark @+1 {{stays on the host: %d holds f64, expected floats of at most 32 bits}}
  %d = stablehlo.convert %x : (tensor<4x8xf32>) -> tensor<4x8xf64>
  return %d : tensor<4x8xf64>
}

// -----

func.func @large_integers() -> tensor<5000xf32> {
  // expected-remark @+1 {{stays on the host: its integers may pass 2^24}}
  %i = stablehlo.iota dim = 0 : tensor<5000xi32>
  // expected-remark @+1 {{stays on the host}}
  %s = stablehlo.multiply %i, %i : tensor<5000xi32>
  // expected-remark @+1 {{stays on the host}}
  %y = stablehlo.convert %s : (tensor<5000xi32>) -> tensor<5000xf32>
  return %y : tensor<5000xf32>
}

// -----

func.func @narrowing_algorithm(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{has an algorithm that takes f32 as bf16, expected operands of that type}}
  %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32> : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
