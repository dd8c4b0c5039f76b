import subprocess
import sys
import tomllib
from importlib import import_module

import pytest
from levels import ROOT


def test_every_folder_is_linked_mapped_checked_and_layered():
    tools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]
    folders = {path.parent.name for path in ROOT.glob("*/__init__.py")}
    links = {path.name for path in (ROOT / "src/tilewright").iterdir() if path.is_symlink()}
    mapped = set(tools["setuptools"]["package-dir"].values()) - {"src/tilewright"}
    checked = {path.rpartition("/")[2] for path in tools["pyright"]["include"]} - {"src"}
    (contract,) = tools["importlinter"]["contracts"]
    layered = {name for layer in contract["layers"] for name in layer.split(" | ")}
    assert folders == links == mapped == checked == layered


def test_start_up_imports_no_dialect_that_the_input_may_not_use():
    code = "import sys, tilewright.tools.opt; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {f"xdsl.dialects.{name}" for name in ("arith", "linalg", "llvm")} & set(loaded)


def test_a_product_imports_and_defines_only_what_it_needs(tmp_path):
    (path := tmp_path / "product.mlir").write_text("""
        func.func @product(%a: memref<512x4xbf16>, %b: memref<4x2xbf16>, %c: memref<512x2xf32>) {
          linalg.matmul ins(%a, %b : memref<512x4xbf16>, memref<4x2xbf16>)
                        outs(%c : memref<512x2xf32>)
          return
        }""")
    code = f"""
import sys
from tilewright.tools.run import main
assert main([{str(path)!r}, "-p", "lower-to-bir"]) == 0
from tilewright.dialects import bir, nki, penguin
made = (op for level in (nki.NkiOp, penguin.PenguinOp, bir.BirOp) for op in level.__subclasses__())
print(*sys.modules, *(op.__name__ for op in made))
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert {"DmaCopyOp", "tilewright.interpreter.neuron.isa.dma"} <= loaded
    unused = {
        "xdsl.dialects": "cf llvm tensor vector",
        "tilewright": "frontend dialects.pe dialects.sparsecore passes.tensors.decomposition",
        "tilewright.hardware.neuron.isa": "gathers indirection random searches",
        "tilewright.interpreter.neuron": "isa.activation isa.random timing.schedule",
    }
    modules = {f"{home}.{name}" for home, names in unused.items() for name in names.split()}
    assert loaded & {*modules, "Max8Op", "IotaOp", "rich"} == set()


@pytest.mark.slow
def test_threads_may_meet_their_first_instructions_together():
    code = """
import sys
from concurrent.futures import ThreadPoolExecutor
from tilewright.hardware.neuron.isa import declarations
from tilewright.interpreter.neuron.isa import values_of
declared = list(declarations())
sys.setswitchinterval(1e-6)
found = list(ThreadPoolExecutor(8).map(values_of, declared))
assert found == list(map(values_of, declared))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("level", ["nki", "penguin", "bir"])
def test_a_dialect_lists_the_ops_that_it_makes_on_first_use(level):
    module = import_module(f"tilewright.dialects.{level}")
    assert {op.__name__ for op in module.DECLARED_OPS} < set(dir(module))


@pytest.mark.slow
def test_lowering_does_not_import_numpy():
    code = (
        "import sys; from tilewright.tools.opt import main;"
        "status = main(['examples/sparse_layer.mlir', '-p', 'lower-to-bir']);"
        "sys.exit(status or 'numpy' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True).returncode == 0
    )
