"""Each action's reward, regressed on its own rows (the T-learner).

The R-learner learns only from the rows where the action was in doubt. A policy that mostly
exploits leaves few of those, and many that tell just what its own choice earns. This uses them all.
"""

import numpy as np

from natac.episodes import Rows
from natac.models.boosting import CAREFUL, FEWEST_ROWS
from natac.models.moments import mean_of
from natac.models.stack import Ensemble, Examples, blended

LIKELY = 0.75
"""Past this propensity, a row has a smaller weight in the R-learner's loss than 1/16."""


def is_mostly_exploiting(rows: Rows) -> bool:
    """Whether the log's own propensities say so."""
    given = np.hstack([rows.propensity, rows.partial_propensity]).ravel()
    given = given[~np.isnan(given)]
    return bool(len(given) and np.median(given) > LIKELY)


def direct_regressions(examples: Examples, rows: Rows, coding: np.ndarray) -> list[Ensemble]:
    """Ridge regression, and trees. The first columns of the `coding` are the whole actions'."""
    (actions, outputs), columns = coding.shape, examples.matrix.shape[1]
    place = np.zeros(2, int) if actions == 2 else np.arange(actions)
    signs = np.array([-1.0, 1.0]) if actions == 2 else np.ones(actions)
    means, lines = np.zeros((columns, outputs)), np.zeros((examples.members, columns, outputs))
    problems = []
    for action in range(actions):
        own = 1.0 * (rows.action == action)
        mean = mean_of(rows.reward, own * examples.mass)
        target = signs[action] * (rows.reward - mean)
        means[0, place[action]] += signs[action] * mean / examples.matrix[0, 0]
        if own.sum() >= FEWEST_ROWS:
            lines[..., place[action]] += examples.ridge(target[:, None], own)[..., 0]
            problems.append((place[action], target, own))
    constant = examples.linear([means] * examples.members)
    fitted = examples.linear(lines), examples.trees(outputs, problems, CAREFUL)
    return [blended([constant, x], [1, 1]) for x in fitted]
