"""Seeded mutations of each input that we parse. Any outcome but a result or a diagnostic is a bug.

FUZZ_ROUNDS=2000 FUZZ_SEED=1 pytest test/unit/tools/test_fuzz.py searches further.
"""

import ast
import io
import json
import os
import random
import re
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from textwrap import indent

import loky
import numpy as np
import pytest
from levels import ROOT
from safetensors.numpy import save

from tilewright import TilewrightError
from tilewright.dialects.nki import NKI
from tilewright.frontend.tracing import failures, misuse

ROUNDS, SEED = int(os.environ.get("FUZZ_ROUNDS", "60")), os.environ.get("FUZZ_SEED", "0")
TOKEN = re.compile(r'"[^"\n]*"|\d+|(?<=\d)x|[%#@!^]?[\w.]+|\S')
NUMBERS = (-1, 0, 1, 2, 3, 129, 65536, 2**31, 2**63 - 1, 2**63)
ODD = (
    *("9" * 5000, "1e999", "1.5", "null", "true", '""', '"\\u001b"', "[]", "{}", "[[]]"),
    *("?", "é", "\0", "(", ")", "<", ">", ",", ":", ";"),
)
SIZES = ("", "?x", "0x", "1x", "3x", "129x", "2x2x", "4294967296x")
ELEMENTS = ("f16", "bf16", "f32", "f64", "f8E4M3FN", "i1", "i8", "i32", "ui8", "index")
ODD_PYTHON = (
    *("None", "True", "-1", "0", "1", "3", "129", "2**40", "1.5", "1e999", "'a'", "...", "()"),
    *("[]", "[[1]]", "(0, 0)", "(1,)", "(-1, 2)", "{}", "len", "nl.int8", "nl.psum", "nl.add"),
)
PYTHONS_WORDS = re.compile(
    r"(?m)^\S+: (error|warning): .*(\b[A-Z]\w*(Error|Exception|Iteration)\b|NoneType|<class "
    r"|object has no attribute|object is not|index out of range|values to unpack|invalid literal"
    r"|zip\(\)|sys\.set_|Forward declared)"
)
"""An exception that was caught and shown is no diagnostic either."""

XDNA_STREAM = """// tilewright.p0 = 16x8xbfp16@tiles
// tilewright.p2 = 16x8xbfp16@tiles
.globl copy
copy:
  movx r24, #0 ; mov r26, #0 ; mova r1, #2
  paddxm [sp], #64
  st lr, [sp, #-4] ; vlda.fill.512 [p0, lf0, r24]
.p2align 4
.Lnext:
  vlda.pop.576 ex0, [p0, lf0, r24] ; add r1, r1, #-1
  jl #pause
  .rept 5
  nop
  .endr
  vst.push.576 ex0, [p2, sf, r26] ; jnz r1, #.Lnext
  .rept 5
  nop
  .endr
  vst.flush.512 [p2, sf, r26] ; lda lr, [sp, #-4]
  .rept 6
  nop
  .endr
pause:
  ret lr
  .rept (1 << 2) + 1
  nop
  .endr
"""
PALLAS_FILE = """import jax, jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu, tpu_sc as plsc
def f(array):
    mesh = plsc.VectorSubcoreMesh(
        core_axis_name="c", subcore_axis_name="s", num_cores=1, num_subcores=2)
    scratch = [pltpu.VMEM((4, 16), "int32"), pltpu.VMEM((16,), "int32"), pltpu.SMEM((4,), "int32"),
        pltpu.VMEM_SHARED((4, 16), "int32"), pltpu.SemaphoreType.DMA((2,)),
        pltpu.SemaphoreType.REGULAR]
    @pl.kernel(out_type=array, mesh=mesh, scratch_types=scratch)
    def kernel(x, y, rows, row, words, shared, done, ready):
        s = i = jax.lax.axis_index("s")
        pltpu.sync_copy(x, rows)
        v = rows[0]
        row[...] = v % 4
{}
        pltpu.sync_copy(rows.at[pl.ds(2 * s, 2)], y.at[pl.ds(2 * s, 2)])
    return kernel(array)
"""
PALLAS_BODIES = [
    """copy = pltpu.async_copy(x.at[row.at[pl.ds(0, 4)]], rows, done.at[1])
copy.wait()
pltpu.sync_copy(rows.at[s], shared.at[s], add=False)
pl.semaphore_signal(ready, 1, device_id={"s": 1 - s})
pl.semaphore_wait(ready, 1)
pltpu.sync_copy(shared.at[1 - s, pl.ds(0, 8)], row.at[pl.ds(8, 8)])""",
    """@plsc.parallel_loop(0, 4, 1, carry=v)
def total(i, v):
    words[i] = jnp.sum(v.astype("int32")).astype("int32")
    plsc.addupdate_scatter(row, [rows[i] % 16], v, mask=v > 2)
    return v + plsc.load_gather(rows.at[i], [v % 16])
plsc.store_compressed(rows.at[1, pl.ds(0, 16)], plsc.cumsum(total), mask=v < 8)""",
    """w = jnp.maximum(v.astype("float32") * 2, v[3]).reshape(2, 8)[1, 0:8:1]
rows[2, pl.ds(8, 8)] = plsc.bitcast(jnp.abs(w.astype("float32")), "int32")
rows.reshape(8, 8)[1, 0:8:1] = jnp.where(w > 1, 3, v[0:8] // 2).astype("int32")
v = jnp.concatenate([v[:8], v[8:]])
row[...] = jax.lax.fori_loop(0, s + 2, lambda i, v: v + rows[i], v)""",
    """def step(block):
    rows[3] = block[0] + jnp.arange(16)
blocks = [pl.BlockSpec((1, 16), lambda i: (i + 0, 0))]
pltpu.emit_pipeline(step, grid=(4,), in_specs=blocks)(x)
pl.when(s == 1)(lambda: pl.run_scoped(lambda r: r.set(v), pltpu.VMEM((16,), "int32")))""",
]
PYTHON_KINDS = [
    [
        "0",
        "1",
        "2",
        "3",
        "4",
        "8",
        "16",
        "(-1)",
        "65536",
        "2147483647",
        "True",
        "1.5",
        "None",
        "()",
    ],
    ["0", "1", "s", "i", "v", "row", "...", "slice(None, None, 2)", "slice(None, None, -1)"],
    ["x", "y", "rows", "row", "words", "shared", "done", "ready"],
    [f'"{name}"' for name in ("int32", "float32", "uint32", "bfloat16", "int8", "bool")],
    ["+", "-", "*", "//", "%", ">", "<", "==", "<<", "&", "/", "**"],
    ["sum", "abs", "max", "min", "argmax", "cumsum", "sort", "sign", "flip", "any", "exp"],
]


def kind_of(token):
    return "number" if token.isdigit() else "word" if token[0].isalpha() else token[0]


def mutated(text, rng):
    """Mostly puts a token in the place of one of its kind, which gets furthest."""
    tokens, lines = list(TOKEN.finditer(text)), text.split("\n")
    token = rng.choice(tokens)
    match rng.choice(["cut", "line", "drop", "odd", "alike", "alike", "number", "number"]):
        case "cut":
            return text[: token.start()]
        case "line":
            line = lines.pop(rng.randrange(len(lines)))
            for _ in range(rng.randrange(3)):
                lines.insert(rng.randint(0, len(lines)), line)
            return "\n".join(lines)
        case "drop":
            new = ""
        case "odd":
            new = rng.choice(ODD)
        case "alike":
            token = rng.choice([t for t in tokens if len(t[0]) > 1] or tokens)
            new = rng.choice([t[0] for t in tokens if kind_of(t[0]) == kind_of(token[0])])
        case _:
            token = rng.choice([t for t in tokens if t[0].isdigit()] or tokens)
            new = str(rng.choice(NUMBERS))
    return text[: token.start()] + new + text[token.end() :]


def places(value):
    """Each (container, key) of a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutated_json(text, rng):
    """Changes the tree, since most changes to the text only test the standard library."""
    everywhere = list(places(root := json.loads(text)))
    holder, key = rng.choice(everywhere)
    match rng.choice(["text", "drop", "any", "alike", "alike", "inside", "inside"]), holder[key]:
        case "text", _:
            return mutated(text, rng)
        case "drop", _:
            del holder[key]
        case "alike", _:
            holder[key] = json.loads(
                json.dumps(rng.choice([h[k] for h, k in everywhere if k == key]))
            )
        case "inside", str(found) if found.strip():
            holder[key] = mutated(found, rng)
        case "inside", int():
            holder[key] = rng.choice(NUMBERS)
        case _:
            holder[key] = rng.choice([None, True, -1, 1.5, 1e999, "", "é\ud800", [], [[]], {}])
    return json.dumps(root)


def with_kindred_tokens(text, rng):
    """Keeps the syntax, since most other changes only test Python."""
    for _ in range(rng.randint(1, 2)):
        kind = rng.choice(PYTHON_KINDS[:1] * 4 + PYTHON_KINDS)
        pattern = "|".join(map(re.escape, kind))
        if found := list(re.finditer(rf"(?<!\w)({pattern})(?!\w)", text)):
            token = rng.choice(found)
            text = text[: token.start()] + rng.choice(kind) + text[token.end() :]
    return text


def resized(text, rng):
    """Changes a type wherever it stands, which the parser cannot notice."""
    types = re.findall(r"(?:tensor|memref)<[^<>]*>", text)
    if not types or rng.random() < 0.4:
        return mutated(text, rng)
    part = rng.choice(
        [*re.finditer(r"[\d?]+x|b?[fi]\d+|index|tensor|memref", old := rng.choice(types))]
    )
    is_size = part[0][0] in "?0123456789"
    new = rng.choice(SIZES if is_size else ["tensor", "memref"] if len(part[0]) == 6 else ELEMENTS)
    return text.replace(old, old[: part.start()] + new + old[part.end() :])


def mutated_python(text, rng):
    """Changes an argument, a size or a subscript, in a function's body."""
    tree, found = ast.parse(text), []
    for node in ast.walk(tree.body[-1]):
        match node:
            case ast.Call(args=items) | ast.Tuple(elts=items, ctx=ast.Load()):
                found += [(items, at) for at in range(len(items))]
            case ast.keyword():
                found.append((vars(node), "value"))
            case ast.Subscript():
                found.append((vars(node), "slice"))
            case ast.BinOp():
                found.append((vars(node), "right"))
    holder, key = rng.choice(found)
    other, at = rng.choice(found)
    old = ast.unparse(holder[key])
    changed = [f"({old})[{index}]" for index in ("0", "::2", ":0", "None", "...", "::-1", "0, 0")]
    choices = rng.choice([ODD_PYTHON, ODD_PYTHON, changed, [ast.unparse(other[at])]])
    if isinstance(holder[key], ast.Slice):
        choices = [*ODD_PYTHON, "::2", ":0", "::-1", "1:", "-3:999", "0:1.5", "::0"]
    holder[key] = ast.Name(rng.choice(choices))
    try:
        return ast.unparse(ast.parse(ast.unparse(tree)))
    except SyntaxError:  # A slice has moved out of its brackets.
        return mutated_python(text, rng)


def mutated_safetensors(data, rng):
    """Changes a byte, or else the header, which is JSON after its own length."""
    end = 8 + int.from_bytes(data[:8], "little")
    if rng.random() < 0.2:
        at = rng.randrange(rng.choice([8, end, len(data)]))
        return data[:at] + rng.choice([b"", rng.randbytes(1) + data[at + 1 :]])
    header = json.loads(data[8:end])
    holder = header[name := rng.choice(list(header))]
    if name == "__metadata__":
        holder |= {key: mutated_json(text, rng) for key, text in holder.items()}
    else:  # The library itself refuses what does not keep the size.
        dtype = {"F32": "I32 U32", "F16": "BF16 I16 U16", "U16": "F16 I16", "U8": "BOOL I8 F8_E4M3"}
        count = int(np.prod(shape := holder["shape"]))
        holder["dtype"] = rng.choice([holder["dtype"], *dtype.get(holder["dtype"], "F64").split()])
        holder["shape"] = rng.choice([shape, shape[::-1], [count], [1, count], [1, *shape]])
    text = json.dumps(header)
    text = (mutated_json(text, rng) if rng.random() < 0.3 else text).encode()
    return len(text).to_bytes(8, "little") + text + data[end:]


def fuzz(attempt, seeds, mutate=mutated, kinds=10):
    """`attempt` gives a command's outcome for a text. Only seeds that it accepts are used."""
    is_accepted = cache(lambda seed: attempt(seed)[0] == 0)
    rng, complaints = random.Random(SEED), set()
    for _ in range(ROUNDS):
        seed = next(filter(is_accepted, rng.sample(seeds, len(seeds))))
        status, _, errors = attempt(text := mutate(seed, rng))
        assert status == 0 or (status in (1, 2) and "error: " in errors), text
        assert not PYTHONS_WORDS.search(errors), f"{errors}\n{text}"
        complaints.update(re.findall(r"error: (.*)", errors)[:1])
    # Mutants that all fail alike, at their first token say, would show nothing.
    assert len(complaints) >= kinds


def on_file(command, tool, name, *flags):
    def attempt(text):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return command(tool, name, *flags)

    return attempt


def pieces_of(*patterns):
    """Each function of some lit files, with its part's aliases, or else the whole part."""
    found = []
    for path in (path for pattern in patterns for path in sorted(ROOT.glob(pattern))):
        for part in path.read_text().split("// -----"):
            part = re.sub(r"(?m)^\s*//.*\n", "", part)
            aliases = "".join(re.findall(r"(?m)^[#!]\w+ = .*\n", part))
            functions = re.findall(r"(?ms)^func\.func.*?^}$", part)
            found += [aliases + function for function in functions] or [part]
    return [piece for piece in found if piece.strip()]


@pytest.mark.slow
def test_bir_json(command):
    seeds = [
        command("opt", ROOT / path, *flags, "-t", "bir-json")[1]
        for path, *flags in (
            ("examples/sparse_layer.mlir", "--lower-to-bir"),
            ("examples/sparse_layer.mlir", "--lower-to-pe"),
            ("test/dialects/bir_syntax.mlir",),
        )
    ]
    assert all(seeds)
    fuzz(on_file(command, "opt", "a.json"), seeds, mutated_json)


@pytest.mark.slow
def test_xdna_assembly(command):
    seed = re.sub(r"//.*", "", (ROOT / "examples/xdna_tile.s").read_text())
    fuzz(on_file(command, "run", "a.s", "--input=8x16xbf16", "--input=16x8xbf16"), [seed])


@pytest.mark.slow
def test_xdna_loops_and_fifos(command):
    seeds = [re.sub(r"//(?! tilewright\.).*", "", (ROOT / "examples/xdna_axpy.s").read_text())]
    fuzz(on_file(command, "run", "a.s", "--profile"), [*seeds, XDNA_STREAM])


@pytest.mark.slow
def test_pallas_kernels(command, monkeypatch):
    pytest.importorskip("jax")
    from tilewright.frontend.pallas import functions

    traced, holds_kernel = [], functions.holds_kernel
    monkeypatch.setattr(functions, "holds_kernel", lambda j: traced.append(j) or holds_kernel(j))

    def attempt(body):
        traced.clear()
        run = on_file(command, "run", "a.py", "--entry=f", "--input=4x16xi32", "--profile")
        status, out, errors = run(PALLAS_FILE.format(indent(body, " " * 8)))
        assert status == 0 or re.search(r"(?m)^\S*a\.py:\d+:\d+: error: ", errors), errors
        # Until JAX has traced it, an exception is the kernel's own, and is rightly shown as one.
        return status, out, errors if traced else errors.replace("error: ", "error: \n")

    fuzz(attempt, PALLAS_BODIES, with_kindred_tokens)


@pytest.mark.slow
def test_upstream_syntax(command):
    seeds = pieces_of("test/dialects/upstream/*.mlir")
    fuzz(on_file(command, "opt", "a.mlir", "--allow-unregistered-dialect"), seeds)


@pytest.mark.slow
def test_loop_nests(command):
    seeds = pieces_of("test/passes/gemm/*.mlir")
    fuzz(on_file(command, "opt", "a.mlir", "-p", "gemm-advice,raise-gemm"), seeds)


def test_our_own_syntax(command):
    fuzz(on_file(command, "opt", "a.mlir"), pieces_of("test/dialects/**/*syntax.mlir"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "program"),
    [
        ("a.mlir", "func.func @f(%x: memref<?x3xbf16>, %y: f32, %z: i32) { return }"),
        ("a.py", "import nki\n@nki.jit\ndef f(x, y=0, z=0):\n    pass"),
    ],
    ids=["mlir", "python"],
)
def test_input_values(command, name, program):
    np.save("x.npy", x := np.ones((4, 3), np.float32))
    np.savez("both.npz", x=x, y=x)
    Path(name).write_text(program)
    seeds = ["4x3xbf16\n1.5\n7", "bf16=x.npy\n0.5", "both.npz:x\n-2e3\n0", "f16=both.npz:y\n1"]
    fuzz(lambda text: command("run", name, *(f"--input={v}" for v in text.split("\n"))), seeds)


def test_pipelines(command):
    Path("a.mlir").write_text("func.func @f() { return }")
    seed = 'builtin.module(func.func(cse), lower-to-bir{sparse-weights="any-float" buffers=2}, dce)'
    fuzz(lambda text: command("opt", "a.mlir", f"--passes={text}"), [seed])


@pytest.mark.slow
@pytest.mark.parametrize("pipeline", ["", "lower-to-bir"], ids=["host", "kernel"])
def test_exports(command, pipeline):
    seeds = pieces_of("test/passes/tensors/*.mlir", "test/passes/linalg/layers.mlir")
    seeds.append((ROOT / "examples/exports/linear.mlir").read_text())
    fuzz(on_file(command, "run", "a.mlir", "-p", pipeline), seeds, resized)


def instruction_examples():
    return [op.__doc__.partition("```mlir")[2].partition("```")[0] for op in NKI.operations]


def converted(command, *flags):
    """Each instruction's example, in another form."""
    outcomes = map(on_file(command, "opt", "a.mlir", *flags), instruction_examples())
    return [text for status, text, _ in outcomes if status == 0]


@pytest.mark.slow
def test_instructions(command):
    attempt = on_file(command, "run", "a.mlir", "--lower-to-bir", "--profile")
    fuzz(attempt, instruction_examples(), resized)


@pytest.mark.slow
def test_instructions_in_bir_json(command):
    seeds = converted(command, "--lower-to-bir", "-t", "bir-json")
    fuzz(on_file(command, "run", "a.json", "--profile"), seeds, mutated_json)


@pytest.fixture
def own_exceptions_are_bugs(monkeypatch):
    """Python's exceptions are diagnostics only where the kernel's own code has raised them."""

    def describe(error):
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        is_call = isinstance(error, TypeError) and re.search(r"\w\(\) .*argument", str(error))
        if isinstance(error, TilewrightError):
            return error.diagnostic.message.replace("<class ", "<")
        if is_call or frame.f_code.co_filename.endswith("a.py") or "__getattr__" in str(frame):
            return f"a fault of its own on line {line}"
        return f"InternalError at {frame.f_code.co_filename}:{line}: {error!r}"

    def wrong_argument(error):
        return (found := misuse.wrong_argument(error)) and found.replace("<class ", "<")

    monkeypatch.setattr(failures, "_describe", describe)
    monkeypatch.setattr(failures, "wrong_argument", wrong_argument)


def kernels_in(path):
    """Each function of a file, after the file's imports."""
    head, *kernels = (ROOT / path).read_text().split("@nki.jit")
    return [f"{head}@nki.jit{kernel}" for kernel in kernels]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("api", ["current", "older"])
def test_python_kernels(command, own_exceptions_are_bugs, api):
    attempt = on_file(command, "run", "a.py", *["--input=64x96xf32"] * 2, "--profile")
    fuzz(attempt, kernels_in(f"test/tools/Inputs/{api}_calls.py"), mutated_python)


def checkpoint():
    kept = np.tile([True, False, False, True], (8, 32))
    weights = np.where(kept, np.arange(1024, dtype=np.float16).reshape(8, 128), np.float16(0))
    return save(
        {
            **{"a.weight": weights, "b.weight_orig": weights + 1, "b.weight_mask": kept.view("u1")},
            "c.compressed": weights[kept].reshape(8, 64),
            "c.bitmask": np.packbits(kept, axis=1, bitorder="little"),
            "c.shape": np.array([[8], [128]]),
        }
    )


LAYER = """func.func @f(%w: memref<8x128xf16>, %x: memref<128x24xf16>, %y: memref<8x24xf32>) {
  linalg.matmul ins(%w, %x : memref<8x128xf16>, memref<128x24xf16>) outs(%y : memref<8x24xf32>)
  return
}"""


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["pack", "run"])
def test_checkpoints(command, tool):
    Path("a.mlir").write_text(LAYER)
    Path("a.safetensors").write_bytes(checkpoint())
    assert command("pack", "a.safetensors", "-o", "packed.safetensors")[0] == 0

    def attempt(data):
        Path("a.safetensors").write_bytes(data)
        if tool == "pack":
            return command("pack", "a.safetensors", "-o", "b.safetensors")
        given = f"--input=a.safetensors:{'abc'[sum(data) % 3]}.weight"
        return command("run", "a.mlir", "--sparse=arg0=2:4", given, "--lower-to-nki")

    fuzz(attempt, [checkpoint(), Path("packed.safetensors").read_bytes()], mutated_safetensors)


@pytest.mark.slow
def test_packed_archives(command):
    Path("a.safetensors").write_bytes(checkpoint())
    command("pack", "a.safetensors:a.weight", "--transpose", "--pattern=2:4", "-o", "a.npz")
    seed = dict(np.load("a.npz"))

    def mutate(_, rng):
        old = seed[key := rng.choice(list(seed))]
        changed = [old.T, old.ravel()[1:], old[None], old.astype(str), np.zeros_like(old)]
        arrays = seed | {key: rng.choice([*changed, *NUMBERS, 1.5, np.nan, 1j, "", [3, 2**40]])}
        np.savez(stream := io.BytesIO(), **arrays)
        return stream.getvalue()

    attempt = on_file(command, "pack", "a.npz", "--unpack", "-o", "a.npy")
    fuzz(attempt, [Path("a.npz").read_bytes()], mutate)


@pytest.mark.slow
def test_baselines(command):
    Path("a.mlir").write_text(LAYER)
    Path("a.mlir").write_text(command("opt", "a.mlir", "--lower-to-bir")[1])
    seed = command("run", "a.mlir", "--profile=json")[1]

    def attempt(text):
        Path("old.json").write_text(text, encoding="utf-8")
        form = ["table", "json"][len(text) % 2]
        status, out, errors = command("run", "a.mlir", "--baseline=old.json", f"--profile={form}")
        assert status or not re.search(r"\b(nan|inf|NaN|Infinity)\b", out), text
        return status, out, errors

    fuzz(attempt, [seed], mutated_json, kinds=2)


@pytest.mark.slow
def test_flags_of_sparsity_and_tuning(command, monkeypatch):
    def in_this_process(workers, env, **options):
        pool = ThreadPoolExecutor(1, **options)
        pool.shutdown = lambda **_: ThreadPoolExecutor.shutdown(pool)
        return pool

    monkeypatch.setattr(loky, "ProcessPoolExecutor", in_this_process)
    Path("a.mlir").write_text(LAYER)
    seeds = [
        "--sparse=arg0=2:4\n--compare=bf16,fp8,sparse",
        "--sparse=arg0=4:16\n--lower-to-nki\n--cores=2",
        "--sweep=block-m=128,256\n--sweep=order=nkm\n--sweep=buffers=1",
    ]
    fuzz(lambda text: command("run", "a.mlir", *text.split("\n")), seeds)


@pytest.mark.parametrize(
    ("package", "line", "message"),
    [
        ("nki", "nl.load(3)", "src is 3, expected a tensor"),
        ("nki", "nl.ndarray((8, 1.5), nl.float32)", "shape is (8, 1.5), expected integers"),
        ("nki", "x.ap([4, 1])", "pattern is [4, 1], expected [step, count] pairs"),
        ("nki", "nl.affine_range(2**40)", "expected at most 2,000,000 iterations"),
        ("neuronxcc.nki", "nl.affine_range(8 / 2)", "the range is (4.0,), expected integers"),
        ("neuronxcc.nki", "nl.zeros((8, 2**40), nl.float32)", "expected at most 2,147,483,648"),
    ],
)
def test_what_mutated_kernels_have_shown(command, package, line, message):
    text = f"import {package} as nki, {package}.language as nl\n@nki.jit\ndef f(x):\n    {line}"
    status, _, errors = on_file(command, "run", "a.py", "--input=8x4xf32")(text)
    assert (status, errors[:7]) == (1, "a.py:4:")
    assert message in errors
