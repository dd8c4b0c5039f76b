"""Writes the stubs of what is made from the instructions' declarations. `make docs` runs it.

Editors and pyright read these in place of the modules that make the classes and functions.
"""

import inspect
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from xdsl.irdl import OptionalDef

from tilewright.dialects.checked_op import SEGMENTS
from tilewright.frontend.nki.instructions import FUNCTION_OPS, signature

ROOT = Path(__file__).parents[1]
NOTICE = "# Generated from hardware/neuron/isa by `make docs`."


def stubs() -> dict[str, str]:
    found = {f"dialects/{name}/ops.pyi": ops_stub(name) for name in ("nki", "penguin", "bir")}
    found["frontend/nki/instructions.pyi"] = functions_stub()
    return {path: "\n".join([NOTICE, *lines]) + "\n" for path, lines in found.items()}


def summary(op: type) -> str:
    return f'    """{inspect.getdoc(op).splitlines()[0]}"""'


def ops_stub(level: str) -> Iterator[str]:
    base = f"{level.title()}Op"
    if level != "nki":  # The lower levels' ops take symbols.
        yield "from collections.abc import Sequence"
    yield "from typing import Any\n"
    yield "from xdsl.ir import SSAValue\n"
    yield f"from tilewright.dialects.{level}.base import {base}"
    yield "from tilewright.dialects.neuron.declared import DeclaredOps\n"
    yield f"DECLARED_OPS: DeclaredOps[{base}]"
    for op in import_module(f"tilewright.dialects.{level}.ops").DECLARED_OPS:
        definition, keywords = op.get_irdl_definition(), {}
        yield f"\nclass {op.__name__}({base}):\n{summary(op)}"
        for name, is_optional in op.declared_operands().items():
            yield f"    {name}: SSAValue{' | None' * is_optional}"
            keywords[name] = "SSAValue | None = ..." if is_optional else "SSAValue"
        for accessor, (name, _) in definition.accessor_names.items():
            found = definition.properties[name]
            if accessor in vars(op) and not hasattr(op.__base__, accessor):
                yield f"    {accessor}: Any"
            is_optional = isinstance(found, OptionalDef) or found.default_value is not None
            keywords[name] = "Any = ..." if is_optional else "Any"
        if "symbols" in dict(definition.operands):
            keywords["symbols"] = "Sequence[SSAValue] = ..."
        listed = ", ".join(f"{name}: {kind}" for name, kind in keywords.items() if name != SEGMENTS)
        yield f"    def __init__(self, *, {listed}) -> None: ..."


def functions_stub() -> Iterator[str]:
    yield "from collections.abc import Sequence"
    yield "from enum import Enum"
    yield "from typing import Any\n"
    yield "from tilewright.frontend.nki import constants"
    yield "from tilewright.frontend.nki.registers import VirtualRegister"
    yield "from tilewright.frontend.nki.tensor import Tensor"
    yield "from tilewright.frontend.tracing.ordering import NkiInstruction\n"
    yield f"__all__ = {[op.DECLARATION.NAME for op in FUNCTION_OPS]}\n".replace("'", '"')
    for op in FUNCTION_OPS:
        yield from (signature(op), summary(op))


if __name__ == "__main__":
    for path, text in stubs().items():
        (ROOT / path).write_text(text, encoding="utf-8")
