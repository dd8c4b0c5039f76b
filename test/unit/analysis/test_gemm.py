import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from levels import ROOT
from nests import FAULTS, Nest

import tilewright
from tilewright.analysis import gemm
from tilewright.analysis.gemm import Gemm, NearMiss, Reason, analyze, recognise
from tilewright.passes.gemm.raise_gemm import RaiseGemm
from tilewright.passes.pipeline import apply_passes
from tilewright.support.diagnostics import handling
from tilewright.support.sources import Source
from tilewright.tools.api import Program
from tilewright.tools.driver.registry import Registry


def compiled(text, pipeline=""):
    with handling(lambda remark: None):
        return tilewright.compile(Source("nest.mlir", text), pipeline)


@pytest.fixture
def raising(monkeypatch):
    """Gives a text's findings and its raised program, from one parse and one analysis."""
    findings, analyze_function = [], gemm.analyze_function

    def record(function):
        findings[:] = analyze_function(function)
        return findings

    monkeypatch.setattr(gemm, "analyze_function", record)
    return lambda text, before="": (findings, compiled(text, f"{before},raise-gemm".strip(",")))


def dialects_in(program):
    return {op.dialect_name() for op in program.module.walk()}


def small_integers(*shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-9, 9, shape).astype(np.float32) for shape in shapes]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_a_transformed_gemm_is_found_and_raised(seed, raising):
    nest = Nest.random(random.Random(seed))
    lowering = "lower-affine" if seed % 2 and not nest.is_parallel else ""
    (found,), raised = raising(nest.text(), lowering)
    assert isinstance(found, Gemm), found
    if nest.is_dynamic:
        assert (found.m, found.n, found.k) == (None, None, None)
    else:
        m, n, k, batch = (nest.sizes.get(index, 1) for index in "ijkb")
        sizes = (*sorted((found.m, found.n)), found.k, found.batch_count)
        assert sizes in [(*sorted((m, n)), k, batch), (*sorted((m * batch, n)), k, 1)]
    assert (found.update == "fma", found.subtracts) == (nest.update == "fma", nest.update == "sub")

    may_overlap = nest.is_dynamic and nest.storage["C"] == "linear"
    assert any(op.name.endswith(".for") for op in raised.module.walk()) == may_overlap
    arguments = nest.arguments(np.random.default_rng(seed))
    expected = nest.expected(arguments)
    raised.run(*arguments)
    np.testing.assert_array_equal(arguments[2], expected)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_gemm_is_a_near_miss(fault):
    for seed in range(3):
        text = Nest.random(random.Random(f"{fault}{seed}"), fault).text()
        assert {type(finding) for finding in analyze(compiled(text).module)} == {NearMiss}, text


def mutated(text, rng):
    """With one number changed, one loop variable mistaken for another, or one store moved."""
    lines = text.split("\n")
    stores = [n for n, line in enumerate(lines) if line.startswith("affine.store")]
    if rng.random() < 0.3:
        line = lines.pop(origin := rng.choice(stores))
        lines.insert(origin + rng.choice([1, 2, 3]), line)
        return "\n".join(lines)
    body = text.index("affine.")
    token = rng.choice(list(re.finditer(r"%x\d+(?=\))|(?<=[(+] )\d+|(?<=\()\d+", text[body:])))
    start, end = body + token.start(), body + token.end()
    is_variable = token[0].startswith("%")
    new = rng.choice(re.findall(r"%x\d+", text[:end])[-6:]) if is_variable else int(token[0]) - 1
    return f"{text[:start]}{new}{text[end:]}"


@pytest.mark.slow
def test_whatever_is_raised_after_a_mutation_keeps_its_values():
    outcomes, context = [], Registry().context()
    for seed in range(40):
        rng = random.Random(seed)
        nest = Nest.random(rng)
        nest.is_parallel = False
        text = mutated(nest.text(), rng)
        before, after = (nest.arguments(np.random.default_rng(seed)) for _ in range(2))
        try:
            (program := compiled(text)).run(*before)
        except tilewright.TilewrightError:
            continue  # The mutation made it invalid, or took it out of bounds.
        original = program.module.clone()
        with handling(lambda remark: None):
            apply_passes(context, program.module, [RaiseGemm()])
        outcomes.append("linalg" in dialects_in(program))
        if outcomes[-1]:
            Program(program.module, Source("nest.mlir", text)).run(*after)
            np.testing.assert_array_equal(after[2], before[2], text)
        else:
            assert program.module.is_structurally_equivalent(original), text
    assert min(outcomes.count(True), outcomes.count(False)) >= 5


LINALG = """
func.func @f(%a: memref<22x14xf32>, %b: memref<14x18xf32>, %c: memref<22x18xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : memref<22x18xf32>)
  linalg.matmul ins(%a, %b : memref<22x14xf32>, memref<14x18xf32>) outs(%c : memref<22x18xf32>)
  return
}
"""
INTERCHANGE = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root
      : (!transform.any_op) -> !transform.any_op
    %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [8, 5, 4]
      interchange = [2, 0, 1] : (!transform.any_op)
      -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.loop.unroll %loops#2 {factor = 2} : !transform.any_op
    transform.yield
  }
}
"""
AFFINE, PARALLEL = "convert-linalg-to-affine-loops,", "convert-linalg-to-parallel-loops,"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22")
@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(
    "passes",
    [
        AFFINE + "affine-loop-tile{tile-size=8},affine-loop-tile{tile-size=2},lower-affine",
        AFFINE + "affine-loop-tile{tile-size=4 separate}",
        AFFINE + "affine-loop-unroll{unroll-factor=4},affine-scalrep,lower-affine",
        AFFINE + "affine-loop-unroll-jam{unroll-jam-factor=3},affine-loop-unroll{unroll-factor=4}",
        AFFINE + "affine-loop-tile{tile-size=7},affine-loop-coalescing",
        AFFINE + "affine-loop-tile{tile-size=4},lower-affine,scf-for-loop-peeling",
        PARALLEL + "scf-parallel-loop-tiling{parallel-loop-tile-sizes=4,5}",
        "transform",
    ],
)
def test_what_mlir_opt_makes_of_a_matmul_is_one_gemm(passes, is_dynamic, raising):
    text = re.sub(r"<\d+x\d+x", "<?x?x", LINALG) if is_dynamic else LINALG
    pipeline = f"func.func({passes})"
    if passes == "transform":
        text, pipeline = text + INTERCHANGE, "transform-interpreter,convert-linalg-to-loops"
    command = ["mlir-opt-22", f"--pass-pipeline=builtin.module({pipeline})"]
    loops = subprocess.check_output(command, input=text, text=True)
    loops = re.sub(r"(?s)module attributes \{transform.*", "}", loops)
    (found,), raised = raising(loops)
    assert (found.m, found.n, found.k) == ((None, None, None) if is_dynamic else (22, 18, 14))

    subprocess.run(["mlir-opt-22", "-o", "/dev/null"], input=str(raised), text=True, check=True)
    a, b, c = small_integers((22, 14), (14, 18), (22, 18))
    raised.run(a, b, c)
    np.testing.assert_array_equal(c, a @ b)


FULL = """\
func.func @"a \\22name\\22"(%A: memref<3x32x24xbf16>, %B: memref<?xbf16>, %C: memref<3x20x40xf32>,
    %alpha: f32, %ld: index, %go: i1) {
  affine.for %t = 0 to 5 {
    scf.if %go {
    } else {
      affine.for %n = 0 to 3 {
        affine.for %i = 0 to 20 {
          affine.for %j = 0 to 40 {
            %c = affine.load %C[%n, %i, %j] : memref<3x20x40xf32>
            %sum = affine.for %k = 2 to 32 iter_args(%acc = %c) -> f32 {
              %a = affine.load %A[%n, %k, %i + 1] : memref<3x32x24xbf16>
              %b = affine.load %B[%k * symbol(%ld) + %j] : memref<?xbf16>
              %wide_a = arith.extf %a : bf16 to f32
              %wide_b = arith.extf %b : bf16 to f32
              %next = math.fma %wide_b, %wide_a, %acc : f32
              affine.yield %next : f32
            }
            %scaled = arith.mulf %alpha, %sum : f32
            affine.store %scaled, %C[%n, %i, %j] : memref<3x20x40xf32>
          }
        }
      }
    }
  }
  return
}
"""


def test_json_holds_the_whole_finding(command):
    Path("a.mlir").write_text(FULL)
    status, output, errors = command("opt", "a.mlir", "-t", "gemm-json")
    assert (status, errors) == (0, "")

    def matrix(*values):
        keys = ("array", "element_type", "layout", "strides", "batch_strides", "offset")
        return dict(zip(keys, values, strict=True))

    assert json.loads(output) == [
        {
            **{"kind": "gemm", "function": 'a "name"', "line": 10, "column": 13},
            **{"m": 20, "n": 40, "k": 30, "batch": 3, "batch_sizes": [3], "caveats": []},
            "a": matrix("%A", "bf16", "column-major", [1, 24], [768], 49),
            "b": matrix("%B", "bf16", "row-major", ["%ld", 1], [0], "%ld * 2"),
            "c": matrix("%C", "f32", "row-major", [40, 1], [800], 0),
            "accumulator": {"name": "%acc", "form": "iter_args", "type": "f32"},
            "reduction": {"variable": "%k", "lower": 2, "upper": 32},
            **{"update": "fma", "subtracts": False, "alpha": None},
            **{"init": "%C[%n, %i, %j]", "epilogue": "%alpha * sum"},
            "guards": [{"condition": "not(%go)", "line": 4, "column": 5}],
            "enclosing_loops": [{"op": "affine.for", "line": 3, "column": 3}],
            "other_control_flow": [],
        }
    ]


def test_json_gives_a_near_miss_its_reason(command):
    Path("a.mlir").write_text(FULL.replace("%k, %i + 1", "%k, %i + %j"))
    (found,) = json.loads(command("opt", "a.mlir", "-t", "gemm-json")[1])
    assert (found["kind"], found["reason"], found["line"]) == (
        "near_miss",
        "no_row_column_split",
        10,
    )
    assert "%A[%n, %k, %i + %j]" in found["detail"]


def test_advice_changes_no_ir():
    assert str(compiled(FULL, "gemm-advice")) == str(compiled(FULL))


def test_a_loop_can_be_asked_about_alone():
    module = tilewright.compile(ROOT / "examples/polybench/3mm.mlir").module
    first, second, third = recognise(module)
    assert [found.loop for found in recognise(second.nest[0])] == [second.loop]
    assert [(p.op, p.operand) for p in third.producers] == [
        (first.nest[0], "A"),
        (second.nest[0], "B"),
    ]


@pytest.mark.parametrize(
    "flags", [["-p", "gemm-advice{as-errors}"], ["-t", "gemm-json"], ["--raise-gemm"]]
)
def test_a_failure_of_the_analysis_is_only_a_warning(command, monkeypatch, flags):
    monkeypatch.setattr(gemm, "analyze_function", lambda function: 1 / 0)
    status, _, errors = command("opt", ROOT / "examples/gemm.mlir", *flags)
    assert status == 0
    assert "gemm.mlir:2:1: warning: this function could not be analysed" in errors


def test_every_reason_has_a_lit_test():
    tests = "".join(path.read_text() for path in (ROOT / "test/passes/gemm").glob("*.mlir"))
    assert [reason for reason in Reason if f"({reason})" not in tests] == []


@pytest.mark.parametrize("pipeline", ["raise-gemm", "lower-to-bir"])
@pytest.mark.parametrize("layout", ["affine_map<(i, j) -> (j, i)>", "strided<[2, 16], offset: 3>"])
def test_layouts_hold_for_arguments_and_allocations(layout, pipeline):
    a_type, b_type = f"memref<4x5xf32, {layout}>", f"memref<5x6xf32, {layout}>"
    text = f"""func.func @f(%A: {a_type}, %given: memref<5x6xf32>, %C: memref<4x6xf32>) {{
      %B = memref.alloc() : {b_type}
      memref.copy %given, %B : memref<5x6xf32> to {b_type}
      affine.parallel (%i, %j) = (0, 0) to (4, 6) {{
        affine.for %k = 0 to 5 {{
          %a = affine.load %A[%i, %k] : {a_type}
          %b = affine.load %B[%k, %j] : {b_type}
          %c = affine.load %C[%i, %j] : memref<4x6xf32>
          %sum = math.fma %a, %b, %c : f32
          affine.store %sum, %C[%i, %j] : memref<4x6xf32>
        }}
      }}
      return
    }}"""
    a, b, c = small_integers((4, 5), (5, 6), (4, 6))
    expected, program = c + a @ b, compiled(text, pipeline)
    assert "affine.parallel" not in str(program)
    program.run(a, b, c)
    np.testing.assert_array_equal(c, expected)


PEELED = """\
func.func @f(%A: memref<4x6xf32>, %B: memref<6x5xf32>, %C: memref<4x5xf32>, %n: index) {{
  %two = arith.constant 2.0 : f32
  affine.parallel (%i, %j) = (0, 0) to (4, 5) {{
    %a0 = affine.load %A[%i, {first}] : memref<4x6xf32>
    %b0 = affine.load %B[{first}, %j] : memref<6x5xf32>
    %old = affine.load %C[%i, %j] : memref<4x5xf32>
    %ab = arith.mulf %b0, %a0 : f32
    %twice_ab = arith.mulf %two, %ab : f32
    %with_beta = math.fma %two, %old, %ab : f32
    affine.store %{stored}, %C[%i, %j] : memref<4x5xf32>
    {between}
    affine.for %k = 1 to {end} {{
      %a = affine.load %A[%i, %k] : memref<4x6xf32>
      %b = affine.load %B[%k, %j] : memref<6x5xf32>
      %c = affine.load %C[%i, %j] : memref<4x5xf32>
      %sum = math.fma %a, %b, %c : f32
      affine.store %sum, %C[%i, %j] : memref<4x5xf32>
    }}
  }}
  return
}}"""


@pytest.mark.parametrize("between", ["", "}\naffine.parallel (%j, %i) = (0, 0) to (5, 4) {"])
@pytest.mark.parametrize(
    ("stored", "first", "end", "expected"),
    [
        ("ab", 0, "6", ("6", "0", "6")),
        ("with_beta", 0, "6", ("6", "0", "6")),
        ("ab", 0, "%n", ("max(%n, 1)", "0", "max(%n, 1)")),
        ("twice_ab", 0, "6", ("5", "1", "6")),
        ("ab", 2, "6", ("5", "1", "6")),
    ],
)
def test_a_peeled_first_term_counts_if_it_is_one(stored, first, end, expected, between, raising):
    text = PEELED.format(stored=stored, first=first, end=end, between=between)
    (found,), raised = raising(text)
    assert tuple(map(str, (found.reduction.extent, *found.bounds))) == expected
    assert "affine" not in dialects_in(raised)
    for n in (0, 4):
        a, b, c = small_integers((4, 6), (6, 5), (4, 5))
        term, rest = np.outer(a[:, first], b[first]), slice(1, n if end == "%n" else 6)
        start = {"ab": term, "with_beta": 2 * c + term, "twice_ab": 2 * term}[stored]
        raised.run(a, b, c, n)
        np.testing.assert_array_equal(c, start + a[:, rest] @ b[rest])


@pytest.mark.parametrize(("position", "k"), [(0, 6), (1, 5)])
def test_a_peeled_first_term_must_have_the_loops_alpha(position, k, raising):
    text = PEELED.format(stored="twice_ab", first=0, end=6, between="")
    text = text.replace("%n: index", "%alphas: memref<2xf32>").replace(
        "%twice_ab = arith.mulf %two,",
        f"%own = affine.load %alphas[{position}] : memref<2xf32> %twice_ab = arith.mulf %own,",
    )
    text = text.replace(
        "%sum = math.fma %a,",
        """%alpha = affine.load %alphas[0] : memref<2xf32>
        %scaled = arith.mulf %alpha, %a : f32
        %sum = math.fma %scaled,""",
    )
    (found,), raised = raising(text)
    (a, b, c), alphas = small_integers((4, 6), (6, 5), (4, 5)), np.float32([2, 3])
    raised.run(a, b, c, alphas)
    np.testing.assert_array_equal(c, (a * alphas[[position, 0, 0, 0, 0, 0]]) @ b)
    assert found.k == k


UNROLLED_WITH_ALPHA = """\
memref.global @alpha : memref<f32> = dense<1.0>
func.func private @double() {{
  %g = memref.get_global @alpha : memref<f32>
  {double}
  return
}}
func.func @f(%A: memref<4x6xf32>, %B: memref<6x5xf32>, %C: memref<4x5xf32>) {{
  %g = memref.get_global @alpha : memref<f32>
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  affine.store %one, %g[] : memref<f32>
  %alpha0 = affine.load %g[] : memref<f32>
  {before}
  affine.for %i = 0 to 4 {{
    affine.for %j = 0 to 5 {{
      %alpha1 = affine.load %g[] : memref<f32>
      %sum = affine.for %k = 0 to 6 step 2 iter_args(%s0 = %zero) -> f32 {{
        {terms}
        affine.yield %s2 : f32
      }}
      affine.store %sum, %C[%i, %j] : memref<4x5xf32>
      {inside}
    }}
  }}
  return
}}"""
DOUBLE = """%old = affine.load %g[] : memref<f32>
  %new = arith.addf %old, %old : f32
  affine.store %new, %g[] : memref<f32>"""


@pytest.mark.parametrize(
    ("before", "inside", "second_alpha"),
    [
        ("", "", 1),
        ("func.call @double() : () -> ()", "", 2),
        ("", DOUBLE, 2.0 ** np.arange(20).reshape(4, 5)),
    ],
)
def test_two_loads_are_one_alpha_unless_it_changes_between(before, inside, second_alpha):
    terms = "\n".join(
        f"""%a{n} = affine.load %A[%i, %k + {n}] : memref<4x6xf32>
        %b{n} = affine.load %B[%k + {n}, %j] : memref<6x5xf32>
        %scaled{n} = arith.mulf %alpha{n}, %a{n} : f32
        %s{n + 1} = math.fma %scaled{n}, %b{n}, %s{n} : f32"""
        for n in (0, 1)
    )
    text = UNROLLED_WITH_ALPHA.format(double=DOUBLE, before=before, terms=terms, inside=inside)
    raised, (a, b, c) = compiled(text, "raise-gemm"), small_integers((4, 6), (6, 5), (4, 5))
    raised.run(a, b, c)
    expected = a[:, ::2] @ b[::2] + second_alpha * (a[:, 1::2] @ b[1::2])
    np.testing.assert_allclose(c, expected, rtol=1e-5)
    assert ("linalg" in dialects_in(raised)) == (not before and not inside)
