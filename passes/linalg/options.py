"""The options of `convert-linalg-to-nki`, which the pipelines that run it have too."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from tilewright.passes.linalg.precision import Precision
from tilewright.passes.specialisation import NeedsSizes


@dataclass(frozen=True, kw_only=True)
class TilingOptions(NeedsSizes):
    operands: Precision = field(
        default="keep", metadata={"help": "the type to round a product's operands to"}
    )
    attention_weights: Literal["tf32", "keep"] = field(
        default="tf32",
        metadata={"help": "the type of a softmax in f32 between values and a result of 16 bits"},
    )
    block_m: int | None = field(
        default=None, metadata={"help": "the rows of A and C in a block, in place of the search's"}
    )
    block_n: int | None = field(
        default=None, metadata={"help": "the columns of B and C in a block"}
    )
    block_k: int | None = field(default=None, metadata={"help": "the depth of a block"})
    order: Literal["search", "nkm", "mkn"] = field(
        default="search",
        metadata={"help": "nkm holds a block of B while A streams past, and mkn one of A"},
    )
    sparse: Literal["auto", "always"] = field(
        default="auto",
        metadata={"help": "auto runs a pruned product dense if sparse would be over 3% slower"},
    )
    report_blocking: bool = field(
        default=False, metadata={"help": "give each product's block sizes and order in a remark"}
    )

    def tiling_options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(TilingOptions)}
