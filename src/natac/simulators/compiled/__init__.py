"""Simulators with gymnax's interface. Only these need JAX."""
