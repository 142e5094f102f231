"""What learning in JAX shares: distributions, Q critics and the natural gradient."""
