"""Trainium's NeuronCore. docs/trainium.md says which facts are reconstructed."""
