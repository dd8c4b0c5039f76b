// RUN: %opt %s | %generic | %opt | filecheck %s

// RUN: %generic %s | filecheck %s --check-prefix=BODY

// CHECK-LABEL: @matmuls
func.func @matmuls(%a: memref<8x4xbf16>, %b: memref<8x3xbf16>, %c: memref<4x3xf32>,
                   %bytes: memref<4x4xi8>, %sums: memref<4x4xi32>, %t: tensor<4x4xf32>) {
  // CHECK-NEXT: linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d0)>, affine_map<(d0, d1, d2) -> (d2, d1)>, affine_map<(d0, d1, d2) -> (d0, d1)>] {tag} ins(%a, %b :
  // BODY: "linalg.matmul"
  // BODY-COUNT-2: "arith.extf"
  // BODY-NEXT: "arith.mulf"
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>,
                                 affine_map<(m, n, k) -> (m, n)>] {tag}
    ins(%a, %b : memref<8x4xbf16>, memref<8x3xbf16>) outs(%c : memref<4x3xf32>)
  // CHECK-NEXT: linalg.matmul {cast = #linalg.type_fn<cast_unsigned>} ins(
  // BODY: "linalg.matmul"
  // BODY-COUNT-2: "arith.extui"
  linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
    ins(%bytes, %bytes : memref<4x4xi8>, memref<4x4xi8>) outs(%sums : memref<4x4xi32>)
  // CHECK-NEXT: linalg.matmul ins(%t, %t : tensor<4x4xf32>, tensor<4x4xf32>) outs(%t : tensor<4x4xf32>) -> tensor<4x4xf32>
  %r = linalg.matmul ins(%t, %t : tensor<4x4xf32>, tensor<4x4xf32>) outs(%t : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK-NEXT: linalg.contract indexing_maps = [
  linalg.contract indexing_maps = [affine_map<(k, m, n) -> (k, m)>, affine_map<(k, m, n) -> (k, n)>,
                                   affine_map<(k, m, n) -> (m, n)>]
    ins(%a, %b : memref<8x4xbf16>, memref<8x3xbf16>) outs(%c : memref<4x3xf32>)
  return
}

// CHECK-LABEL: @named
func.func @named(%s: memref<f32>, %k: memref<5xf32>, %m: memref<3xf32>, %n: memref<4xf32>,
    %mk: memref<3x5xf32>, %kn: memref<5x4xf32>, %mn: memref<3x4xf32>, %bk: memref<2x5xf32>,
    %bm: memref<2x3xf32>, %bn: memref<2x4xf32>, %bmk: memref<2x3x5xf32>, %bkn: memref<2x5x4xf32>,
    %bmn: memref<2x3x4xf32>, %any: memref<?x?x?x?xf32>, %any5: memref<?x?x?x?x?xf32>,
    %d: memref<?x?x?xf32>) {
  // CHECK-NEXT: linalg.dot ins(%k, %k :
  linalg.dot ins(%k, %k : memref<5xf32>, memref<5xf32>) outs(%s : memref<f32>)
  // CHECK-NEXT: linalg.matvec ins(%mk, %k :
  linalg.matvec ins(%mk, %k : memref<3x5xf32>, memref<5xf32>) outs(%m : memref<3xf32>)
  // CHECK-NEXT: linalg.vecmat ins(%k, %kn :
  linalg.vecmat ins(%k, %kn : memref<5xf32>, memref<5x4xf32>) outs(%n : memref<4xf32>)
  // CHECK-NEXT: linalg.batch_matvec ins(%bmk, %bk :
  linalg.batch_matvec ins(%bmk, %bk : memref<2x3x5xf32>, memref<2x5xf32>) outs(%bm : memref<2x3xf32>)
  // CHECK-NEXT: linalg.batch_vecmat ins(%bk, %bkn :
  linalg.batch_vecmat ins(%bk, %bkn : memref<2x5xf32>, memref<2x5x4xf32>) outs(%bn : memref<2x4xf32>)
  // CHECK-NEXT: linalg.batch_matmul ins(%bmk, %bkn :
  linalg.batch_matmul ins(%bmk, %bkn : memref<2x3x5xf32>, memref<2x5x4xf32>) outs(%bmn : memref<2x3x4xf32>)
  // CHECK-NEXT: linalg.batch_reduce_matmul ins(%bmk, %bkn :
  linalg.batch_reduce_matmul ins(%bmk, %bkn : memref<2x3x5xf32>, memref<2x5x4xf32>) outs(%mn : memref<3x4xf32>)
  // CHECK-NEXT: linalg.mmt4d ins(%any, %any :
  linalg.mmt4d ins(%any, %any : memref<?x?x?x?xf32>, memref<?x?x?x?xf32>) outs(%any : memref<?x?x?x?xf32>)
  // CHECK-NEXT: linalg.batch_mmt4d ins(%any5, %any5 :
  linalg.batch_mmt4d ins(%any5, %any5 : memref<?x?x?x?x?xf32>, memref<?x?x?x?x?xf32>) outs(%any5 : memref<?x?x?x?x?xf32>)
  // CHECK-NEXT: linalg.conv_1d ins(%k, %m :
  linalg.conv_1d ins(%k, %m : memref<5xf32>, memref<3xf32>) outs(%m : memref<3xf32>)
  // CHECK-NEXT: linalg.conv_2d ins(%mk, %bm :
  linalg.conv_2d ins(%mk, %bm : memref<3x5xf32>, memref<2x3xf32>) outs(%bm : memref<2x3xf32>)
  // CHECK-NEXT: linalg.conv_3d ins(
  linalg.conv_3d ins(%d, %d : memref<?x?x?xf32>, memref<?x?x?xf32>) outs(%d : memref<?x?x?xf32>)
  return
}

// CHECK-LABEL: @bodies
func.func @bodies(%half: memref<8xf16>, %single: memref<8xf32>, %image: memref<1x1x4x4xf32>,
                  %window: memref<2x2xf32>, %pooled: memref<1x1x2x2xf32>) {
  // BODY: "linalg.copy"
  // BODY: "arith.extf"
  linalg.copy ins(%half : memref<8xf16>) outs(%single : memref<8xf32>)
  // BODY: ^bb{{.*}}(%[[VALUE:.*]]: f32, %{{.*}}: f32, %[[BEST:.*]]: f32)
  // BODY-NEXT: "arith.maximumf"(%[[BEST]], %[[VALUE]])
  linalg.pooling_nchw_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>}
    ins(%image, %window : memref<1x1x4x4xf32>, memref<2x2xf32>) outs(%pooled : memref<1x1x2x2xf32>)
  return
}
