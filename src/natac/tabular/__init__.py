"""Finite MDPs solved exactly in float64, with the off-policy paper's exact algorithms and bounds.

A policy is an array (states, actions) of probabilities. Features are (states, actions, d).
"""

from natac.tabular import bounds
from natac.tabular.chains import (
    discounted_distribution,
    mixing_time,
    restart_mixing_time,
    stationary_distribution,
)
from natac.tabular.mdp import MDP, garnet
from natac.tabular.natural import fisher, natural_gradient, policy_gradient, softmax_policy
from natac.tabular.projected import npg, projected_fixed_point, qnpg, smallest_safe_n

__all__ = [
    "MDP",
    "bounds",
    "discounted_distribution",
    "fisher",
    "garnet",
    "mixing_time",
    "natural_gradient",
    "npg",
    "policy_gradient",
    "projected_fixed_point",
    "qnpg",
    "restart_mixing_time",
    "smallest_safe_n",
    "softmax_policy",
    "stationary_distribution",
]
