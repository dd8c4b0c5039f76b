"""What xDSL's formats lack: source lines on the way in, and bytes on the way out."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.frontend import Frontend
from xdsl.utils.target import Target

from tilewright.support.sources import Source


@dataclass(frozen=True)
class SourceFrontend(Frontend):
    """An input format that reads a `Source`, and so can say where each op and error stands."""

    @abstractmethod
    def read(self, context: Context, source: Source) -> ModuleOp: ...

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        return self.read(ctx, Source(input_name, input.read().decode("utf-8-sig")))


@dataclass(frozen=True)
class BinaryTarget(Target):
    """An output format that is not text. Where only text will do, it is written in hexadecimal."""

    @abstractmethod
    def encode(self, context: Context, module: ModuleOp) -> bytes: ...

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(self.encode(ctx, module).hex() + "\n")
