# ruff: noqa: F821 (lit defines `config`)
import shutil
import sys
from pathlib import Path

import lit.formats

tests = Path(__file__).parent

config.name = "tilewright"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "unit", "bench"]
config.test_source_root = str(tests)
config.test_exec_root = str(tests.parent / "build" / "lit")
config.environment["OPENBLAS_NUM_THREADS"] = "1"

config.substitutions += [
    ("%python", sys.executable),
    ("%examples", str(tests.parent / "examples")),
    ("%generic", "tilewright-opt --split-input-file --print-op-generic"),
    ("%opt", "tilewright-opt --split-input-file"),
]
if shutil.which("mlir-opt-22"):
    config.available_features.add("mlir-opt")
