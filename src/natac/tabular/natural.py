"""The exact gradient, Fisher matrix and natural gradient of a softmax-linear policy.

Without `features` they are one-hot, and θ holds one logit per state and action.
"""

import numpy as np
from scipy.special import softmax

from natac.errors import NatacError
from natac.tabular.chains import discounted_distribution, discounted_visits
from natac.tabular.mdp import MDP


def feature_array(mdp: MDP, features: np.ndarray | None) -> np.ndarray:
    if features is None:
        return np.eye(mdp.rewards.size).reshape(mdp.states, mdp.actions, -1)
    if np.ndim(features) != 3 or np.shape(features)[:2] != mdp.rewards.shape:
        raise NatacError(f"Features must have shape ({mdp.states}, {mdp.actions}, d).")
    return np.asarray(features, float)


def softmax_policy(mdp: MDP, theta: np.ndarray, features: np.ndarray | None = None) -> np.ndarray:
    return softmax(feature_array(mdp, features) @ np.ravel(theta), axis=1)


def _policy_and_scores(
    mdp: MDP, theta: np.ndarray, features: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    features = feature_array(mdp, features)
    policy = softmax_policy(mdp, theta, features)
    return policy, features - np.einsum("sa,sad->sd", policy, features)[:, None]


def policy_gradient(mdp: MDP, theta: np.ndarray, features: np.ndarray | None = None) -> np.ndarray:
    """∇J (NAC-DD paper, Eq. 3)."""
    policy, scores = _policy_and_scores(mdp, theta, features)
    return np.einsum("s,sa,sad->d", discounted_visits(mdp, policy), policy * mdp.q(policy), scores)


def fisher(mdp: MDP, theta: np.ndarray, features: np.ndarray | None = None) -> np.ndarray:
    """F = E[∇log π · ∇log πᵀ] under the discounted distribution."""
    policy, scores = _policy_and_scores(mdp, theta, features)
    weights = discounted_distribution(mdp, policy)[:, None] * policy
    return np.tensordot(weights[..., None] * scores, scores, ((0, 1), (0, 1)))


def natural_gradient(mdp: MDP, theta: np.ndarray, features: np.ndarray | None = None) -> np.ndarray:
    """ω* = F†·∇J (Eq. 4)."""
    inverse = np.linalg.pinv(fisher(mdp, theta, features), 1e-12, hermitian=True)
    return inverse @ policy_gradient(mdp, theta, features)
