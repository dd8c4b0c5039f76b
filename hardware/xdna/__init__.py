"""AMD XDNA2's compute core (AIE2P). AMD publishes no ISA manual; docs/xdna.md gives the sources."""
