"""Runs a Python kernel on tensors that hold no data, and builds its `nki` module.

`recording` notes each instruction and where in the Python it stands (`sites`). `rolling` folds
iterations that are alike as each loop ends. `buffers` then decides where the tiles are allocated,
and `builder` makes the ops.
"""
