"""The learner with networks, for several amounts and for long episodes. It loads JAX."""
