// RUN: %opt %s -p xdna-fold-widening | filecheck %s

// CHECK-LABEL: @cleared
// CHECK-NEXT: arith.constant
// CHECK-NEXT: linalg.fill
// CHECK-NEXT: linalg.matmul ins(%a, %b
// CHECK-NEXT: return
#same = affine_map<(i, j) -> (i, j)>
func.func @cleared(%a: memref<8x4xbf16>, %b: memref<4x2xbf16>, %c: memref<8x2xf32>) {
  %wide = memref.alloc() : memref<8x4xf32>
  linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%a : memref<8x4xbf16>) outs(%wide : memref<8x4xf32>) {
  ^bb0(%in: bf16, %out: f32):
    %cast = arith.extf %in : bf16 to f32
    linalg.yield %cast : f32
  }
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : memref<8x2xf32>)
  linalg.matmul ins(%wide, %b : memref<8x4xf32>, memref<4x2xbf16>) outs(%c : memref<8x2xf32>)
  memref.dealloc %wide : memref<8x4xf32>
  return
}

// -----

// CHECK-LABEL: @transposes
// CHECK-NEXT: %[[VIEW:.*]] = memref.reinterpret_cast %a {{.*}} sizes: [8, 4], strides: [1, 8]
// CHECK-NEXT: linalg.matmul ins(%[[VIEW]], %b
#swap = affine_map<(i, j) -> (j, i)>
#same = affine_map<(i, j) -> (i, j)>
func.func @transposes(%a: memref<4x8xbf16>, %b: memref<4x2xbf16>, %c: memref<8x2xf32>) {
  %wide = memref.alloc() : memref<8x4xf32>
  linalg.generic {indexing_maps = [#swap, #same], iterator_types = ["parallel", "parallel"]}
      ins(%a : memref<4x8xbf16>) outs(%wide : memref<8x4xf32>) {
  ^bb0(%in: bf16, %out: f32):
    %cast = arith.extf %in : bf16 to f32
    linalg.yield %cast : f32
  }
  linalg.matmul ins(%wide, %b : memref<8x4xf32>, memref<4x2xbf16>) outs(%c : memref<8x2xf32>)
  return
}

// -----

// CHECK-LABEL: @has_another_reader
// CHECK:      arith.extf
// CHECK:      linalg.matmul ins(%a, %b
#same = affine_map<(i, j) -> (i, j)>
func.func @has_another_reader(%a: memref<8x4xbf16>, %b: memref<4x2xbf16>, %c: memref<8x2xf32>) {
  %wide = memref.alloc() : memref<8x4xf32>
  linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%a : memref<8x4xbf16>) outs(%wide : memref<8x4xf32>) {
  ^bb0(%in: bf16, %out: f32):
    %cast = arith.extf %in : bf16 to f32
    linalg.yield %cast : f32
  }
  %d = memref.alloc() : memref<8x4xf32>
  linalg.add ins(%wide, %wide : memref<8x4xf32>, memref<8x4xf32>) outs(%d : memref<8x4xf32>)
  linalg.matmul ins(%wide, %b : memref<8x4xf32>, memref<4x2xbf16>) outs(%c : memref<8x2xf32>)
  return
}

// -----

// CHECK-LABEL: @source_changes
// CHECK:      linalg.matmul ins(%wide, %b
#same = affine_map<(i, j) -> (i, j)>
func.func @source_changes(%a: memref<8x4xbf16>, %b: memref<4x2xbf16>, %c: memref<8x2xf32>) {
  %wide = memref.alloc() : memref<8x4xf32>
  linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%a : memref<8x4xbf16>) outs(%wide : memref<8x4xf32>) {
  ^bb0(%in: bf16, %out: f32):
    %cast = arith.extf %in : bf16 to f32
    linalg.yield %cast : f32
  }
  %zero = arith.constant 0.0 : bf16
  linalg.fill ins(%zero : bf16) outs(%a : memref<8x4xbf16>)
  linalg.matmul ins(%wide, %b : memref<8x4xf32>, memref<4x2xbf16>) outs(%c : memref<8x2xf32>)
  return
}
