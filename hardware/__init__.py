"""Facts and arithmetic with no IR in sight: machines, number formats and packing."""
