"""The library: kernels written in the language. `tilewright.kernels` makes them callable."""
