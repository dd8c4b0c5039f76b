from tilewright.interpreter.host import vectors as vectors
