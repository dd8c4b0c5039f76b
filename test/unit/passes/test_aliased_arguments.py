"""Arguments that overlap give the loops' values, or a refusal."""

from pathlib import Path

import numpy as np
import pytest
from levels import compile_text, normal

import tilewright
from tilewright.support.diagnostics import handling

LOOPS = """affine.for %i = 0 to 8 { affine.for %j = 0 to 8 { affine.for %k = 0 to 8 {
  %x = affine.load %a[%i, %k] : !m
  %y = affine.load %b[%k, %j] : !m
  %z = affine.load %c[%i, %j] : !m
  %p = arith.mulf %x, %y : !e
  %s = arith.addf %z, %p : !e
  affine.store %s, %c[%i, %j] : !m
}}}"""
MATMUL = "linalg.matmul ins(%a, %b : !m, !m) outs(%c : !m)"
GATHER = """affine.for %i = 0 to 8 { affine.for %j = 0 to 8 {
  %n = affine.load %b[0, %i] : !m
  %row = arith.index_cast %n : i32 to index
  %x = memref.load %a[%row, %j] : !m
  affine.store %x, %c[%i, %j] : !m
}}"""
LOWERINGS = {
    "raised": (LOOPS, "f32", "raise-gemm"),
    "loops to Trainium": (LOOPS, "f32", "lower-to-bir"),
    "linalg to Trainium": (MATMUL, "f32", "lower-to-bir"),
    "loops to XDNA": (LOOPS, "bf16", "lower-to-xdna"),
    "gather": (GATHER, "i32", "convert-gather-to-sparsecore"),
}
every_lowering = pytest.mark.parametrize("lowering", LOWERINGS)


def call(*operands, callee="work"):
    return f"func.call @{callee}({', '.join(operands)}) : (!m, !m, !m) -> ()"


def module(body, element, *main, layout=""):
    statements = "\n".join(main)
    return f"""!e = {element}
    !m = memref<8x8x{element}{layout}>
    func.func private @work(%a: !m, %b: !m, %c: !m) {{
      {body}
      return
    }}
    func.func private @forward(%a: !m, %b: !m, %c: !m) {{
      {call("%a", "%b", "%c")}
      return
    }}
    func.func @main(%x: !m, %y: !m, %z: !m) {{
      {statements}
      return
    }}"""


def arrays(element):
    if element == "i32":
        return list(np.random.default_rng(0).integers(0, 8, (3, 8, 8), np.int32))
    return list(normal(3, 8, 8))


def lowered(text, pipeline):
    remarks = []
    with handling(remarks.append):
        program = compile_text(text, pipeline)
    return program, [found.message for found in remarks if found.severity == "remark"]


@every_lowering
@pytest.mark.parametrize("callee", ["work", "forward"])
def test_an_aliased_call_keeps_its_loops(lowering, callee):
    body, element, pipeline = LOWERINGS[lowering]
    text = module(body, element, call("%x", "%y", "%x", callee=callee))
    program, (remark,) = lowered(text, pipeline)
    assert "it writes %c, which may overlap %a" in remark
    found, expected = arrays(element), arrays(element)
    program.run(*found)
    compile_text(text).run(*expected)
    np.testing.assert_array_equal(found, expected)


@every_lowering
def test_one_array_given_twice_is_refused_if_that_matters(lowering):
    body, element, pipeline = LOWERINGS[lowering]
    program, remarks = lowered(module(body, element, call(*["%x", "%y", "%z"])), pipeline)
    assert not remarks
    x, y, z = arrays(element)
    for stored in (program, compile_text(str(program))):
        stored.run(x, x, z)
        with pytest.raises(tilewright.TilewrightError, match="is the same array as argument 0"):
            stored.run(x, y, x)
        with pytest.raises(tilewright.TilewrightError, match="overlaps argument 0"):
            stored.run(x, y, x[::-1])
    np.testing.assert_array_equal(x, arrays(element)[0])


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("f.py", "-p convert-linalg-to-nki -t nki-python", "assert a is not c"),
        ("f.json", "-p lower-to-bir -t bir-json", "is the same array as argument 0"),
    ],
)
def test_other_formats_refuse_it_too(command, name, flags, message):
    Path("f.mlir").write_text(module(MATMUL, "f32").split("func.func private @forward")[0])
    command("opt", "f.mlir", *flags.split(), "-o", name)
    x, y, z = arrays("f32")
    expected = z + x @ x
    (program := tilewright.compile(name)).run(x, x, z)
    np.testing.assert_allclose(z, expected, atol=1e-5)
    with pytest.raises(tilewright.TilewrightError, match=message):
        program.run(x, y, x)


@pytest.mark.parametrize(
    ("element", "mark", "copy"),
    [
        ("f32", "", "linalg.transpose ins(%w : !m) outs(%t : !m) permutation = [1, 0]"),
        ("f64", "", "linalg.transpose ins(%w : !m) outs(%t : !m) permutation = [1, 0]"),
        ("f32", '{tilewright.sparse = "2:4"}', ""),
    ],
    ids=["transposed", "transposed on the host", "packed"],
)
def test_weights_that_are_read_at_another_time_may_not_be_written(element, mark, copy):
    text = f"""!m = memref<8x8x{element}>
    func.func @f(%w: !m {mark}, %x: !m, %y: !m, %z: !m) {{
      %t = memref.alloc() : !m
      %zero = arith.constant 0.0 : {element}
      {copy}
      linalg.fill ins(%zero : {element}) outs(%z : !m)
      linalg.matmul ins(%x, {"%t" if copy else "%w"} : !m, !m) outs(%y : !m)
      return
    }}"""
    program, _ = lowered(text, "lower-to-nki{sparse=always}")
    w, x, y = normal(3, 8, 8).astype(element.replace("f", "float"))
    w[::2] = 0
    expected = y + x @ (w.T if copy else w)
    program.run(w, x, y, w.copy())
    np.testing.assert_allclose(y, expected, atol=1e-5)
    with pytest.raises(tilewright.TilewrightError, match="is the same array as argument 0"):
        program.run(w, x, y, w)


def test_xdna_refuses_an_aliased_matmul():
    with pytest.raises(tilewright.TilewrightError, match="writes %c, which may overlap %b"):
        compile_text(module(MATMUL, "bf16", call("%x", "%y", "%y")), "lower-to-xdna")


def test_one_call_may_read_what_another_wrote():
    text = module(LOOPS, "f32", call("%x", "%y", "%z"), call("%z", "%y", "%x"))
    assert not lowered(text, "lower-to-bir")[1]


@pytest.mark.parametrize(("start", "is_raised"), [(8, True), (7, False)])
def test_views_of_one_buffer(start, is_raised):
    views = [
        f"%{name}_at = arith.constant {first} : index "
        f"%{name} = memref.subview %all[0, %{name}_at] [8, 8] [1, 1] : memref<8x16xf32> to !m"
        for name, first in (("left", 0), ("right", start))
    ]
    main = ["%all = memref.alloc() : memref<8x16xf32>", *views, call("%left", "%y", "%right")]
    text = module(LOOPS, "f32", *main, layout=", strided<[16, 1], offset: ?>")
    assert ("linalg.matmul" in str(lowered(text, "raise-gemm")[0])) == is_raised


GLOBAL = """
memref.global "private" @g : !m = dense<1.0>
func.func private @fetch() -> !m {
  %g = memref.get_global @g : !m
  return %g : !m
}"""
FETCHES = ("memref.get_global @g : !m", "func.call @fetch() : () -> !m")


@pytest.mark.parametrize("fetch", FETCHES)
def test_a_global_that_is_also_an_argument(fetch):
    body = f"%g = {fetch}\n{LOOPS.replace('%a[', '%g[')}"
    text = module(body, "f32", f"%g = {FETCHES[0]}", call("%x", "%y", "%g"))
    assert "which may overlap %g" in lowered(text + GLOBAL, "raise-gemm")[1][0]


@pytest.mark.parametrize("fetch", FETCHES)
def test_a_global_that_a_call_returns(fetch):
    loops = LOOPS.replace("%a[", "%g[").replace("%c[", "%h[")
    text = module(f"%g = {fetch}\n%h = {FETCHES[1]}\n{loops}", "f32")
    assert "it writes %h, which may overlap %g" in lowered(text + GLOBAL, "raise-gemm")[1][0]
