// Our dialects and passes are in every xDSL tool of the environment.
// RUN: xdsl-opt %s -p lower-to-bir | xdsl-opt | filecheck %s

func.func @f(%a: memref<4xf32>, %b: memref<4xf32>) {
  // CHECK: bir.dma_copy
  nki.dma_copy dst(%a) src(%b)
  return
}
