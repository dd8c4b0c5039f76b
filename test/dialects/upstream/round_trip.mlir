// RUN: %opt %s | %opt | filecheck %s

// CHECK: @weights : memref<2xf32> = dense_resource<blob>
memref.global @weights : memref<2xf32> = dense_resource<blob>

// A loop's syntax leaves out its terminator, and so that op's attributes.
// CHECK: "affine.yield"() {last}
affine.for %k = 0 to 8 {
  affine.yield {last}
}

// CHECK: blob: "0x040000000000803F00000040"
{-# dialect_resources: { builtin: { blob: "0x040000000000803F00000040" } } #-}
