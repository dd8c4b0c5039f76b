"""No output replaces a file that the command read, or another output."""

import json
import os
import py_compile
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

COPY = """func.func @copy(%x: memref<4x4xf32>, %y: memref<4x4xf32>) {
  nki.dma_copy dst(%y) src(%x)
  return
}
"""
KERNEL = """
import nki, nki.language as nl, numpy as np
from beside import FACTOR

@nki.jit
def kernel(x):
    import late
    try:
        np.load("table.npy")
    except Exception:
        pass
    nl.store(x, nl.multiply(nl.load(x), FACTOR))
"""
PLUGIN = """
from xdsl.passes import ModulePass
import plugin_part

open("settings.txt").close()

class Nothing(ModulePass):
    name = "nothing"
    def apply(self, ctx, op): pass
"""


@pytest.fixture(autouse=True)
def files(command, monkeypatch):
    texts = {"a.mlir": COPY, "k.py": KERNEL, "beside.py": "FACTOR = 2", "plugin.py": PLUGIN}
    for name, text in {"late.py": "", "plugin_part.py": "", "settings.txt": "", **texts}.items():
        Path(name).write_text(text)
    py_compile.compile("beside.py")
    np.save("x.npy", x := np.eye(4, dtype=np.float32))
    np.save("table.npy", x)
    np.savez("data.npz", x=x, other=x)
    for name in "xy":
        save_file({name: x}, f"{name}.safetensors")
    shards = {name: f"{name}.safetensors" for name in "xy"}
    Path("index.json").write_text(json.dumps({"weight_map": shards}))
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    for name in ("plugin", "plugin_part"):
        sys.modules.pop(name, None)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def refused(command, message, *arguments):
    before = contents()
    status, output, errors = command(*arguments)
    assert (status, output, contents()) == (1, "", before)
    assert message in errors


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("line", "read"),
    [
        ("run a.mlir --trace", "a.mlir"),
        ("run a.mlir --input data.npz:x --save", "data.npz"),
        ("run a.mlir --input bf16=x.npy --save", "x.npy"),
        ("run a.mlir --expect arg1=x.npy --trace", "x.npy"),
        ("run a.mlir --input index.json:x --trace", "index.json"),
        ("run a.mlir --input index.json:x --save", "x.safetensors"),
        ("run a.mlir --input index.json:x --save", "y.safetensors"),
        ("run a.mlir --load-pass-plugin plugin --save", "plugin.py"),
        ("run k.py --param x=x.npy --save", "x.npy"),
        ("run k.py --input x.npy --save", "beside.py"),
        ("opt k.py --input x.npy -o", "k.py"),
        ("opt k.py --input x.npy -t nki-python -o", "k.py"),
        ("opt k.py --input x.npy -o", "late.py"),
        ("opt k.py --input x.npy -o", "table.npy"),
        ("opt a.mlir --input x.npy -o", "x.npy"),
        ("opt a.mlir -t nki-python -o", "a.mlir"),
        ("opt a.mlir --syntax-highlight -o", "a.mlir"),
        ("opt a.mlir --verify-diagnostics -o", "a.mlir"),
        ("opt a.mlir --load-pass-plugin plugin.py -o", "plugin.py"),
        ("opt a.mlir --load-pass-plugin plugin.py -o", "plugin_part.py"),
        ("opt a.mlir --load-pass-plugin plugin.py -o", "settings.txt"),
        ("pack data.npz:x --ratio 2 -o", "data.npz"),
        ("pack index.json:x --ratio 2 -o", "x.safetensors"),
        ("pack data.npz --unpack -o", "data.npz"),
    ],
)
def test_what_is_read_is_not_replaced(command, line, read, link):
    if link:
        link(read, "linked")
    output = "linked" if link else f"./{read}"
    refused(command, f"{read}: error: the output would replace this input", *line.split(), output)


def test_outputs_are_distinct(command):
    os.symlink("new", "linked")
    message = "both --save and --trace would write it"
    refused(command, message, "run", "a.mlir", "--save=new", "--trace=linked")
    assert command("run", "a.mlir", "--save=/dev/null", "--trace=/dev/null")[0] == 0


@pytest.mark.parametrize("path", ["missing/out.npz", ".", ""])
def test_what_cannot_be_written_is_refused_before_the_run(command, path):
    refused(command, "cannot write it", "run", "a.mlir", "--trace=table.npy", f"--save={path}")


def test_a_failure_in_one_output_keeps_the_other(command):
    before = contents()
    status, _, errors = command("run", "a.mlir", "--trace=table.npy", "--save=/dev/full")
    assert (status, "No space left" in errors, contents()) == (1, True, before)


def test_ir_is_rewritten_in_place(command):
    assert command("opt", "a.mlir", "-p=lower-to-bir", "-o=a.mlir")[0] == 0
    assert "bir." in Path("a.mlir").read_text()
    for source in ("a.mlir", "a.json"):
        assert command("opt", source, "-t=bir-json", "-o=a.json")[0] == 0
    refused(command, "would replace this input", "opt", "a.json", "-o=a.json")


@pytest.mark.slow
def test_redirections_count():
    def shell(line):
        environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
        return subprocess.run(line, shell=True, env=environment, capture_output=True).returncode

    assert shell("tilewright-opt -t nki-python -o a.mlir < a.mlir") == 1
    assert shell("tilewright-run a.mlir --trace t.json > t.json") == 1
    assert shell("tilewright-opt a.mlir -o /dev/stdout >> k.py") == 0
    assert Path("a.mlir").read_text() == COPY
    assert Path("k.py").read_text().startswith(KERNEL + "builtin.module")


@pytest.mark.parametrize("module", ["xdsl.ir", "numpy"])
def test_an_interrupted_import_prints_nothing(module):
    script = f"""
import signal, sys
from tilewright.tools.launch import opt

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as error:
                raise ImportError("as an extension module would") from error

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
sys.exit(opt())
"""
    line = [sys.executable, "-c", script, "a.mlir", "--input=x.npy"]
    result = subprocess.run(line, capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", -15), ("SIGHUP", -1), ("SIGINT", 130)])
def test_a_signal_leaves_no_draft(name, status):
    Path("signalling.py").write_text(f"import signal; signal.raise_signal(signal.{name})")
    script = f"""
import shutil, signal, sys
from tilewright.tools.launch import opt

signal.signal(signal.{name}, signal.default_int_handler if {status > 0} else signal.SIG_DFL)
shutil.copymode = lambda *_: __import__("signalling")  # The draft is written by then.
sys.exit(opt())
"""
    before = set(Path().iterdir())
    line = [sys.executable, "-B", "-c", script, "a.mlir", "-o", "a.mlir"]
    assert subprocess.run(line).returncode == status
    assert (set(Path().iterdir()), Path("a.mlir").read_text()) == (before, COPY)


@pytest.mark.slow
@pytest.mark.parametrize("words", ["a.mlir -o b.mlir >&- 2>&-", "a.mlir >&-", "<&-"])
def test_a_closed_stream_is_empty(words):
    line = f"'{Path(sys.executable).parent}/tilewright-opt' {words}"
    result = subprocess.run(line, shell=True, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
