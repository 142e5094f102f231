"""Policies on Gymnasium's spaces: an encoder, a core and a head, acting in NumPy."""
