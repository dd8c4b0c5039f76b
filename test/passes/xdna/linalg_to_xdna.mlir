// RUN: %opt %s -p convert-linalg-to-xdna --verify-diagnostics | filecheck %s

// The fill, the float32 buffer and the rounding all become the kernel.
// CHECK:      tilewright.arch = "xdna2"
// CHECK-NEXT: @fused
// CHECK-NEXT: xdna.kernel ins(%a, %b : {{.*}}) outs(%c : memref<8x8xbf16>) zeroed {
// CHECK:      %[[EVEN:.*]] = xdna.mov 12 : crrnd
// CHECK:      %[[HIGH:.*]] = xdna.vld [%in1, 64] : x
// CHECK-NEXT: %[[LOW:.*]], %{{.*}} = xdna.vld [%in1], 128 : x
// CHECK-NEXT: xdna.vshuffle %[[LOW]], %[[HIGH]]
// CHECK:      %[[WIDE:.*]] = xdna.vmul.f
// CHECK-NEXT: %[[B:.*]] = xdna.vconv.bfp16ebs8.fp32 %[[WIDE]] round %[[EVEN]]
// CHECK:      %[[A:.*]] = xdna.vconv.bfp16ebs8.fp32
// CHECK-NEXT: %[[NOTHING:.*]] = xdna.undef
// CHECK-NEXT: %[[SUMS:.*]] = xdna.vmac.f %[[NOTHING]], %[[A]], %[[B]]
// CHECK:      xdna.vmac.f %[[SUMS]]
// CHECK:      xdna.vst.conv.bf16.fp32 %{{.*}}, [%out] round %[[EVEN]]
// CHECK-NEXT: }
// CHECK-NEXT: return
#same = affine_map<(i, j) -> (i, j)>
func.func @fused(%a: memref<8x16xbf16>, %b: memref<16x8xbf16>, %c: memref<8x8xbf16>) {
  %zero = arith.constant 0.0 : f32
  %t = memref.alloc() : memref<8x8xf32>
  linalg.fill ins(%zero : f32) outs(%t : memref<8x8xf32>)
  linalg.matmul ins(%a, %b : memref<8x16xbf16>, memref<16x8xbf16>) outs(%t : memref<8x8xf32>)
  linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%t : memref<8x8xf32>) outs(%c : memref<8x8xbf16>) {
  ^bb0(%sum: f32, %old: bf16):
    %rounded = arith.truncf %sum : f32 to bf16
    linalg.yield %rounded : bf16
  }
  memref.dealloc %t : memref<8x8xf32>
  return
}

// -----

// A step that no immediate holds is taken from an m register.
// CHECK-LABEL: @accumulates
// CHECK:      linalg.fill
// CHECK-NEXT: xdna.kernel ins({{.*}}) outs(%c : memref<16x8xf32>) {
// CHECK:      %[[DOWN:.*]] = xdna.mov 512 : m
// CHECK:      xdna.vlda.conv.fp32.bf16 [%in0], %[[DOWN]]
// CHECK:      xdna.vld [%{{.*}}, 192] : bm
// CHECK:      xdna.vst %{{.*}}, [%out], 256
func.func @accumulates(%a: memref<16x32xbf16>, %b: memref<32x8xbf16>, %c: memref<16x8xf32>) {
  %one = arith.constant 1.0 : f32
  // expected-remark @+1 {{this linalg.fill stays on the host}}
  linalg.fill ins(%one : f32) outs(%c : memref<16x8xf32>)
  linalg.matmul ins(%a, %b : memref<16x32xbf16>, memref<32x8xbf16>) outs(%c : memref<16x8xf32>)
  return
}

// -----

// CHECK-LABEL: @batch
// CHECK:      scf.for %[[I:.*]] = %
// CHECK-NEXT:   memref.subview %a[%[[I]], 0, 0] [1, 8, 8]
// CHECK:        xdna.kernel
func.func @batch(%a: memref<2x8x8xbf16>, %c: memref<2x8x8xbf16>) {
  linalg.batch_matmul ins(%a, %a : memref<2x8x8xbf16>, memref<2x8x8xbf16>) outs(%c : memref<2x8x8xbf16>)
  return
}

// -----

func.func @too_large(%a: memref<128x128xbf16>, %c: memref<128x128xbf16>) {
  // expected-error @+1 {{needs 98,304 bytes of L1 for M x N x K = 128x128x128, expected at most 65,536}}
  linalg.matmul ins(%a, %a : memref<128x128xbf16>, memref<128x128xbf16>) outs(%c : memref<128x128xbf16>)
  return
}

// -----

func.func @single_precision(%a: memref<8x8xf32>, %c: memref<8x8xf32>) {
  // expected-error @+1 {{multiplies f32 by f32, expected bf16 for XDNA2}}
  linalg.matmul ins(%a, %a : memref<8x8xf32>, memref<8x8xf32>) outs(%c : memref<8x8xf32>)
  return
}

// -----

func.func @double_output(%a: memref<8x8xbf16>, %c: memref<8x8xf64>) {
  // expected-error @+1 {{writes f64, expected bf16 or f32 for XDNA2}}
  linalg.matmul ins(%a, %a : memref<8x8xbf16>, memref<8x8xbf16>) outs(%c : memref<8x8xf64>)
  return
}

// -----

func.func @dynamic(%a: memref<?x?xbf16>, %c: memref<?x?xbf16>) {
  // expected-error @+1 {{which is known only at run time}}
  linalg.matmul ins(%a, %a : memref<?x?xbf16>, memref<?x?xbf16>) outs(%c : memref<?x?xbf16>)
  return
}

// -----

func.func @vector(%a: memref<8x8xbf16>, %x: memref<8xbf16>, %y: memref<8xbf16>) {
  // expected-error @+1 {{is no product of two matrices}}
  linalg.matvec ins(%a, %x : memref<8x8xbf16>, memref<8xbf16>) outs(%y : memref<8xbf16>)
  return
}

// -----

// expected-warning @+1 {{there is no matrix product to run on XDNA2}}
module {}
