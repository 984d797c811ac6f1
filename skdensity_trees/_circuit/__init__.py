"""The probabilistic circuit that every learner returns, and the exact queries on it."""
