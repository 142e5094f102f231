"""How much each action adds in each state, by Robinson's decomposition.

With m(s) the mean target under the behaviour policy π_b, and c the action's code less its mean,

    target − m(s) = Σⱼ cⱼ·fⱼ(s) + noise,    Q(s, a) = Σⱼ coding[a, j]·fⱼ(s) + a term of s alone.

So no tree is spent on what all actions share, and errors in m or in π_b matter only as a
product (Nie and Wager, "Quasi-Oracle Estimation of Heterogeneous Treatment Effects").
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from natac.episodes import Rows
from natac.models.boosting import PROBE
from natac.models.moments import spread_of
from natac.models.ridge import ridge
from natac.models.stack import Ensemble, Examples, blend_weights, blended, padded
from natac.offline.feature_choice import DISTINCT_AMOUNTS
from natac.offline.heterogeneity import credence
from natac.policies.sampling import softmax

FEW_CONTRASTS = 8
"""With more, each is fitted on its own actions' rows, since the other rows tell it little."""


def action_coding(actions: int, amounts: np.ndarray | None) -> np.ndarray:
    """(actions, contrasts). Neighbouring amounts share overlapping bumps."""
    if actions == 2:
        return np.array([[0.0], [1.0]])
    if amounts is None or actions <= 3:
        return np.eye(actions)
    knots = np.linspace(0, actions - 1, min(DISTINCT_AMOUNTS, actions - 1))
    bumps = np.exp(-(((np.arange(actions)[:, None] - knots) / knots[1]) ** 2))
    return bumps / bumps.sum(axis=1, keepdims=True)


def part_codings(parts: np.ndarray | None) -> list[np.ndarray]:
    """Where an action is several decisions, a coding for each. All the actions with one discount
    then share what it does, as in a factorial trial."""
    columns = [] if parts is None else [codes for codes in parts.T if codes.any()]
    return [action_coding(codes.max() + 1, None)[codes] for codes in columns]


class Contrasts(NamedTuple):
    """Each is (rows, contrasts)."""

    taken: np.ndarray
    centred: np.ndarray

    @classmethod
    def of(cls, rows: Rows, coding: np.ndarray, logged_logits: np.ndarray) -> "Contrasts":
        given = rows.distribution.size
        logged = rows.distribution if given else softmax(logged_logits, rows.allowed)
        return cls(coding[rows.action], coding[rows.action] - logged @ coding)

    def root_weights(self, contrast: int) -> np.ndarray:
        few = self.taken.shape[1] <= FEW_CONTRASTS
        return (self.centred if few else self.taken)[:, contrast]

    def scales(self, mass: np.ndarray) -> np.ndarray:
        """A contrast that is fitted alone sets its actions against all the others. These factors
        set them against the behaviour policy's mean, so that the contrasts can be added up."""
        if not 1 < self.taken.shape[1] <= FEW_CONTRASTS:
            return np.ones(self.taken.shape[1])
        return mass @ self.centred**2 / (mass @ self.taken**2 + 1e-9)


class Advantage(NamedTuple):
    ensemble: Ensemble
    noise: float
    """The spread of what it leaves unexplained in held-out rows."""
    tree_share: float


def fit_advantage(
    examples: Examples,
    blocks: Sequence[Contrasts],
    residuals: np.ndarray,
    styles: Sequence[Any],
    rivals: Sequence[Ensemble],
) -> Advantage:
    """`residuals` are target − m(s). Each action first gets one effect for all states. Candidates
    for what that leaves are trees in each of the `styles` and ridge regression, for each block of
    contrasts; and the `rivals`, which are whole models of the advantage."""
    centred, own = np.hstack([x.centred for x in blocks]), examples.held_out
    starts, mass = np.cumsum([0, *(x.taken.shape[1] for x in blocks)]), examples.mass[own]
    columns, ones = examples.matrix.shape[1], np.ones(len(residuals))
    folds = examples.folds, examples.held_out_folds
    effects = ridge(centred, residuals[:, None], ones, *folds, [*starts[1:-1]], examples.mass).mT
    main = examples.linear(padded(x / examples.matrix[0, 0], columns) for x in effects)
    rest = residuals - np.vecdot(main(examples.matrix, examples.folds), centred)

    by_block = [
        _candidates(examples, block, start, starts[-1], rest, styles)
        for block, start in zip(blocks, starts, strict=False)
    ]
    # What several decisions do each by itself adds up.
    kinds = by_block[:1]
    if len(blocks) > 1:
        kinds.append([blended(x, [1] * len(x)) for x in zip(*by_block[1:], strict=True)])
    probes, trees = [kind[0] for kind in kinds], [x for kind in kinds for x in kind[1:-1]]
    linear = [kind[-1] for kind in kinds] + [blended([x, main], [1, -1]) for x in rivals]
    probed, by_trees, by_lines = (
        [np.vecdot(examples.held_out_answers(x), centred[own]) for x in candidates]
        for candidates in (probes, trees, linear)
    )

    # Trees that stopped where the held-out rows liked them best seem to help even where none do.
    products, answers = np.array(probed + by_lines) * rest[own], np.array(by_trees + by_lines)
    z = products @ mass / (np.sqrt(products**2 @ mass) + 1e-100)
    weights = credence(z.max()) * blend_weights(answers.T, rest[own], mass)
    noise = spread_of(*((rest[own] - weights @ answers, mass) if own.any() else (rest, ones)))
    tree_share = float(weights[: len(trees)].sum() / (weights.sum() or 1))
    return Advantage(blended([main, *trees, *linear], [1, *weights]), noise, tree_share)


def _candidates(
    examples: Examples,
    block: Contrasts,
    start: int,
    outputs: int,
    target: np.ndarray,
    styles: Sequence[Any],
) -> list[Ensemble]:
    """A few quick trees, trees in each style, and ridge regression. Of all the `outputs`, they give
    the block's own, from `start` on."""
    size = block.taken.shape[1]
    problems = [(start + n, target, block.root_weights(n)) for n in range(size)]
    linear = np.dstack([examples.ridge(target[:, None], roots) for _, _, roots in problems])
    margins = start, outputs - start - size
    candidates = [examples.trees(outputs, problems, style) for style in (PROBE, *styles)]
    candidates.append(examples.linear(np.pad(linear, ((0, 0), (0, 0), margins))))
    return [x.scaled(np.pad(block.scales(examples.mass), margins)) for x in candidates]


def noise_of_counts(
    examples: Examples, contrasts: Contrasts, residuals: np.ndarray, states: np.ndarray
) -> float:
    """`Advantage.noise` if each of the numbered `states` had numbers of its own instead."""
    answers, size = np.zeros(len(states)), states.max() + 1
    for fold in examples.held_out_folds:
        own = examples.folds == fold
        for taken, centred in zip(contrasts.taken.T, contrasts.centred.T, strict=True):
            seen = (centred if contrasts.taken.shape[1] == 1 else taken) * ~own
            sums, squares = (
                np.bincount(states, examples.mass * seen * x, size) for x in (residuals, seen)
            )
            answers += own * centred * (sums / (squares + 1))[states]
    answers, target, mass = (x[examples.held_out] for x in (answers, residuals, examples.mass))
    return spread_of(target - answers * blend_weights(answers[:, None], target, mass), mass)
