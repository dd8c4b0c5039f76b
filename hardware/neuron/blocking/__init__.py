"""How to cut a matrix product into blocks that fit a NeuronCore, and what each way costs."""
