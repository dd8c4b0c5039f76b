# ruff: noqa: F821 (lit defines `config`)
from pathlib import Path

import lit.formats

config.name = "hoist-dma"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(Path(__file__).parents[1] / "build" / "lit")
