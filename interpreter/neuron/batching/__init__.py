"""Runs all the iterations of a large nest of matmuls together, as a few NumPy calls.

This is loop distribution with array expansion. Each instruction runs once, for every iteration of
the loops around it, and a tile that a loop allocates gets a copy for each. `nests` finds the loops
that may qualify, `dependences` shows that the new order gives the same values, and `rehearsal` that
no check would fail. `unrolling` writes out an inner loop that must stay in order. `sizes` bounds
the memory, `layouts` removes the copies between tiles, and `running` computes. Where any of them
declines, the loop runs as it is written, and that run reports any error or warning.
"""
