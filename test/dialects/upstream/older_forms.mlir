// What C front ends still print is read as today's MLIR, which mlir-opt then takes.
// RUN: %opt %s | %opt | filecheck %s
// RUN: %if mlir-opt %{ %opt %s | mlir-opt-22 --split-input-file -o %t %}

// CHECK: #dlti.dl_spec<i16 = dense<16> : vector<2xi64>, !llvm.ptr<270> = dense<32> : vector<4xi64>, "dlti.endianness" = "little", "dlti.stack_alignment" = 128 : i32>
module attributes {dlti.dl_spec = #dlti.dl_spec<
    #dlti.dl_entry<i16, dense<16> : vector<2xi32>>, #dlti.dl_entry<!llvm.ptr<270>, dense<32> : vector<4xi32>>,
    #dlti.dl_entry<"dlti.endianness", "little">, #dlti.dl_entry<"dlti.stack_alignment", 128 : i32>>,
    llvm.target_triple = "x86_64-unknown-linux-gnu"} {
  // CHECK-NEXT: llvm.mlir.global internal constant @format("%d\0A\00")
  llvm.mlir.global internal constant @format("%d\0A\00")
  // CHECK-NEXT: llvm.mlir.global external @stream() {{.*}}: !llvm.ptr{{$}}
  llvm.mlir.global external @stream() {addr_space = 0 : i32} : !llvm.ptr<struct<"file", (i32, ptr<struct<"mark", opaque>>, ptr<struct<"file">>, array<4 x i8>)>>
  // CHECK-NEXT: llvm.func @fprintf(!llvm.ptr, !llvm.ptr, ...) -> i32
  llvm.func @fprintf(!llvm.ptr<struct<"file">>, !llvm.ptr<i8>, ...) -> i32

  // CHECK-NEXT: func.func @main(%count: i32, %words: !llvm.ptr) -> i32
  func.func @main(%count: i32, %words: !llvm.ptr<ptr<i8>>) -> i32 attributes {llvm.linkage = #llvm.linkage<external>} {
    // CHECK-NEXT: %address = llvm.mlir.addressof @stream : !llvm.ptr
    %address = llvm.mlir.addressof @stream : !llvm.ptr<ptr<struct<"file">>>
    // CHECK-NEXT: %stream = llvm.load %address : !llvm.ptr -> !llvm.ptr
    %stream = llvm.load %address : !llvm.ptr<ptr<struct<"file">>>
    %array = llvm.mlir.addressof @format : !llvm.ptr<array<4 x i8>>
    // CHECK: %format = llvm.getelementptr %array[0, %count] : (!llvm.ptr, i32) -> !llvm.ptr, !llvm.array<4 x i8>
    %format = llvm.getelementptr %array[0, %count] : (!llvm.ptr<array<4 x i8>>, i32) -> !llvm.ptr<i8>
    // CHECK-NEXT: llvm.call @fprintf(%stream, %format, %count) vararg(!llvm.func<i32 (!llvm.ptr, !llvm.ptr, ...)>)
    %written = llvm.call @fprintf(%stream, %format, %count) : (!llvm.ptr<struct<"file">>, !llvm.ptr<i8>, i32) -> i32
    // CHECK-NEXT: %slot = llvm.alloca %count x !llvm.struct<(i64, !llvm.ptr)> : (i32) -> !llvm.ptr
    %slot = llvm.alloca %count x !llvm.struct<(i64, ptr<f32>)> : (i32) -> !llvm.ptr<struct<(i64, ptr<f32>)>>
    // CHECK-NEXT: %shared = llvm.mlir.zero : !llvm.ptr<3>
    %shared = llvm.mlir.null : !llvm.ptr<i32, 3>
    // CHECK-NEXT: llvm.store %written, %shared {alignment = 4 : i64} : i32, !llvm.ptr<3>
    llvm.store %written, %shared {alignment = 4 : i64} : !llvm.ptr<i32, 3>
    // CHECK-NEXT: llvm.load %shared : !llvm.ptr<3> -> i32
    %again = llvm.load %shared : !llvm.ptr<3> -> i32
    return %again : i32
  }
}

// -----

// CHECK-LABEL: @renamed
func.func @renamed(%x: f32, %a: memref<8x4xf32>, %b: memref<8x3xf32>, %c: memref<4x3xf32>) {
  // CHECK-NEXT: arith.maximumf %x, %x
  %most = arith.maxf %x, %x : f32
  // CHECK-NEXT: linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d0)>, affine_map<(d0, d1, d2) -> (d2, d1)>,
  linalg.matmul_transpose_a ins(%a, %b : memref<8x4xf32>, memref<8x3xf32>) outs(%c : memref<4x3xf32>)
  // CHECK-NEXT: memref.expand_shape %a {{.*}} output_shape [2, 4, 4] :
  %cube = memref.expand_shape %a [[0, 1], [2]] : memref<8x4xf32> into memref<2x4x4xf32>
  // CHECK-NEXT: bufferization.to_tensor %b : memref<8x3xf32> to tensor<8x3xf32>
  %t = bufferization.to_tensor %b : memref<8x3xf32>
  // CHECK-NEXT: bufferization.to_buffer %t : tensor<8x3xf32> to memref<8x3xf32>
  %m = bufferization.to_memref %t : memref<8x3xf32>
  return
}

// -----

// CHECK-LABEL: @generic_form
func.func @generic_form(%n: index) {
  // CHECK-NEXT: memref.alloc(%n) : memref<?xf32>
  %a = "memref.alloc"(%n) {operand_segment_sizes = array<i32: 1, 0>} : (index) -> memref<?xf32>
  // CHECK-NEXT: affine.for %i = 0 to %n {
  "affine.for"(%n) ({
  ^bb0(%i: index):
    "affine.yield"() : () -> ()
  }) {lower_bound = affine_map<() -> (0)>, step = 1 : index, upper_bound = affine_map<()[s0] -> (s0)>} : (index) -> ()
  return
}
