// Each level is printed and read back, in the custom form and in the generic one.
// RUN: %opt %s | %opt -p convert-nki-to-penguin | tee %t | filecheck %s --check-prefix=PENGUIN
// RUN: %generic %t -p convert-penguin-to-bir | %opt | filecheck %s --check-prefix=BIR

func.func @columns(%x: memref<128x4x8xf32, "sbuf">, %c: memref<128x1xf32, "sbuf">) {
  // PENGUIN: penguin.tensor_scalar {engine = "vector", op0 = "add", op1 = "multiply", operand0 = 1
  // PENGUIN: operand1(%c[p, 0] :
  // BIR: bir.tensor_scalar {engine = "DVE"
  // BIR-NEXT: data(%x[0] {{\[\[}}32, 128], [1, 32]]
  // BIR-NEXT: operand1(%c[0] {{\[\[}}1, 128], [1, 1]]
  nki.tensor_scalar dst(%x) data(%x) operand1(%c) {op0 = "add", operand0 = 1.0, op1 = "multiply"}
  // PENGUIN: penguin.activation {engine = "scalar", op = "exp", reduce_cmd = "reset_reduce"
  // BIR: bir.activation {engine = "Activation"
  // BIR: reduce_res(%c[0]
  nki.activation dst(%x) data(%x) reduce_res(%c)
      {op = "exp", reduce_op = "add", reduce_cmd = "reset_reduce"}
  return
}

func.func @reduced_axes_stay_apart(%x: memref<128x4x8xf32, "sbuf">, %y: memref<128x4xf32, "sbuf">) {
  // PENGUIN: partition_indices(p < 128) free_indices(f < 4) reduce_indices(r < 8)
  // PENGUIN: data(%x[p, f, r] :
  // BIR: bir.tensor_reduce {axis = "X"
  // BIR-NEXT: data(%x[0] {{\[\[}}32, 128], [8, 4], [1, 8]]
  nki.tensor_reduce dst(%y) data(%x) {op = "add", axis = [2]}
  return
}

func.func @the_size_picks_the_engine(%x: memref<128x64xf32, "sbuf">, %y: memref<64x128xf32, "psum">,
                                     %small: memref<32x32xf32, "sbuf">) {
  // PENGUIN: penguin.transpose {engine = "tensor"}
  // PENGUIN: dst(%y[c, r] :
  // PENGUIN-NEXT: data(%x[r, c] :
  // BIR: bir.transpose {engine = "PE"}
  nki.nc_transpose dst(%y) data(%x)
  // PENGUIN: penguin.transpose {engine = "vector"}
  // BIR: bir.transpose {engine = "DVE"}
  nki.nc_transpose dst(%small) data(%small)
  return
}

func.func @gather(%table: memref<1000x64xf32>, %tile: memref<128x64xf32, "sbuf">,
                  %ids: memref<128x1xi32, "sbuf">) {
  // PENGUIN: penguin.dma_gather
  // PENGUIN: src(%table[s0, s1] :
  // BIR: bir.indirect_load {engine = "DMA", oob_mode = "skip"}
  // BIR-NEXT: src(%table[0] {{\[\[}}64, 1000], [1, 64]]
  nki.dma_gather dst(%tile) src(%table) rows(%ids) {oob_mode = "skip"}
  return
}
