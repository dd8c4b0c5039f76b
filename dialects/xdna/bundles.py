"""The ops of a scheduled kernel's code."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Self, cast

from xdsl.dialects.builtin import I64, ArrayAttr, IntegerAttr, StringAttr, i64
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import opt_prop_def, prop_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, NoTerminator

from tilewright.dialects.checked_op import CheckedOp, op_named
from tilewright.dialects.upstream.syntax import parse_block
from tilewright.hardware.xdna.bundles import FULL_BUNDLE_BYTES, bundle_bytes
from tilewright.hardware.xdna.expressions import quoted
from tilewright.hardware.xdna.instructions import Instruction, check_slots_differ
from tilewright.hardware.xdna.opcodes import Slot
from tilewright.hardware.xdna.registers import Register
from tilewright.hardware.xdna.syntax import parse_instruction
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.locations import op_error

_parse = lru_cache(maxsize=4096)(parse_instruction)
_LABEL = re.compile(r"[\w.$]+")


def check_children(op: Operation, expected: type[Operation], description: str) -> None:
    for child in op.regions[0].block.ops:
        if not isinstance(child, expected):
            raise TilewrightError(f"holds {child.name}, expected only {description}")


def bundles_of(op: Operation) -> list["BundleOp"]:
    return cast(list[BundleOp], list(op.regions[0].block.ops))


def check_code(op: Operation) -> None:
    """Checks that the op holds bundles, and that each label which they use is on one of them."""
    if op.regions[0].block.args:
        raise TilewrightError("has block arguments, expected none")
    check_children(op, BundleOp, BundleOp.name)
    bundles = bundles_of(op)
    labels = Counter(name for bundle in bundles for name in bundle.label_names)
    if repeated := [name for name, count in labels.items() if count > 1]:
        raise TilewrightError(f"has the label {quoted(repeated[0])} twice")
    for issue in (issue for bundle in bundles for issue in bundle.issues):
        if (name := issue.instruction.label) is not None and name not in labels:
            raise op_error(issue, f"uses {quoted(name)}, expected the label of a bundle")


@op_named("xdna.bundle")
class BundleOp(CheckedOp):
    """The operations of one cycle: at most one for each of the slots V, A, B, S, M and X.

    A jump or a hardware loop names it by one of its `labels`. It takes 16 bytes of program memory,
    unless `bytes` says that it leaves idle slots out.

    ```mlir
    xdna.bundle attributes {labels = [".Lstart"], bytes = 10} {
      xdna.issue "vldb x0, [p1], #64"
      xdna.issue "movxm r1, #16256"
    }
    ```
    """

    labels = opt_prop_def(ArrayAttr[StringAttr])
    bytes = opt_prop_def(IntegerAttr[I64])
    body = region_def("single_block")

    traits = traits_def(NoTerminator())

    @classmethod
    def of(
        cls, issues: Iterable["IssueOp"], labels: Sequence[str] = (), size: int = FULL_BUNDLE_BYTES
    ) -> Self:
        properties: dict[str, Attribute] = {}
        if labels:
            properties["labels"] = ArrayAttr(map(StringAttr, labels))
        if size != FULL_BUNDLE_BYTES:
            properties["bytes"] = IntegerAttr(size, i64)
        return cls.create(regions=[Region(Block(issues))], properties=properties)

    @property
    def label_names(self) -> list[str]:
        return [label.data for label in self.labels or ()]

    @property
    def size(self) -> int:
        return FULL_BUNDLE_BYTES if self.bytes is None else self.bytes.value.data

    @property
    def slots(self) -> set[Slot]:
        return {slot for issue in self.issues for slot in issue.instruction.opcode.slots}

    @property
    def issues(self) -> list["IssueOp"]:
        return cast(list[IssueOp], list(self.body.block.ops))

    def check(self) -> None:
        check_children(self, IssueOp, IssueOp.name)
        if not all(map(_LABEL.fullmatch, self.label_names)):
            raise TilewrightError("has a label that is no symbol")
        least = bundle_bytes(self.slots)
        if self.size not in range(least, FULL_BUNDLE_BYTES + 1, 2):
            raise TilewrightError(
                f"has {self.size} bytes, "
                f"expected an even number from {least} to {FULL_BUNDLE_BYTES}"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict_with_keyword()
        op = cls.from_dictionary([], attributes.data if attributes else {})
        op.add_region(parse_block(parser))
        return op

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.properties | self.attributes, print_keyword=True)
        printer.print_string(" " if self.issues else " {}")
        if self.issues:
            printer.print_region(self.body)


@op_named("xdna.issue")
class IssueOp(CheckedOp):
    """One operation on physical registers, as the assembly spells it.

    In Python, `op.instruction` has its opcode and operands.

    ```mlir
    xdna.bundle { xdna.issue "vmac.f dm0, dm0, ex0, ex4, r0" }
    ```
    """

    text = prop_def(StringAttr)

    traits = traits_def(HasParent(BundleOp))

    assembly_format = "$text attr-dict"

    @classmethod
    def of(cls, instruction: Instruction[Register]) -> Self:
        return cls.create(properties={"text": StringAttr(str(instruction))})

    @property
    def instruction(self) -> Instruction[Register]:
        return _parse(self.text.data)

    def check(self) -> None:
        opcode, earlier = self.instruction.opcode, self.prev_op
        while isinstance(earlier, IssueOp):
            check_slots_differ(opcode, earlier.instruction.opcode)
            earlier = earlier.prev_op
