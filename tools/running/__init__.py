"""Runs a module: its arguments, its outputs, its time and its fit."""
