"""A softmax that is linear in a state's features: what the learners from a log learn."""

from typing import Any, NamedTuple

import numpy as np

from natac.episodes import States
from natac.policies.sampling import softmax
from natac.policies.tables.features.base import Features, Gaps, Heads


class LinearSoftmax(NamedTuple):
    features: Features
    heads: Heads

    def __call__(self, states: States, allowed: np.ndarray) -> np.ndarray:
        return softmax(self.heads.within_the_log(*self.outputs(states), allowed), allowed)

    def outputs(self, states: States) -> tuple[np.ndarray, Any]:
        """The logits, or the amounts; and the features."""
        states = self.features.nearest(states)
        encoded = self.features(states)
        logits = self.heads.learned.logits(encoded)
        strange = np.flatnonzero(~self.features.familiar(states))
        if len(strange):
            partial = self.logits_with_gaps(states.take(strange))
            logged = self.heads.behaviour.logits(encoded[strange])
            logits[strange] = np.where(np.isnan(partial), logged, partial)
        return logits, encoded

    def logits_with_gaps(self, states: States) -> np.ndarray:
        """For unfamiliar states. NaN in the rows that are left to the behaviour policy."""
        learned, gaps = self.heads.learned, self.heads.gaps
        if gaps is None:
            return np.full((len(states.quantities), len(learned.bias)), np.nan)
        amounts, labels = np.hsplit(self.features.unknown(states), [states.quantities.shape[1]])
        states = States(
            np.where(amounts, np.nan, states.quantities),
            np.where(labels, gaps.missing_codes, states.categories),
        )
        empty = np.hstack([np.isnan(states.quantities), states.categories == gaps.missing_codes])
        average = self.features.average(states, empty, gaps.frequencies, learned.weights)
        return np.where(empty.all(axis=1, keepdims=True), np.nan, learned.bias + average)

    def with_gaps(self, missing_codes: list[int], sample: States) -> "LinearSoftmax":
        gaps = Gaps(np.array(missing_codes, np.int32), self.features.frequencies(sample))
        return self._replace(heads=self.heads._replace(gaps=gaps))
