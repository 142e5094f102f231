"""Regressions on plain arrays: ridge, boosted trees, a small network, and their stacks.

The learner and the judge share this code, and never a fitted model.
"""
