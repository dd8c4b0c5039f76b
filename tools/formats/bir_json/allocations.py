"""A function's `allocations`: its tensors, and the memory locations of each."""

from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, MemRefType, NoneAttr, i64
from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import MEMORY_SPACES, element_type_of, memory_of, memref_type
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.placement import (
    ADDRESS,
    PARTITION,
    address_attribute,
    attributes_of,
    places_of,
)
from tilewright.hardware.element_types import ELEMENT_TYPES
from tilewright.hardware.neuron.tiles import PSUM_BANK_BYTES, Memory
from tilewright.tools.formats.bir_json.attributes import (
    dictionary_entry,
    dtype_name,
    read_dictionary,
    read_dtype,
)
from tilewright.tools.formats.bir_json.nodes import Node
from tilewright.tools.formats.bir_json.vocabulary import MEMORY_TYPES, Record

_TYPE_NAMES = {memory: name for name, memory in MEMORY_TYPES.items()}
_SPACES = {memory: space for space, memory in MEMORY_SPACES.items()}
_LOCATION_KEYS = ("name", "type", "allocated", "addr", "base", "bank", "dims")


def is_plain_tensor(value: SSAValue) -> bool:
    """Whether an allocation's record can say all of its type."""
    return (
        isa(tensor := value.type, MemRefType)
        and isinstance(tensor.layout, NoneAttr)
        and tensor.memory_space in MEMORY_SPACES
        and DYNAMIC_INDEX not in tensor.get_shape()
        and str(tensor.element_type) in ELEMENT_TYPES
    )


def allocation_record(tensor: SSAValue, name: str) -> Record:
    memref, places = memref_type(tensor), places_of(tensor)
    common = {"type": _TYPE_NAMES[memory_of(memref)], "dims": _dims(memref)}
    locations: list[Record] = []
    for number, place in enumerate(places):
        bank, address = 0, place.address
        if place.memory is Memory.PSUM:
            bank, address = divmod(address, PSUM_BANK_BYTES)
        where = {"allocated": True, "addr": address, "bank": bank, "base": place.first_partition}
        locations.append({"name": f"{name}#{number}" if number else name, **common, **where})
    nowhere = {"name": name, **common, "allocated": False, "addr": 0, "bank": 0, "base": 0}
    said = (ADDRESS, PARTITION) if places and places[0].first_partition else (ADDRESS,)
    others = {key: value for key, value in attributes_of(tensor).items() if key not in said}
    return {
        "name": f"{name}_set",
        "kind": _kind(tensor),
        "dtype": dtype_name(memref.element_type),
        "shape": list(memref.get_shape()),
        "memorylocations": locations or [nowhere],
        **dictionary_entry("attributes", others),
    }


def _kind(tensor: SSAValue) -> str:
    users = [use.operation for use in tensor.uses]
    if not isinstance(tensor, BlockArgument):
        return "ExternalOutput" if any(op.name == "func.return" for op in users) else "Internal"
    is_written = any(
        op.writes(name) and op.operand(name) is tensor
        for op in users
        if isinstance(op, TileOp)
        for name in op.operand_names()
    )
    return "ExternalOutput" if is_written else "ExternalInput"


def _dims(memref: MemRefType) -> list[int]:
    """The first dimension, and the bytes in each of its rows."""
    shape = memref.get_shape()
    return [prod(shape[:1]), prod(shape[1:]) * element_type_of(memref.element_type).size]


def first_location(allocation: Node) -> Node:
    """The one whose name stands for the tensor."""
    if not (locations := allocation["memorylocations"].items()):
        raise allocation["memorylocations"].unexpected("at least one location")
    return locations[0]


def read_allocation(context: Context, node: Node) -> tuple[MemRefType, dict[str, Attribute]]:
    """The tensor's type and its attributes."""
    node.check_keys(("name", "kind", "dtype", "shape", "memorylocations", "attributes"))
    first, shape = first_location(node), [size.integer() for size in node["shape"].items()]
    if min(shape, default=0) < 0:
        raise node["shape"].unexpected("no size below 0")
    memory, element_type = first["type"].choice(MEMORY_TYPES), read_dtype(context, node["dtype"])
    with node["dtype"].blaming():
        dims = _dims(memref := MemRefType(element_type, shape, NoneAttr(), _SPACES[memory]))
    locations = node["memorylocations"].items()
    for location in locations:
        location.check_keys(_LOCATION_KEYS)
        if location["dims"].value != dims:
            raise location["dims"].unexpected(f"{dims}, from the shape and the dtype")
        for key in ("type", "allocated", "base"):
            if location[key].value != first[key].value:
                raise location[key].unexpected(f"the same as {first[key].path}")
    attributes = read_dictionary(context, node, "attributes")
    if first["allocated"].flag():
        bank_bytes = PSUM_BANK_BYTES if memory is Memory.PSUM else 0
        addresses = [at["bank"].integer() * bank_bytes + at["addr"].integer() for at in locations]
        with node["memorylocations"].blaming():
            attributes[ADDRESS] = address_attribute(addresses)
        if base := first["base"].integer():
            attributes[PARTITION] = IntegerAttr(base, i64)
    return memref, dict(sorted(attributes.items()))
