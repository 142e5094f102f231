"""Past actions that still pay, or cost, although the state does not remember them."""

from dataclasses import replace

import numpy as np

from natac.episodes import Log, Rows
from natac.logs.structure.amend import Finding, with_covariates
from natac.logs.structure.probe import Probe

PAST_ACTIONS = "past actions"
FADES = np.array([0.0, 0.6, 0.85, 0.96])
"""For each step. Mixtures of these follow most ways of fading."""
CARRY_Z = 3.5
MOST_ACTIONS = 2


def carry_over(log: Log, probe: Probe) -> Finding | None:
    """In a Markov state, faded counts of past actions say nothing more about the outcome."""

    def counts(rows: Rows, codes: np.ndarray | slice = slice(None)) -> np.ndarray:
        return faded_sums(probe.codes(rows)[:, codes], rows.step)

    def less_later(rows: Rows) -> np.ndarray:
        """A lasting trait of the episode goes with its later actions just as much."""
        episode = np.cumsum(rows.step == 0) - 1
        left = np.bincount(episode)[episode] - rows.step - 1
        return counts(rows) - faded_sums(probe.codes(rows)[::-1], left[::-1])[::-1]

    sampled = np.hstack([probe.sampled(counts), probe.sampled(less_later)])
    # Trees come second, and rule out that the counts only stand in for a bend in the state.
    for trees in (False, True):
        outcomes = probe.residuals(probe.outcomes, True, trees)
        z = probe.z(probe.residuals(sampled, True), outcomes)
        z = z.reshape(2, len(FADES), -1, 2).min(axis=0).max(axis=(0, 2))
        if z.max() < CARRY_Z:
            return None
    telling = np.argsort(-z)[: min(np.sum(z >= CARRY_Z), MOST_ACTIONS)]
    names = [PAST_ACTIONS] * (len(FADES) * len(telling))
    note = (
        "Past actions bear on the outcome beyond what the state shows, so the verdict adjusts for "
        "their faded counts. The policy can use them only if you add them as columns."
    )
    log = replace(with_covariates(log, names, lambda x: counts(x, telling)), carries_over=True)
    return Finding(log, PAST_ACTIONS, note)


def faded_sums(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    """(rows, fades · columns): Σₖ fadeᵏ⁻¹·valueₜ₋ₖ over the earlier rows of each episode."""
    sums = np.tile(np.roll(values, 1, axis=0) * (step[:, None] > 0), len(FADES))
    carry, reach = np.repeat(FADES, values.shape[1]), 1
    while carry.max() > 1e-3 and reach < step.max():  # Each round doubles how far they look.
        sums += carry * np.roll(sums, reach, axis=0) * (step[:, None] >= reach)
        carry, reach = carry**2, 2 * reach
    return sums
