"""Scoring a run's policy: the checks along the way, and the result."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from natac.errors import warn
from natac.online.loop import Best, Snapshot
from natac.policies.actions import BoxPart
from natac.policies.neural.policy import NeuralPolicy
from natac.reports.advice import advice
from natac.runs.metrics import column_for
from natac.simulators import evaluation, tracking
from natac.simulators.batch import Finished
from natac.simulators.collector import Collector
from natac.simulators.evaluation import Score, Trial
from natac.simulators.sampling import Sampling
from natac.simulators.simulator import Simulator
from natac.simulators.summary import random_return, summary
from natac.training import hidden_state
from natac.training.bounds import (
    SCREENING_EPISODES,
    Played,
    averaged,
    both_ways,
    bounds_of,
    chosen,
    verdicts,
)

CHECKS = 20
EPISODES_TO_WATCH, EPISODES_TO_CHOOSE_BY = range(3), range(2**32, 2**32 + 10)
"""By their numbers. The result's start at 0, so none of them has chosen the policy."""
RECENT_MARKS = (0.8, 0.85, 0.9, 0.95)
"""Of a run's progress: where `--keep recent` puts a policy by."""
AVERAGED_MARKS = tuple(percent / 100 for percent in range(80, 100))
"""Likewise with bounds, where their mean is wanted."""
SHORTFALL = 0.1
"""The share of its return that another policy must add, to be saved in place of the last."""
SURE_Z = 2.0
OUT_OF_BOUNDS = -1e300
"""As a check's return, so that any policy within bounds is better, and of the others the latest."""
BOUNDS_SHARE, MOST_FOR_BOUNDS = 0.1, 1000
"""Of the run's steps, and in episodes: what is played to see whether a policy keeps its bounds."""
WIDE_BOUND, LITTLE_REACH = 10, 0.25
RECENT_STEPS = 10_000
LOOKING_STEPS, LOOKING_SECONDS = 3000, 3.0
ACTING_SECONDS, FINISHING_SECONDS = 1e-4, 1.0
"""What one decision takes, and what closing, drawing and saving do."""


class Scorer:
    def __init__(self, record: dict[str, Any], simulator: Simulator, collector: Collector) -> None:
        self.record, self.simulator, self.collector = record, simulator, collector
        self.cap = record["max_steps"] or simulator.step_cap
        self.bounds, episodes = (
            bounds_of(record),
            range(record["eval_episodes"] or evaluation.EPISODES),
        )
        self.trial = Trial(episodes, True, record["max_steps"], tuple(record["track"]))
        self.keeps_best, self.every = record["keep"] == "best", record["settings"].get("eval_every")
        self._seen_missing: set[str] = set()
        self._lengths: deque[float] = deque(maxlen=10)

    @property
    def makes_checks(self) -> bool:
        return self.keeps_best or bool(self.every)

    def is_due(self, iteration: int, earlier: float, progress: float) -> bool:
        """After an update that took the run from `earlier` to `progress`."""
        if self.keeps_best and (progress == 1 or iteration == 1):
            return True
        if self.every:
            return iteration % self.every == 0
        return int(CHECKS * progress) > int(CHECKS * earlier)

    def check(self, snapshot: Snapshot, best: Best | None) -> tuple[float, Best | None]:
        """Its return when in use, and the best so far. Every check plays the same episodes."""
        episodes = EPISODES_TO_CHOOSE_BY if self.keeps_best else EPISODES_TO_WATCH
        trial = self.trial._replace(episodes=episodes[: len(self.trial.episodes)])
        scores = self._play(now := Best(snapshot.policy, snapshot.steps), trial)
        value = rank = float(_returns(scores).mean())
        if self.bounds and not Played.of(scores, self.bounds, trial.track).is_within():
            rank = OUT_OF_BOUNDS
        if self.keeps_best and (not best or rank >= best.checked):
            best = now._replace(checked=rank)
        return value, best

    def seconds_needed(self, row: Mapping[str, float], batch_steps: int) -> float:
        """About what the result will take, if its episodes are as long as the latest."""
        if row["episodes"]:
            self._lengths.append(row["episode_length"])
        length = max(self._lengths, default=self.cap)
        calls = batch_steps / (self.record["settings"]["envs"] if self.simulator.in_batches else 1)
        each = np.nan_to_num(row["sample_seconds"]) / calls + ACTING_SECONDS
        episodes = len(self.trial.episodes) + self.keeps_best * len(EPISODES_TO_CHOOSE_BY)
        episodes += len(self.trial.episodes[: evaluation.EPISODES])  # Of random play.
        if self.bounds:
            episodes += 2 * self._episodes_for_bounds(row["steps"], length)
            episodes += 2 * (len(RECENT_MARKS) + 2) * SCREENING_EPISODES
        return FINISHING_SECONDS + episodes * min(length, self.cap) * float(each)

    def recent(self, before: Snapshot | None, now: Snapshot, span: tuple[float, float]) -> Snapshot:
        """`now` with the recent policies, after an update over this span of the run's progress."""
        recent = before.recent if before else ()
        marks = AVERAGED_MARKS if self.bounds else RECENT_MARKS
        is_marked = any(span[0] < mark <= span[1] < 1 for mark in marks)
        if is_marked and self.record["keep"] == "recent":
            recent = (*recent, Best(now.policy, now.steps))[-len(marks) :]
        return now._replace(recent=recent)

    def result(
        self, final: Snapshot, history: Any, finished: bool
    ) -> tuple[NeuralPolicy, dict[str, Any]]:
        """The policy to save, and its scores."""
        last = final.best or Best(final.policy, final.steps)
        kept, scores = (self._within_bounds if self.bounds else self._sound)(last, final, history)
        if not self.record["max_steps"]:
            evaluation.warn_if_capped(sum(x.capped for x in scores), len(scores), self.cap)
        returns = _returns(scores)
        comparable = None if self.record["max_steps"] else returns
        is_greedy = kept.policy.greedy_by_default
        look = partial(self._past_matters, kept.policy, history)
        words = (
            finished
            and is_greedy
            and not self.bounds
            and advice(self.record, history, comparable, self.simulator.time_limit, look)
        )
        if words:
            warn(words)
        self._note_wide_bounds(kept.policy, scores)
        result = summary(scores, self.trial.track) | {"greedy": is_greedy}
        if self.bounds:
            result["bounds"] = verdicts(self.bounds, scores, self.trial.track)
        result["random_return"] = random_return(
            partial(self.collector.score, kept.policy), self.trial
        )
        if final.best or kept.steps != final.steps:
            result["kept_steps"] = kept.steps
        return kept.policy, result

    def _sound(self, last: Best, final: Snapshot, history: Any) -> tuple[Best, list[Score]]:
        returns = _returns(scores := self._play(last, self.trial))
        noise = SURE_Z * returns.std() / len(returns) ** 0.5
        if _trained_return(history, self.cap) <= max(
            _plus_margin(returns.mean()), returns.mean() + noise
        ):
            return last, scores
        kept = self._rescued(last, final.recent, history)
        return kept, scores if kept is last else self._play(kept, self.trial)

    def _episodes_for_bounds(self, steps: float, length: float) -> int:
        return int(np.clip(BOUNDS_SHARE * steps / length, SCREENING_EPISODES, MOST_FOR_BOUNDS))

    def _within_bounds(self, last: Best, final: Snapshot, history: Any) -> tuple[Best, list[Score]]:
        """A price swings, so the last policy may be on the wrong side. The result then has as many
        episodes as the choice had, since it must say whether the bounds hold."""
        if not history["episodes"].any():
            warn("No episode ended in training, so no bound had a price: set a time limit.")
        lengths = history["episode_length"][history["episodes"] > 0][-10:]
        length = lengths.mean() if len(lengths) else self.cap
        count = self._episodes_for_bounds(final.steps, length)

        def play(kept: Best, numbers: range) -> Played:
            trial = self.trial._replace(episodes=[EPISODES_TO_CHOOSE_BY.stop + n for n in numbers])
            return Played.of(self._play(kept, trial), self.bounds, trial.track)

        if final.recent:
            some = final.recent[:: max(len(final.recent) // len(RECENT_MARKS), 1)]
            own = [averaged([*final.recent, last]), last, *reversed(some)]
        else:
            own = [last] if last.steps == final.steps else [last, Best(final.policy, final.steps)]
        most = max(count, int(BOUNDS_SHARE * final.steps / length))
        kept = chosen(both_ways(own), play, (count, most), self.bounds)
        count = self.record["eval_episodes"] or max(count, evaluation.EPISODES)
        return kept, self._play(kept, self.trial._replace(episodes=range(count)))

    def _play(self, kept: Best, trial: Trial) -> list[Score]:
        return self.collector.score(
            kept.policy, trial._replace(greedy=kept.policy.greedy_by_default)
        )

    def _rescued(self, last: Best, recent: Sequence[Best], history: Any) -> Best:
        """The last update may have broken the policy. And where states look alike, only one that
        samples may do well. Either must show on episodes that do not score the result."""
        # A policy that goes round in circles need not be watched for thousands of steps.
        longest = np.nanmax(history["episode_length"]) if history["episodes"].any() else self.cap
        cap = self.record["max_steps"] or int(min(self.cap, max(10 * longest, 200)))
        first = EPISODES_TO_CHOOSE_BY.start
        trial = Trial(range(first, first + max(len(self.trial.episodes), 3)), max_steps=cap)
        best, its_returns = last, _returns(self._play(last, trial))
        sampling = last._replace(policy=replace(last.policy, greedy_by_default=False))
        enough = _trained_return(history, self.cap)
        for rival in (*reversed(recent), sampling):
            if _plus_margin(its_returns.mean()) >= enough:
                break
            returns = _returns(self._play(rival, trial))
            noise = SURE_Z * (returns - its_returns).std() / len(returns) ** 0.5
            if returns.mean() > max(_plus_margin(its_returns.mean()), its_returns.mean() + noise):
                best, its_returns = rival, returns
        if best is sampling:
            warn(
                "The policy does clearly better when it samples, so it samples wherever it is used."
            )
        return best

    def _past_matters(self, policy: NeuralPolicy, history: Any) -> bool:
        """From a few seconds of fresh steps, where that gives enough of them."""
        each = np.nansum(history["sample_seconds"]) / history["steps"][-1]
        in_time = LOOKING_SECONDS / each if each else np.inf
        steps = int(min(LOOKING_STEPS, in_time, history["steps"][-1] / 2))
        envs = self.record["settings"]["envs"]
        if policy.observations.pictures or steps < hidden_state.FEWEST_STEPS or envs > steps / 10:
            return False
        self.collector.restore({})
        batch = self.collector.collect(policy, Sampling(steps // envs), 0).batch
        self.collector.stop()
        return hidden_state.past_matters(batch, policy.actions)

    def _note_wide_bounds(self, policy: NeuralPolicy, scores: list[Score]) -> None:
        reach = np.max([score.reach for score in scores], axis=0)
        for part in (x for x in policy.actions.parts if isinstance(x, BoxPart)):
            own = reach[part.columns]
            if (part.half_range >= WIDE_BOUND).all() and (own < LITTLE_REACH).all():
                warn(
                    f"The actions stay within {(own * part.half_range).max():.3g} of the middle of "
                    f"their bounds, {part.low.min():g} to {part.high.max():g}, and natac explores "
                    "across all of that range: if the bounds stand for no limit, narrow them."
                )

    def tracked_columns(self, episodes: list[Finished]) -> dict[str, float]:
        keys, rows = self.trial.track, [episode.tracked for episode in episodes]
        for key, values in zip(keys, zip(*rows, strict=True), strict=False):
            is_priced = any(key == bound.name for bound in self.bounds)
            if key not in self._seen_missing and not is_priced and any(map(math.isnan, values)):
                self._seen_missing.add(key)
                warn(
                    f"An episode ended without info[{key!r}], and such episodes are left out of "
                    "its mean: check the name, and give it at every episode's last step."
                )
        return dict(zip(map(column_for, keys), tracking.means(rows, len(keys)), strict=True))


def _returns(scores: list[Score]) -> np.ndarray:
    return np.array([score.total for score in scores])


def _plus_margin(value: float) -> float:
    return value + SHORTFALL * abs(value)


def _trained_return(history: dict[str, Any], step_cap: int) -> float:
    """What episodes earned at the end of training, or just before a late collapse."""
    steps, means = history["steps"], []
    for since in (steps[-1] - RECENT_STEPS, RECENT_MARKS[0] * steps[-1]):
        episodes = history["episodes"] * (steps > since)
        if episodes.any():
            total, length = (
                np.nan_to_num(history[x]) @ episodes for x in ("episode_return", "episode_length")
            )
            means.append(total / max(episodes.sum(), length / step_cap))  # As far as the cap.
    return max(
        means or [history["step_reward"][steps > steps[-1] - RECENT_STEPS].mean() * step_cap]
    )
