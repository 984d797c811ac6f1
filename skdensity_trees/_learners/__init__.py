"""Algorithms that turn weighted rows of states into a model."""
