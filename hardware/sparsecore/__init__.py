"""The TPU's SparseCores: generations, memories, the split of a grid, and costs."""
