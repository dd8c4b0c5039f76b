"""The attributes that put a tile at an address, on its allocation or its function's argument.

`tilewright.address` is a byte within each partition, or a list with one for each buffer.
`tilewright.partition` is the first partition. `tilewright.buffers` asks the allocator for that
many buffers.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, MemRefType, i64
from xdsl.dialects.memref import AllocaOp, AllocOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.architecture import generation_of
from tilewright.dialects.memrefs import (
    element_type_of,
    is_on_chip,
    memory_of,
    memref_type,
    name_of,
    static_shape,
)
from tilewright.hardware.neuron.addresses import Placement
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.limits import MAX_BUFFERS

ADDRESS = "tilewright.address"
PARTITION = "tilewright.partition"
BUFFERS = "tilewright.buffers"


def tensors_made_by(op: Operation) -> Sequence[SSAValue]:
    """An allocation's result, or the memrefs among a function's arguments."""
    if isinstance(op, func.FuncOp) and op.body.blocks:
        return [arg for arg in op.args if isa(arg.type, MemRefType)]
    return op.results if isinstance(op, AllocOp | AllocaOp) else ()


def maker_of(tensor: SSAValue) -> Operation:
    owner = tensor.owner
    maker = owner if isinstance(owner, Operation) else owner.parent_op()
    assert maker is not None
    return maker


def attributes_of(tensor: SSAValue) -> Mapping[str, Attribute]:
    if not isinstance(tensor, BlockArgument):
        return maker_of(tensor).attributes
    given = maker_of(tensor).properties.get("arg_attrs")
    own = given.data[tensor.index : tensor.index + 1] if isa(given, ArrayAttr) else ()
    return own[0].data if own and isinstance(own[0], DictionaryAttr) else {}


def set_attributes(tensor: SSAValue, attributes: Mapping[str, Attribute]) -> None:
    maker = maker_of(tensor)
    if not isinstance(tensor, BlockArgument):
        maker.attributes = dict(attributes)
        return
    given = maker.properties.get("arg_attrs")
    all_of = list(cast(ArrayAttr[DictionaryAttr], given).data) if given else []
    all_of += [DictionaryAttr({})] * (len(maker.regions[0].blocks[0].args) - len(all_of))
    all_of[tensor.index] = DictionaryAttr(attributes)
    if any(found.data for found in all_of):
        maker.properties["arg_attrs"] = ArrayAttr(all_of)
    else:
        maker.properties.pop("arg_attrs", None)


def address_attribute(addresses: Sequence[int]) -> Attribute:
    found = [IntegerAttr(address, i64) for address in addresses]
    return found[0] if len(found) == 1 else ArrayAttr(found)


def partition_bytes(tile: SSAValue) -> int:
    memref = memref_type(tile)
    return prod(static_shape(memref)[1:]) * element_type_of(memref.element_type).size


def places_of(tensor: SSAValue) -> tuple[Placement, ...]:
    """The buffers that successive executions of the allocation take in turn; none if unplaced."""
    if (given := attributes_of(tensor).get(ADDRESS)) is None:
        return ()
    listed = given.data if isa(given, ArrayAttr) else (given,)
    addresses = [item.value.data for item in listed if isa(item, IntegerAttr)]
    if not 0 < len(addresses) == len(listed) <= MAX_BUFFERS:
        raise TilewrightError(
            f"{ADDRESS} is {given}, expected an integer or a list of 1 to {MAX_BUFFERS} integers"
        )
    memref, size = memref_type(tensor), partition_bytes(tensor)
    first, partitions = _integer(tensor, PARTITION) or 0, memref.get_shape()[0]
    return tuple(Placement(memory_of(memref), at, size, first, partitions) for at in addresses)


def requested_buffers(tile: SSAValue) -> int | None:
    if (count := _integer(tile, BUFFERS)) is not None and not 1 <= count <= MAX_BUFFERS:
        raise TilewrightError(f"{BUFFERS} is {count}, expected 1 to {MAX_BUFFERS}")
    return count


def check_placement(op: Operation) -> None:
    """Checks the attributes of an allocation, or of a function's arguments."""
    for tensor in tensors_made_by(op):
        given = [name for name in (ADDRESS, PARTITION, BUFFERS) if name in attributes_of(tensor)]
        if not given:
            continue
        memref, name = memref_type(tensor), name_of(tensor)
        if not is_on_chip(memref) or not memref.get_shape():
            raise TilewrightError(f"gives {name} a {given[0]}, expected a tile in SBUF or PSUM")
        places, count = places_of(tensor), requested_buffers(tensor)
        if PARTITION in given and not places:
            raise TilewrightError(f"gives {name} a {PARTITION}, expected a {ADDRESS} with it")
        if places and count not in (None, len(places)):
            raise TilewrightError(
                f"{BUFFERS} is {count}, expected {len(places)}: one for each address of {name}"
            )
        for place in places:
            place.check(name, element_type_of(memref.element_type).size, generation_of(op))


def _integer(tensor: SSAValue, name: str) -> int | None:
    given = attributes_of(tensor).get(name)
    if given is None:
        return None
    if not isa(given, IntegerAttr):
        raise TilewrightError(f"{name} is {given}, expected an integer")
    return given.value.data
