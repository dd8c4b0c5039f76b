"""AWS's `nki.language`."""

from tilewright.frontend.nki.language import *  # noqa: F403
from tilewright.frontend.nki.language import __getattr__ as __getattr__
