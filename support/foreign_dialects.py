"""What to do about ops that Tilewright leaves to MLIR's own tools."""

_COMMANDS = {
    "tosa": "--pass-pipeline='builtin.module(func.func(tosa-to-linalg-named,tosa-to-linalg,"
    "tosa-to-arith,tosa-to-tensor))'",
    **dict.fromkeys(("arith", "math"), "--convert-elementwise-to-linalg"),
}
_BUFFERIZE = (
    "--one-shot-bufferize='bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map'"
)
_NOT_BUFFERIZED = ("tensor.bitcast", "tensor.gather", "tensor.scatter")
"""Those that mlir-opt cannot bufferize either."""


def advice_on(op_name: str) -> str:
    """How a message ends that refuses an op on tensors."""
    if op_name in _NOT_BUFFERIZED:
        return "; write it as a linalg.generic or a loop"
    return f"; convert it with: mlir-opt {_COMMANDS.get(op_name.partition('.')[0], _BUFFERIZE)}"
