"""Algorithm 2 of the off-policy paper, with Algorithm 1 as its critic."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from natac.episodes import NO_ACTION, Rows
from natac.errors import NatacError
from natac.offline.settings import NacTd
from natac.offline.statistics import Folds, Statistics
from natac.policies.sampling import softmax
from natac.policies.tables.features.base import Heads, Linear
from natac.policies.tables.linear_softmax import LinearSoftmax

MAX_ROWS = 10_000_000
MAX_N = 256
MAX_RETRIES = 30
# No true Q is above max|r|/(1 − γ). A critic this many times past that has diverged.
DIVERGED = 4


class Critic:
    """Runs Algorithm 1 from w = 0. With n on auto, it answers divergence by its cause."""

    def __init__(self, kernel: Any, settings: NacTd, weights: int, rows: int, horizon: float):
        self.kernel, self.settings, self.horizon = kernel, settings, horizon
        self.n = 1 if settings.n_step == "auto" else settings.n_step
        # Long enough a step for the segment to span four of the mean update's time constants.
        automatic = min(0.5, 4 * weights * horizon / rows)
        self.step_size = (
            automatic if settings.critic_step_size == "auto" else settings.critic_step_size
        )

    def evaluate(
        self,
        encoded: Any,
        rows: Rows,
        actions: np.ndarray,
        ratios: np.ndarray,
        action_count: int,
        emphasis: Any = 1.0,
    ) -> np.ndarray:
        """Q's weights as (d, actions), for rewards within ±1. `emphasis` scales each row's step."""
        from natac.offline.n_step_td import windows

        for _ in range(MAX_RETRIES):
            spans = windows(
                rows.reward, ratios, rows.terminal, rows.linked, self.settings.gamma, self.n
            )
            # The last n rows of an unfinished trajectory are only looked ahead to.
            updates = len(rows) if rows.terminal[-1] else max(len(rows) - self.n, 1)
            slowing = (1 + 10 * np.arange(updates) / updates) ** -self.settings.critic_step_decay
            weights = np.zeros((action_count, encoded.shape[1]))
            sizes = self.step_size * slowing * np.broadcast_to(emphasis, len(rows))[:updates]
            self.kernel.run(weights, encoded, actions, spans, sizes)
            if (
                abs(weights).max() < 1e100
                and abs(encoded @ weights.T).max() <= DIVERGED * self.horizon
            ):
                return weights.T
            stable = self.kernel.is_stable(encoded, actions, spans)
            if self.settings.n_step != "auto":
                break
            if stable or self.n >= min(MAX_N, len(rows) // 4):
                self.step_size /= 2
            else:
                self.n *= 2
            if not stable and self.n >= MAX_N:
                break
        cause, cure = "its mean update is unstable", "raise --n-step"
        if stable:
            cause, cure = "its updates are too noisy", "lower --critic-step-size"
        raise NatacError(
            f"The critic diverged at n = {self.n} with step size {self.step_size:.2g}, because "
            f"{cause}: {cure}, or use --algo nac."
        )


def iterates(
    statistics: Statistics, folds: Folds, settings: NacTd, rng: np.random.Generator
) -> Iterator[tuple[LinearSoftmax, dict[str, float]]]:
    log, features = statistics.log, statistics.features
    if log.rows > MAX_ROWS:
        raise NatacError(
            f"nac-td takes up to {MAX_ROWS:,} rows: use --algo nac, which has no limit."
        )
    if log.pieces or log.shards[-1].weight.size:
        raise NatacError(
            "nac-td steps through rows that count alike: use --algo nac with --weight or --count."
        )
    behaviour = statistics.behaviour(folds)
    rows = Rows.join([_within(shard, folds) for shard in log.shards])
    reward_scale = max(map(abs, log.reward_range)) or 1
    rows.reward[:] /= reward_scale
    segments = np.array_split(np.arange(len(rows)), min(settings.iterations, len(rows)))
    horizon = 1.0 if log.one_step else 1 / max(1 - settings.gamma, 1e-3)
    critic = Critic(
        statistics.td_kernel(), settings, behaviour.weights.size, len(segments[0]), horizon
    )

    theta, uniform = np.zeros_like(behaviour.weights), behaviour.times(0)
    for iteration, segment in enumerate(map(rows.take, segments), 1):
        encoded = features(segment.states)
        policy = softmax(encoded @ theta, segment.allowed)
        actions, ratios = _actions_and_ratios(segment, policy, behaviour.logits(encoded), rng)
        emphasis = np.where(segment.action == NO_ACTION, 1, statistics.weights(segment))
        ratios *= 1 if segment.propensity.size else emphasis
        weights = critic.evaluate(encoded, segment, actions, ratios, log.actions, emphasis)
        theta = theta + settings.step_size * weights
        row = {"iteration": iteration, "n_step": critic.n, "critic_step_size": critic.step_size}
        # One segment's critic is noisy. θ is the sum of them all, so it gives their mean.
        q, no_bias = theta * reward_scale / (settings.step_size * iteration), np.zeros(log.actions)
        heads = Heads(behaviour, Linear(no_bias, theta), critic=Linear(no_bias, q), start=uniform)
        yield LinearSoftmax(features, heads), row


def _within(shard: Rows, folds: Folds) -> Rows:
    inside = np.isin(shard.fold, folds)
    rows = shard.take(inside)
    rows.linked[:] &= np.roll(inside, -1)[inside]
    return rows


def _actions_and_ratios(
    rows: Rows, policy: np.ndarray, behaviour_logits: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """ρ = π/π_b. A closing observation has no action, so it gets one from π, with ρ = 1."""
    closing, actions = rows.action == NO_ACTION, rows.action.astype(np.int64)
    draws = rng.random((closing.sum(), 1))
    actions[closing] = (policy[closing].cumsum(axis=1)[:, :-1] < draws).sum(axis=1)
    taken = np.arange(len(rows)), actions
    if rows.propensity.shape[1]:
        logged = rows.propensity[:, 0]
    else:
        logged = softmax(behaviour_logits, rows.allowed)[taken]
    return actions, np.where(closing, 1, policy[taken] / np.maximum(logged, 1e-300))
