"""Whether an episode's past tells of its future beyond what the observation does."""

import numpy as np

from natac.policies.actions import Actions
from natac.simulators.batch import Batch

FEWEST_STEPS = 1000
NEIGHBOURS = 3
LEAST_GAIN, LARGEST_RATIO = 0.25, 0.5
"""The past must explain a quarter of the variance, and half of what was left unexplained."""


def past_matters(batch: Batch, actions: Actions) -> bool:
    """By nearest-neighbour regression, with and without the past.

    The last change of the observation may foretell the next, as where a velocity is hidden. And
    what the episode has shown so far may foretell the reward, as where a cue came earlier.
    """
    seen, ended = batch.inputs.observations.astype(float), batch.ended
    changes = batch.next_inputs.observations - seen
    begins = np.vstack([np.ones_like(ended[:1]), ended[:-1]])
    episodes = begins.T.cumsum().reshape(begins.T.shape).T
    last_changes = np.roll(changes, 1, axis=0) * ~begins[..., None]
    sums = seen.copy()
    for time, goes_on in enumerate(~begins[1:, :, None], 1):
        sums[time] += goes_on * sums[time - 1]

    choices = enumerate(actions.logit_blocks, actions.continuous)
    one_hot = (batch.actions[..., x, None] == np.arange(y.stop - y.start) for x, y in choices)
    present = np.dstack([seen, batch.actions[..., : actions.continuous], *one_hot])
    for past, future in ((last_changes, changes), (sums, batch.rewards[..., None])):
        without, with_it = (
            _unexplained(x, future, episodes) for x in (present, np.dstack([present, past]))
        )
        if without - with_it > LEAST_GAIN and with_it < LARGEST_RATIO * without:
            return True
    return False


def _unexplained(features: np.ndarray, targets: np.ndarray, episodes: np.ndarray) -> float:
    """The share of the targets' variance. Neighbours come from other episodes."""
    features, targets, episodes = _standardised(features), _standardised(targets), episodes.ravel()
    if not targets.size:
        return 0.0
    distances = (features**2).sum(axis=1) - 2 * features @ features.T
    distances[episodes[:, None] == episodes] = np.inf
    nearest = distances.argpartition(NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    return float(((targets - targets[nearest].mean(axis=1)) ** 2).mean())


def _standardised(array: np.ndarray) -> np.ndarray:
    """As rows, without the columns that never change."""
    rows = array.reshape(-1, array.shape[-1])
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    return ((rows - rows.mean(axis=0)) / rows.std(axis=0)).astype(np.float32)
