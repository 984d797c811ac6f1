"""Rows with classes, and the committee of densities that classifies them by default."""
