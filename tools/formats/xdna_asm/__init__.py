"""XDNA2 assembly, in and out."""

from tilewright.tools.formats.xdna_asm.frontend import XdnaAsmFrontend
from tilewright.tools.formats.xdna_asm.target import XdnaAsmTarget

__all__ = ["XdnaAsmFrontend", "XdnaAsmTarget"]
