"""AWS's `nki.isa`."""

from tilewright.frontend.nki.isa import *  # noqa: F403
from tilewright.frontend.nki.isa import __getattr__ as __getattr__
