// RUN: %opt %s | %generic | %opt | filecheck %s

// CHECK-LABEL: @shapes
func.func @shapes(%t: tensor<5 x 3 x f32>, %any: tensor<*xf32>, %shape: tensor<?xindex>, %n: index, %x: f32) {
  // CHECK-NEXT: tensor.rank %any : tensor<*xf32>
  %rank = tensor.rank %any : tensor<*xf32>
  // CHECK-NEXT: tensor.reshape %t(%shape) : (tensor<5x3xf32>, tensor<?xindex>) -> tensor<*xf32>
  %other = tensor.reshape %t(%shape) : (tensor<5x3xf32>, tensor<?xindex>) -> tensor<*xf32>
  // CHECK-NEXT: tensor.bitcast %t : tensor<5x3xf32> to tensor<5x3xui32>
  %bits = tensor.bitcast %t : tensor<5x3xf32> to tensor<5x3xui32>
  // CHECK-NEXT: tensor.empty(%n) {tag} : tensor<?xf32>
  %empty = tensor.empty(%n) {tag} : tensor<?xf32>
  // CHECK-NEXT: tensor.generate %n {
  %made = tensor.generate %n {
  ^bb0(%i: index):
    tensor.yield %x : f32
  } : tensor<?xf32>
  // CHECK: tensor<5x3xf32> to tensor<8x3xf32>
  %padded = tensor.pad %t low[%n, 0] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %x : f32
  } : tensor<5x3xf32> to tensor<8x3xf32>
  return
}

// CHECK-LABEL: @look_ups
func.func @look_ups(%t: tensor<5x3xf32>, %at: tensor<7x1xi32>) {
  // CHECK-NEXT: tensor.gather %t[%at] gather_dims([0]) : (tensor<5x3xf32>, tensor<7x1xi32>) -> tensor<7x3xf32>
  %rows = tensor.gather %t[%at] gather_dims([0]) : (tensor<5x3xf32>, tensor<7x1xi32>) -> tensor<7x3xf32>
  // CHECK-NEXT: tensor.scatter %rows into %t[%at] scatter_dims([0]) unique
  %back = tensor.scatter %rows into %t[%at] scatter_dims([0]) unique
    : (tensor<7x3xf32>, tensor<5x3xf32>, tensor<7x1xi32>) -> tensor<5x3xf32>
  return
}

// With a dynamic size, these are not decomposed.
// CHECK-LABEL: @composites
func.func @composites(%t: tensor<?xf32>, %tiles: tensor<?x?xf32>, %n: index, %x: f32) {
  // CHECK-NEXT: linalg.pack %t padding_value(%x : f32) inner_dims_pos = [0] inner_tiles = [%n] into %tiles
  %packed = linalg.pack %t padding_value(%x : f32) inner_dims_pos = [0] inner_tiles = [%n]
    into %tiles : tensor<?xf32> -> tensor<?x?xf32>
  // CHECK-NEXT: linalg.unpack %packed inner_dims_pos = [0] inner_tiles = [%n] into %t
  %whole = linalg.unpack %packed inner_dims_pos = [0] inner_tiles = [%n] into %t : tensor<?x?xf32> -> tensor<?xf32>
  // CHECK-NEXT: linalg.softmax dimension(0) ins(%t : tensor<?xf32>) outs(%t : tensor<?xf32>) -> tensor<?xf32>
  %soft = linalg.softmax dimension(0) ins(%t : tensor<?xf32>) outs(%t : tensor<?xf32>) -> tensor<?xf32>
  return
}
