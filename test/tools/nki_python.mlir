// RUN: %opt %s -t nki-python --verify-diagnostics | filecheck %s

// CHECK: import nki.language as nl
// CHECK: @nki.jit
// CHECK-NEXT: def lambda_(in_, n):
// CHECK-NEXT: assert in_.shape == (512, 64)  # of float32
func.func @lambda(%in: memref<512x64xf32>, %n: index) {
  %zero = arith.constant 0 : index
  %two = arith.constant 2 : index
  // CHECK: for row in range(0, 512, 128):
  affine.for %row = 0 to 512 step 128 {
    // CHECK-NEXT: t_x = nl.ndarray((128, 64), dtype=nl.bfloat16, buffer=nl.sbuf)
    %t.x = memref.alloc() : memref<128x64xbf16, "sbuf">
    %rows = memref.subview %in[%row, 0] [128, 64] [1, 1]
      : memref<512x64xf32> to memref<128x64xf32, strided<[64, 1], offset: ?>>
    // CHECK-NEXT: if row >= 256:
    // CHECK-NEXT: nisa.memset(dst=t_x, value=float("-inf"), engine=nisa.engine.vector)
    // CHECK-NEXT: else:
    // CHECK-NEXT: nisa.dma_copy(dst=t_x, src=in_[nl.ds(row, 128), :])
    affine.if affine_set<(i) : (i - 256 >= 0)>(%row) {
      nki.memset dst(%t.x) {value = 0xFF800000 : f32, engine = "vector"}
    } else {
      nki.dma_copy dst(%t.x) src(%rows)
    }
    // CHECK-NEXT: last = min(n, 2)
    // CHECK-NEXT: for i in range(0, last, 2):
    %last = affine.min affine_map<()[n] -> (n, 2)>()[%n]
    scf.for %i = %zero to %last step %two {
      // CHECK-NEXT: nisa.dma_copy(dst=in_.ap({{\[\[}}1, 128], [128, 64]], offset=-(i // 2) + 9), src=t_x)
      %flipped = nki.ap %in [[1, 128], [128, 64]] offset(9 - %i floordiv 2)
        : memref<512x64xf32> to memref<128x64xf32>
      nki.dma_copy dst(%flipped) src(%t.x)
    }
  }
  // CHECK-NEXT: return in_
  return
}

// -----

// CHECK: def x{{_+}}import{{_+}}os(
func.func @"x(): \0Aimport\22; os"() {
  return
}

// -----

func.func @scalar_code(%x: memref<4xf32>, %i: index) -> f32 {
  // expected-error @+1 {{'memref.load' op has no form in NKI}}
  %value = memref.load %x[%i] : memref<4xf32>
  return %value : f32
}

// -----

// expected-error @+1 {{takes %tile in SBUF, expected a kernel's arguments in HBM}}
func.func @tile_argument(%tile: memref<128x4xf32, "sbuf">) {
  return
}
