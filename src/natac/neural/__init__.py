"""What learning in JAX shares: distributions, Q critics and the natural gradient."""

from typing import Any

QUICK_TO_COMPILE: Any = {"xla_backend_optimization_level": 1}
"""Options for XLA. What it makes runs no slower."""
