"""Runs XDNA2 kernels: on values in order, or in bundles cycle by cycle."""

from tilewright.interpreter.xdna import launch as launch
