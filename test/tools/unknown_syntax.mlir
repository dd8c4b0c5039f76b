// RUN: %opt %s --verify-diagnostics

// expected-error @+1 {{'func' is MLIR from before the func dialect (LLVM 14 or older); write 'func.func'}}
func @old() {
  return
}

// -----

func.func @old_arithmetic(%x: f32) {
  // expected-error @+1 {{write 'arith.addf'}}
  %y = addf %x, %x : f32
  return
}

// -----

func.func @unknown_dialect(%x: f32) {
  // expected-error @+1 {{unknown dialect 'hcl'; load the dialect with --load-dialect-plugin, or print it with its own tool's --mlir-print-op-generic and pass --allow-unregistered-dialect}}
  hcl.print(%x) : f32
  return
}

// -----

func.func @unknown_generic_op(%x: f32) {
  // expected-error @+1 {{unknown dialect 'polygeist'; load the dialect with --load-dialect-plugin, or pass --allow-unregistered-dialect}}
  "polygeist.barrier"(%x)
    : (f32) -> ()
  return
}

// -----

// expected-error @+1 {{'hcl.Fixed' is an unknown type; load its dialect}}
func.func private @unknown_type(!hcl.Fixed<8, 2>)

// -----

func.func @mistyped_op(%x: f32) {
  // expected-error @+1 {{did you mean 'nki.dma_copy'?}}
  nki.dma_cpy dst(%x) src(%x)
  return
}

// -----

func.func @no_custom_syntax() {
  // expected-error @+1 {{'gpu.wait' is known only in generic form}}
  gpu.wait
  return
}
