"""Offers Tilewright's dialects and passes to every xDSL tool in the environment."""

from xdsl.universe import Universe

from tilewright.dialects import DIALECTS
from tilewright.passes import PASSES

UNIVERSE = Universe(all_dialects=dict(DIALECTS), all_passes=dict(PASSES))
