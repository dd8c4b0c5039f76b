"""The commands, the Python API, and file formats in and out."""
