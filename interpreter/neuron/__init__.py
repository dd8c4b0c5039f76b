"""Runs nki, penguin, bir and pe.

`decoding` turns an op of any level into an instruction on views, and hands each execution to
`checks`, to `timing`, and to the function that computes its values. Those functions stand in
`isa/`, and for the matmuls in the modules imported here.
"""

from tilewright.interpreter.neuron import matmul as matmul
from tilewright.interpreter.neuron import mx as mx
