// RUN: %opt %s -p 'convert-linalg-to-nki{operands=mxfp8}' --verify-diagnostics | filecheck %s

// M is padded to an even size, and the 75 rows of K to three quadrants.
// CHECK:     tilewright.arch = "trn3"
// CHECK-DAG: memref.alloc() : memref<96x1x34xvector<4xf8E4M3FN>, "sbuf">
// CHECK-DAG: memref.alloc() : memref<68x1x34xf8E8M0FNU, "sbuf">
// CHECK-DAG: nki.memset
// CHECK-DAG: nki.quantize_mx
// CHECK:     nki.nc_matmul_mx
// CHECK-NOT: linalg
func.func @ragged(%a: memref<33x300xf32>, %b: memref<300x33xf32>, %c: memref<33x33xf32>) {
  // expected-remark @+1 {{operands are rounded from f32 to MXFP8 (E4M3)}}
  linalg.matmul ins(%a, %b : memref<33x300xf32>, memref<300x33xf32>) outs(%c : memref<33x33xf32>)
  return
}

// -----

module attributes {tilewright.arch = "trn2"} {
  func.func @too_old(%a: memref<8x8xf32>, %b: memref<8x8xf32>, %c: memref<8x8xf32>) {
    // expected-error @+1 {{has operands=mxfp8, which needs trn3, but the architecture is trn2}}
    linalg.matmul ins(%a, %b : memref<8x8xf32>, memref<8x8xf32>) outs(%c : memref<8x8xf32>)
    return
  }
}
