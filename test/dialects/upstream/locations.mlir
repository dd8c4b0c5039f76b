// RUN: %opt %s --mlir-print-debuginfo | %opt --mlir-print-debuginfo | filecheck %s
// RUN: %if mlir-opt %{ %opt %s --mlir-print-debuginfo | mlir-opt-22 -o %t %}

#file = #llvm.di_file<"kernel.c" in "">
func.func @forms(%x: f32 loc(#argument)) {
  // CHECK: arith.negf {{.*}} loc("kernel.c":2:3)
  %range = arith.negf %x : f32 loc("kernel.c":2:3 to 4:9)
  // CHECK-NEXT: loc("kernel.c":5:0)
  %line = arith.negf %x : f32 loc("kernel.c":5)
  // CHECK-NEXT: loc("total"("kernel.c":6:1))
  %named = arith.negf %x : f32 loc("total"(#later))
  // CHECK-NEXT: loc(callsite("kernel.c":6:1 at "main.c":1:1))
  %inlined = arith.negf %x : f32 loc(#call)
  // CHECK-NEXT: loc(fused<"cse">["kernel.c":6:1, unknown])
  %fused = arith.negf %x : f32 loc(fused<"cse">[#later, unknown])
  // CHECK-NEXT: loc(fused["kernel.c":6:1])
  %debug = arith.negf %x : f32 loc(fused<#file>[#later])
  // CHECK-NEXT: affine.for
  affine.for %i loc("kernel.c":7:1) = 0 to 4 {
  } loc(#later)
  // CHECK: func.return loc("{{.*}}locations.mlir":23:3)
  // An op with no location of its own gets its place in this file.
  return
}
#argument = loc("kernel.c":1:9)
#call = loc(callsite(#later at "main.c":1:1))
#later = loc("kernel.c":6:1 to :9)

// CHECK-LABEL: @located_arguments
func.func @located_arguments(%a: tensor<4xf32>, %z: tensor<f32>) {
  // CHECK: linalg.reduce
  %sum = linalg.reduce ins(%a : tensor<4xf32>) outs(%z : tensor<f32>) dimensions = [0]
    (%x: f32 loc(#argument), %y: f32 loc(unknown)) {
      %s = arith.addf %x, %y : f32
      linalg.yield %s : f32
    }
  // CHECK: arith.maximumf
  %most = stablehlo.reduce(%a init: %z) across dimensions = [0]
    : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
    reducer(%x: tensor<f32> loc(unknown), %y: tensor<f32> loc("y")) {
      %s = stablehlo.maximum %x, %y : tensor<f32>
      stablehlo.return %s : tensor<f32>
    }
  return
}
