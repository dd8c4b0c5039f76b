"""Which tile each byte of a core's on-chip memory belongs to."""

from typing import Protocol

from tilewright.hardware.neuron.addresses import Place


class Tenant(Protocol):
    name: str

    def evict(self, space: "AddressSpace", name: str, place: Place) -> None:
        """Loses its contents to the tile of this name and place."""


class AddressSpace:
    """A tile moves in when it is written, and those that it overlaps lose their contents.

    Reading a tile that has lost them is an error, so no run can tell that tiles are stored apart.
    """

    def __init__(self) -> None:
        self._tenants: dict[Place, Tenant] = {}
        """No two overlap."""

    def move_in(self, tenant: Tenant, place: Place) -> None:
        taken = [place] if place in self._tenants else list(filter(place.overlaps, self._tenants))
        for other in taken:
            self._tenants.pop(other).evict(self, tenant.name, place)
        self._tenants[place] = tenant
