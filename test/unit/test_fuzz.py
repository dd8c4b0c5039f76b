"""Seeded mutations of each input that we parse. Any outcome but a result or a diagnostic is a bug.

FUZZ_ROUNDS=2000 pytest test/unit/test_fuzz.py searches further.
"""

import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from levels import ROOT

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
TOKEN = re.compile(r'"[^"\n]*"|[%#@!^]?[\w.]+|\S')
ODD = (
    *("-1", "0", "1", "3", "129", "65536", str(2**63), "9" * 5000, "1e999", "1.5", "null", "true"),
    *('""', '"\\u001b"', "[]", "{}", "[[]]", "?", "é", "\0", "", "(", ")", "<", ">", ",", ":", ";"),
)
WRAPPED_EXCEPTION = re.compile(r"(?m)^\S+: error: .*\b[A-Z]\w*(Error|Exception|Iteration)\b")


def mutated(text, rng):
    for _ in range(rng.choice([1, 1, 2])):
        tokens = list(TOKEN.finditer(text))
        token = rng.choice(tokens) if tokens else re.match("", text)
        alike = [
            t[0] for t in tokens if t[0][0] == token[0][0] or t[0].isdigit() == token[0].isdigit()
        ]
        lines = text.split("\n")
        match rng.randrange(8):
            case 0:
                text = text[: token.start()]
            case 1:
                lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
                text = "\n".join(lines)
            case choice:
                new = rng.choice(ODD if choice < 5 or not alike else alike)
                text = text[: token.start()] + new + text[token.end() :]
    return text


def check(outcome, text):
    status, _, errors = outcome
    assert status == 0 or (status in (1, 2) and "error: " in errors), text
    assert not WRAPPED_EXCEPTION.search(errors), f"{errors}\n{text}"


def fuzz(command, name, seeds, *arguments):
    for number in range(ROUNDS):
        rng = random.Random(f"{name}{number}")
        Path(name).write_text(text := mutated(rng.choice(seeds), rng), encoding="utf-8")
        check(command(arguments[0], name, *arguments[1:]), text)


def functions_of(*patterns):
    """Each function of some lit files that stands alone, without comments."""
    texts = (path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern)))
    bare = (re.sub(r"(?m)^\s*//.*\n", "", text) for text in texts)
    return [found for text in bare for found in re.findall(r"(?ms)^func\.func.*?^}$", text)]


def test_bir_json(command):
    example = ROOT / "examples/sparse_layer.mlir"
    status, text, _ = command("opt", example, "-p", "lower-to-bir", "-t", "bir-json")
    assert status == 0
    fuzz(command, "a.json", [text], "opt")


def test_xdna_assembly(command):
    seeds = [path.read_text() for path in ROOT.glob("examples/*.s")]
    fuzz(command, "a.s", seeds, "run", "--input", "8x8xbf16", "--input", "8x8xbf16")


def test_upstream_syntax(command):
    seeds = functions_of("test/dialects/upstream/*.mlir", "test/passes/gemm/*.mlir")
    fuzz(command, "upstream.mlir", seeds, "opt", "-p", "gemm-advice,raise-gemm")


def test_our_own_syntax(command):
    fuzz(command, "own.mlir", functions_of("test/dialects/**/*syntax.mlir"), "opt")


@pytest.mark.parametrize(
    "value", ["4x3xbf16", "x.npy", "bf16=x.npy", "both.npz:x", "f16=both.npz:y", "1.5"]
)
def test_input_values(command, value):
    np.save("x.npy", x := np.ones((4, 3), np.float32))
    np.savez("both.npz", x=x, y=x)
    Path("a.mlir").write_text("func.func @f(%x: memref<?x3xbf16>, %y: f32) { return }")
    for number in range(ROUNDS // 4):
        text = mutated(value.replace("x3x", " x 3 x "), random.Random(number)).replace(" ", "")
        for inputs in ([f"--input={text}"], ["--input=x.npy", f"--input={text}"]):
            check(command("run", "a.mlir", *inputs), text)
