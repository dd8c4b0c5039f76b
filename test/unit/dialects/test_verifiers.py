"""Each rule refuses a mistake and accepts its correction, and mlir-opt agrees with both."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from levels import compile_text, line_of

from tilewright import TilewrightError

TEMPLATE = """memref.global @g : memref<2xf32> = dense<1.0>
func.func @f(%m: memref<4x6xf32>, %s: memref<4x6xf32, strided<[8, 1], offset: 2>>,
             %row: memref<?xf32>, %shape: memref<2xindex>, %n: index, %x: f32, %v: vector<4xf32>,
             %t: tensor<4x6xf32>, %u: tensor<6xf32>, %p: tensor<2x4xf32>, %at: tensor<2x1xindex>,
             %c: tensor<?x?x?xf32>) {
  affine.for %i = 0 to 2 {
    %loaded = affine.load %shape[%i] : memref<2xindex>
    OP
  }
  return
}"""
M, S = "memref<4x6xf32>", "memref<4x6xf32, strided<[8, 1], offset: 2>>"
T, U, P = "tensor<4x6xf32>", "tensor<6xf32>", "tensor<2x4xf32>"
SLICE = f"%r = memref.subview %m[1, 2] [2, 2] [1, 2] : {M} to"
GENERIC = f"""linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = \
[affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>]}} ins(%m : {M}) outs(%m : {M})"""

# `{wrong|right}` marks the mistake and its correction.
CASES = {
    f"%r = memref.collapse_shape %m [[0, 1]] : {M} into memref<{{21|24}}xf32>": "a product of 21",
    f"%r = memref.collapse_shape %m [[0, 1]] : {M} into memref<{{?|24}}xf32>": "a product of ?",
    f"%r = memref.collapse_shape {{%s|%m}} [[0, 1]] : {{{S}|{M}}} into memref<24xf32>": "no gaps",
    f"%r = memref.expand_shape %m [[0], [1, 2]] output_shape [4, {{4|2}}, 3] : {M} "
    "into memref<4x{4|2}x3xf32>": "has the sizes [4, 3], expected a product of 6",
    f"%r = memref.expand_shape %m [[0], [1, 2]] output_shape [4, {{3|2}}, 3] : {M} "
    "into memref<4x2x3xf32>": "has the output shape [4, 3, 3]",
    f"%r = memref.expand_shape %s [[0], [1, 2]] output_shape [4, 2, 3] : {S} "
    "into memref<4x2x3xf32, strided<[{6|8}, 3, 1], offset: 2>>": "strided<[8, 3, 1], offset: 2>",
    f"{SLICE} memref<2x2xf32{{|, strided<[6, 2], offset: 8>}}>": "strided<[6, 2], offset: 8>",
    f"{SLICE} memref<2x2xf32, strided<[6, 2], offset: {{?|8}}>>": "offset: 8>",
    f"{SLICE} memref<2x2xf32, affine_map<(i, j) -> (i * 6 + j * 2 + {{7|8}})>>": "offset: 8>",
    f"%r = memref.subview %m[%n, 0] [1, 6] [1, 1] : {M} "
    "to memref<6xf32, strided<[1], offset: {0|?}>>": "offset: ?>",
    f"%r = memref.subview %m[0, 0] [4, {{4|3}}] [1, 2] : {M} "
    "to memref<4x{4|3}xf32, strided<[6, 2]>>": "reaches [0, 7), out of bounds in dimension 1",
    f"%r = memref.reinterpret_cast %m to offset: [0], sizes: [3], strides: [2] : {M} "
    "to memref<?xf32, strided<[{1|?}]>>": "expected the layout strided<[2]",
    f"%r = memref.transpose %m (i, j) -> (j, i) : {M} "
    "to memref<{4x6|6x4}xf32, strided<[1, 6]>>": "permuted",
    f"%r = memref.transpose %m (i, j) -> (j, i) : {M} "
    "to memref<6x4xf32{|, strided<[1, 6]>}>": "expected the layout strided<[1, 6]",
    f"%r = memref.reshape %m(%shape) : ({M}, memref<2xindex>) "
    "-> memref<{24|3x8}xf32>": "a size for each dimension",
    f"%r = memref.cast %s : {S} to memref<?x6xf32{{|, strided<[?, 1], offset: ?>}}>": "layout",
    f"%r = memref.cast %m : {M} to memref<?x6xf32{{, 1|}}>": "the type and memory of",
    "%r = memref.get_global @{h|g} : memref<2xf32>": "names @h, expected a memref.global",
    "%r = memref.get_global @g : memref<{3|2}xf32>": "a memref.global of memref<3xf32>",
    "%r = memref.atomic_rmw {addi|addf} %x, %row[%n] : (f32, memref<?xf32>) -> f32": "suits f32",
    "%r = arith.extf %x : f32 to {f16|f64}": "a float to a wider one",
    "%r = arith.truncf %x : f32 to {f32|bf16}": "a float to a narrower one",
    "%r = arith.fptosi %v : vector<4xf32> to vector<4x{f16|i8}>": "a float to an integer",
    "%r = arith.extf %v : vector<4xf32> to vector<{2x2|4}xf64>": "one shape",
    "%r = affine.load %row[{%loaded|%i}] : memref<?xf32>": "uses %loaded as a dimension",
    "%r = affine.load %row[symbol({%i|%n})] : memref<?xf32>": "uses %i as a symbol",
    "affine.for %j = 0 to {%i|%n} {}": "uses %i as a symbol",
    GENERIC + " { ^bb0(%a: f32, %b: f32): linalg.yield {%n : index|%a : f32} }": "yields (index)",
    "affine.for %j = 0 to affine_map<(d)[s] -> (d + s)>(%i)[{%i|%n}] {}": "uses %i as a symbol",
    "affine.dma_wait %row[{%loaded|%i}], %n : memref<?xf32>": "uses %loaded as a dimension",
    f"memref.dma_wait %m[%n{{|, %n}}], %n : {M}": f"expected 2 subscripts for {M}",
    "memref.prefetch %row[%n], read, locality<{4|3}>, data : memref<?xf32>": "expected 0 to 3",
    "%r = memref.realloc %row{(%n)|} : memref<?xf32> to memref<9xf32>": "1 dynamic sizes",
    "%r = memref.generic_atomic_rmw %row[%n] : memref<?xf32> { ^bb0(%a: f32): "
    "{memref.store %a, %row[%n] : memref<?xf32>|} memref.atomic_yield %a : f32 }": "side effects",
    "%r = arith.bitcast %v : vector<4xf32> to vector<{[4]|4}xi32>": "one shape",
    "%r = arith.{cmpi eq|cmpf oeq}, %v, %v : vector<4xf32>": "compares f32",
    "%r = arith.constant dense<[1, {2|1}]> : vector<[2]xi8>": "a scalable vector",
    "%r = arith.scaling_extf %x, {%n : f32, index|%x : f32, f32} to f64": "a scale of index",
    f"%r = tensor.extract %t[%n{{|, %n}}] : {T}": "has 1 subscripts",
    "%r = tensor.empty({|%n}) : tensor<?xf32>": "has 0 dynamic sizes",
    "%r = tensor.from_elements %x : tensor<{2|1}xf32>": "has 1 elements, expected 2",
    f"%r = tensor.collapse_shape %t [[0, 1]] : {T} into tensor<{{21|24}}xf32>": "a product of 21",
    f"%r = tensor.extract_slice %t[0, 0] [1, 3] [1, 1] : {T} to tensor<{{4|3}}xf32>": "less any 1s",
    f"%r = tensor.extract_slice %u[0] [3] [1] : {U} to tensor<3x{{f16|f32}}>": "one element type",
    f"%r = tensor.insert_slice %u into %t[{{4|3}}, 0] [1, 6] [1, 1] "
    f": {U} into {T}": "out of bounds",
    "%r = tensor.pad %u low[1] high[2] { ^bb0(%a: index): tensor.yield %x : f32 } "
    f": {U} to tensor<{{8|9}}xf32>": "expected the sizes [9]",
    "%r = tensor.generate { ^bb0(%a: index): tensor.yield {%a : index|%x : f32} } "
    f": {U}": "a tensor.yield of f32",
    f"%r = tensor.bitcast %u : {U} to tensor<6x{{i16|i32}}>": "numbers of one width",
    f"%r = tensor.gather %t[%at] gather_dims([{{0|1}}]) : ({T}, tensor<2x1xindex>) "
    f"-> {P}": "expected the sizes [2, 1, 6] or [2, 6]",
    f"%r = tensor.scatter %p into %t[%at] scatter_dims([1]) {{|unique}} "
    f": ({P}, {T}, tensor<2x1xindex>) -> {T}": "expected to be 'unique'",
    "%r = linalg.pack %u {|padding_value(%x : f32)} inner_dims_pos = [0] inner_tiles = [4] "
    f"into %p : {U} -> {P}": "cuts 6 into tiles of 4, expected a padding_value",
    "%r = linalg.unpack %p inner_dims_pos = [0] inner_tiles = [{3|4}] "
    f"into %u : {P} -> {U}": "has the sizes [2, 4], expected [2, 3]",
    f"linalg.softmax dimension({{2|1}}) ins(%m : {M}) outs(%m : {M})": "has the dimension 2",
    f"linalg.transpose ins(%m : {M}) outs(%m : {M}) permutation = [0, {{7|1}}]": "below 2",
    f"%r = linalg.reduce {{ arith.addf }} ins(%t : {T}) outs(%u : {U}) "
    "dimensions = [{2|0}]": "expected some of 2, in order",
    GENERIC + " { ^bb0(%a: f32, %b: f32): %k = linalg.index {2|1} : index "
    "linalg.yield %a : f32 }": "names loop 2",
    "%r = linalg.conv_1d_nwc_wcf { strides = dense<{0|1}> : tensor<1xi64> } "
    "ins(%c, %c : tensor<?x?x?xf32>, tensor<?x?x?xf32>) outs(%c : tensor<?x?x?xf32>) "
    "-> tensor<?x?x?xf32>": "expected positive integers",
}


def program(case, is_right):
    return TEMPLATE.replace("OP", re.sub(r"\{([^{}|]*)\|([^{}]*)\}", rf"\{1 + is_right}", case))


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_a_rule(case):
    compile_text(program(case, True))
    with pytest.raises(TilewrightError, match=re.escape(CASES[case])) as caught:
        compile_text(program(case, False))
    assert caught.value.diagnostic.location.line == line_of(TEMPLATE, "OP")


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-22-tools")
def test_mlir_opt_agrees():
    marked = "// expected-error-re @+1 {{{{.*}}}}\n    "
    texts = [program(case, True) for case in CASES]
    texts += [program(marked + case, False) for case in CASES]
    call = ["mlir-opt-22", "--split-input-file", "--verify-diagnostics"]
    done = subprocess.run(call, input="\n// -----\n".join(texts), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_kernel_may_have_an_unused_view_out_of_bounds():
    program = compile_text("""func.func @f() {
      %tile = memref.alloc() : memref<8x4xf32, "sbuf">
      %unused = memref.subview %tile[0, 2] [8, 4] [1, 1]
        : memref<8x4xf32, "sbuf"> to memref<8x4xf32, "sbuf">
      nki.memset dst(%tile) {value = 0.0 : f32}
      return
    }""")
    assert program.run() == ()


@pytest.mark.parametrize(("lower", "upper"), [(100, 200), (130, 250), (200, 100), (3, 20)])
def test_an_unsigned_loop_compares_its_bounds_without_a_sign(lower, upper):
    program = compile_text(f"""func.func @f() -> i32 {{
      %lower = arith.constant {lower} : i8
      %upper = arith.constant {upper} : i8
      %step = arith.constant 3 : i8
      %zero = arith.constant 0 : i32
      %r = scf.for unsigned %i = %lower to %upper step %step iter_args(%sum = %zero) -> i32 : i8 {{
        %wide = arith.extui %i : i8 to i32
        %next = arith.addi %sum, %wide : i32
        scf.yield %next : i32
      }}
      return %r : i32
    }}""")
    assert program.run() == (sum(range(lower, upper, 3)),)


def test_a_reduction_of_several_inputs():
    program = compile_text(f"""func.func @f(%a: {M}, %sums: memref<6xf32>, %peaks: memref<6xf32>) {{
      linalg.reduce ins(%a, %a : {M}, {M}) outs(%sums, %peaks : memref<6xf32>, memref<6xf32>)
          dimensions = [0] (%x: f32, %y: f32, %sum: f32, %peak: f32) {{
        %more = arith.addf %sum, %x : f32
        %most = arith.maximumf %peak, %y : f32
        linalg.yield %more, %most : f32, f32
      }}
      return
    }}""")
    a = np.random.default_rng(0).random((4, 6), np.float32)
    program.run(a, sums := np.zeros(6, np.float32), peaks := np.zeros(6, np.float32))
    np.testing.assert_allclose([sums, peaks], [a.sum(0), a.max(0)], rtol=1e-6)
