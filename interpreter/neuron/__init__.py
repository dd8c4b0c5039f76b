"""Runs nki, penguin, bir and pe.

`decoding` turns an op of any level into an instruction on views, and hands each execution to
`checks`, to `timing`, and to the arithmetic that the modules imported here register.
"""

from tilewright.interpreter.neuron import elementwise as elementwise
from tilewright.interpreter.neuron import matmul as matmul
from tilewright.interpreter.neuron import movement as movement
from tilewright.interpreter.neuron import mx as mx
