"""Making environments, and collecting their steps. Nothing here learns, or needs JAX."""
