// RUN: %opt %s --verify-diagnostics

func.func @f() {
  // expected-error @+1 {{is the last of its block, expected a terminator such as 'return' next}}
  affine.for %i = 0 to 4 {
  }
}
