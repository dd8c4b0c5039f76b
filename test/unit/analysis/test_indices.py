import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from levels import compile_text
from xdsl.dialects import func

from tilewright.analysis.indices import Axis, Index, index_of

EXTENTS = (6, 8)

expressions = st.recursive(
    st.sampled_from([("axis", 0), ("axis", 1)]),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from([operator.add, operator.sub]), inner, inner),
        st.tuples(st.sampled_from([operator.add, operator.mul]), inner, st.integers(-9, 9)),
        st.tuples(st.sampled_from([operator.floordiv, operator.mod]), inner, st.integers(1, 12)),
    ),
    max_leaves=6,
)


def build(tree, axes):
    if isinstance(tree, int):
        return tree
    if tree[0] == "axis":
        return axes[tree[1]]
    return tree[0](build(tree[1], axes), build(tree[2], axes))


@settings(max_examples=200)
@given(expressions)
def test_simplifying_keeps_values_and_intervals_hold(tree):
    axes = [Axis(extent) for extent in EXTENTS]
    index = build(tree, [Index.of(axis) for axis in axes])
    expr, (low, high) = index.to_affine([], axes), index.interval()
    for point in np.ndindex(EXTENTS):
        assert low <= expr.eval(point, []) == build(tree, point) <= high


def test_a_quotient_and_its_remainder_rejoin():
    index = Index.of(Axis(100)) * 3 + 1
    assert index // 8 * 8 + index % 8 == index


def test_long_chains_of_arithmetic_fold():
    chain = "\n".join(f"%v{i + 1} = arith.addi %v{i}, %two : index" for i in range(1500))
    program = compile_text(
        f"func.func @f(%v0: index) -> index {{\n%two = arith.constant 2 : index\n{chain}\n"
        "return %v1500 : index\n}"
    )
    (returned,) = (op for op in program.module.walk() if isinstance(op, func.ReturnOp))
    assert index_of(returned.operands[0]) == Index.of(returned.parent.args[0]) + 3000


@pytest.mark.parametrize(
    ("op", "reference"),
    [
        ("addi", np.add),
        ("subi", np.subtract),
        ("muli", np.multiply),
        ("divsi", lambda a, b: np.trunc(a / b)),
        ("remsi", np.fmod),
        ("floordivsi", np.floor_divide),
        ("ceildivsi", lambda a, b: np.ceil(a / b)),
        ("divui", lambda a, b: a.view(np.uint8) // b.view(np.uint8)),
        ("remui", lambda a, b: a.view(np.uint8) % b.view(np.uint8)),
        ("minsi", np.minimum),
        ("maxui", lambda a, b: np.maximum(a.view(np.uint8), b.view(np.uint8))),
        ("xori", np.bitwise_xor),
    ],
)
def test_integer_ops_wrap_as_numpy_does(op, reference):
    program = compile_text(
        f"func.func @f(%a: i8, %b: i8) -> i8 {{\n%c = arith.{op} %a, %b : i8\nreturn %c : i8\n}}"
    )
    a, b = np.random.default_rng(0).integers(-127, 128, (2, 60)).astype(np.int8)
    b[b == 0] = 1
    found = [program.run(*pair)[0] for pair in zip(a, b, strict=True)]
    assert found == reference(a, b).astype(np.int8).tolist()


@pytest.mark.parametrize(
    ("op", "reference"),
    [
        ("arith.shli", lambda a, b: a << b),
        ("arith.shrsi", lambda a, b: a >> b),
        ("arith.shrui", lambda a, b: a % 2**128 >> b),
        ("math.ipowi", pow),
    ],
)
def test_integers_wider_than_an_index_keep_their_upper_bits(op, reference):
    program = compile_text(f"""func.func @f(%x: i64, %y: i64) -> (i64, i64) {{
      %a = arith.extsi %x : i64 to i128
      %b = arith.extsi %y : i64 to i128
      %c = {op} %a, %b : i128
      %word = arith.constant {2**64} : i128
      %upper = arith.divui %c, %word : i128
      %low = arith.trunci %c : i128 to i64
      %high = arith.trunci %upper : i128 to i64
      return %low, %high : i64, i64
    }}""")
    for a, b in [(-12345678901, 3), (-12345678901, 64), (987654321987, 70), (-3, 127)]:
        low, high = (int(half) % 2**64 for half in program.run(a, b))
        assert high << 64 | low == reference(a, b) % 2**128


@pytest.mark.parametrize("pipeline", ["", "lower-affine"])
def test_affine_arithmetic_rounds_as_python_does(pipeline):
    program = compile_text(
        """func.func @f(%a: index, %n: index) -> index {
          %r = affine.for %i = max affine_map<()[a] -> (a, -20)>()[%a] to %n step 3
              iter_args(%sum = %n) -> index {
            %t = affine.apply affine_map<(i) -> (
              i mod 8 + i floordiv 5 * 10 + i ceildiv 4 * 100)>(%i)
            %u = affine.if affine_set<(i) : (i mod 2 == 0, 9 - i >= 0)>(%i) -> index {
              affine.yield %t : index
            } else {
              affine.yield %i : index
            }
            %next = arith.addi %sum, %u : index
            affine.yield %next : index
          }
          return %r : index
        }""",
        pipeline,
    )
    assert ("affine." in str(program)) == (not pipeline)
    for a, n in np.random.default_rng(0).integers(-30, 30, (40, 2)).tolist():
        terms = (
            i % 8 + i // 5 * 10 - (-i // 4) * 100 if i % 2 == 0 and i <= 9 else i
            for i in range(max(a, -20), n, 3)
        )
        assert program.run(a, n) == (n + sum(terms),)
