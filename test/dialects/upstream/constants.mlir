// Constants and attributes that stock xDSL changes or drops.
// RUN: %opt %s | %opt | filecheck %s

// CHECK: @masked : memref<4xf32> = dense<0xff800000>
memref.global @masked : memref<4xf32> = dense<0xFF800000>
// CHECK: @limits : memref<3xf16> = dense<[0x7c00, 1.000000e+00, 0xfc00]>
memref.global @limits : memref<3xf16> = dense<[0x7C00, 0x3C00, 0xFC00]>
// CHECK: @bits : memref<3xi1> = dense<[true, false, true]>
memref.global @bits : memref<3xi1> = dense<"0x05">
// CHECK: @mask : memref<128xi1> = dense<[false, true, false, false,
memref.global @mask : memref<128xi1> = dense<"0x02A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5">

// CHECK: arg_attrs = [{llvm.signext}, {}]
func.func private @declared(i8 {llvm.signext}, f32) -> (i8 {llvm.zeroext})

func.func @attributes(%a: memref<?xf32>, %i: index, %p: !llvm.ptr) {
  // CHECK: memref.dim {tag} %a, %i
  %n = memref.dim {tag} %a, %i : memref<?xf32>
  // CHECK: llvm.getelementptr inbounds
  %q = llvm.getelementptr inbounds %p[1] : (!llvm.ptr) -> !llvm.ptr, f32
  // CHECK: "linalg.add"
  // CHECK: {tag}
  linalg.add {tag} ins(%a, %a : memref<?xf32>, memref<?xf32>) outs(%a : memref<?xf32>)
  return
}
