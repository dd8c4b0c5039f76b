from tilewright.interpreter.host import vector_memory as vector_memory
