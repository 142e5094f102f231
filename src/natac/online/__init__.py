"""Learning from a simulator. Only the modules that learn import JAX; acting needs NumPy."""
