"""Runs nki, penguin and bir. `decoding` turns an op of any level into an instruction on views."""
